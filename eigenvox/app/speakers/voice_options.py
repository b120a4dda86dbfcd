"""The options of a request that select among the voices of its audio."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eigenvox.app.errors import ConflictError, InvalidRequestError, NotFoundError
from eigenvox.app.identifiers import parse_identifier_list
from eigenvox.app.speakers.served_bundle import ServedBundle
from eigenvox.app.speakers.service import SpeakerService
from eigenvox.engine.arrays import Floats
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.diarization.selection import VoiceSelection
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.batches import SpeakerModels
from eigenvox.engine.speaker.system import SpeakerSystem

MAX_EXCLUDED_SPEAKERS = 2000  # each is scored against every voice


@dataclass(frozen=True)
class VoiceOptions:
    exclude: Sequence[str] = ()
    exclude_groups: Sequence[str] = ()
    speaker_index: int | None = None

    @classmethod
    def parse(
        cls, exclude: Sequence[str] | None, exclude_group: Sequence[str] | None, speaker_index: int | None
    ) -> Self:
        """Each item of `exclude` and `exclude_group` is a comma-separated list. Raises InvalidRequestError."""
        return cls(
            parse_identifier_list(",".join(exclude), "speaker id") if exclude else (),
            parse_identifier_list(",".join(exclude_group), "group name") if exclude_group else (),
            speaker_index,
        )

    @property
    def has_exclusions(self) -> bool:
        return bool(self.exclude or self.exclude_groups)

    def create_diarizer(self, speakers: SpeakerService) -> Diarizer:
        """Load the excluded speakers' models, which can block on the database.

        An id or a group that would exclude nobody raises NotFoundError or ConflictError.
        """
        excluded: defaultdict[ServedBundle, dict[str, SpeakerModels]] = defaultdict(dict)
        for speaker_id, model, bundle, _ in map(speakers.load_best_model, self.exclude):
            if isinstance(model, str):
                raise ConflictError(
                    f"exclude names {speaker_id}, who has no model ({model}). Enroll more of their speech."
                )
            excluded[bundle][speaker_id] = model
        for group in self.exclude_groups:
            for bundle, member_ids in _list_group_members(speakers, group).items():
                excluded[bundle] |= bundle.gallery.get_models(member_ids)
        return Diarizer(speakers.system, _StoreSelection.from_models(excluded, self.speaker_index))


@dataclass(frozen=True)
class _StoreSelection(VoiceSelection):
    """Scores each excluded speaker with their own bundle."""

    by_bundle: Sequence[tuple[ServedBundle, VoiceSelection]] = ()  # in the order of `excluded`

    @classmethod
    def from_models(
        cls, models_by_bundle: Mapping[ServedBundle, Mapping[str, SpeakerModels]], speaker_index: int | None
    ) -> Self:
        excluded: dict[str, SpeakerModels] = {}
        by_bundle = []
        for bundle, models in models_by_bundle.items():
            if new_models := {name: model for name, model in models.items() if name not in excluded}:
                by_bundle.append((bundle, VoiceSelection(new_models)))
                excluded |= new_models
        return cls(excluded, speaker_index, by_bundle)

    def score_excluded(self, system: SpeakerSystem, voiceprints: Sequence[Voiceprint]) -> Floats:
        llrs = []
        for bundle, selection in self.by_bundle:
            bundle.require_parts(voiceprints[0])
            llrs.append(selection.score_excluded(bundle.system, list(map(bundle.parts.select_parts, voiceprints))))
        return np.concatenate(llrs)


def _list_group_members(speakers: SpeakerService, group: str) -> dict[ServedBundle, list[str]]:
    member_ids = {bundle: bundle.gallery.list_speakers(group) for bundle in speakers.bundles}
    member_count = sum(map(len, member_ids.values()))
    if not member_count:
        raise NotFoundError(f"exclude_group names {group}, which has no enrolled speaker.", "speaker_not_found")
    if member_count > MAX_EXCLUDED_SPEAKERS:
        raise InvalidRequestError(
            f"exclude_group names {group}, which has {member_count} speakers. The limit is {MAX_EXCLUDED_SPEAKERS}."
        )
    return member_ids
