"""Chooses among the voices of a recording: by exclusion of known voices, or by index."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import AudioError
from eigenvox.engine.extractors.voiceprint import Voice, Voiceprint
from eigenvox.engine.speaker.batches import SpeakerModels
from eigenvox.engine.speaker.system import SpeakerSystem

# Thresholds on a voice's LLR against an excluded speaker, minus the log of the number of excluded speakers.
MATCH_LLR = 3.0
BEST_MATCH_LLR = -1.0  # for the speaker's highest-scoring voice, among several or in an interim result
MIN_INTERIM_SECONDS = 2  # an interim result omits shorter voices, whose LLR is too uncertain to exclude them
SCORING_BATCH_SIZE = 64


@dataclass(frozen=True)
class VoiceSelection:
    excluded: Mapping[str, SpeakerModels] = field(default_factory=dict)  # one model for each name
    speaker_index: int | None = None  # counts excluded voices too

    def __bool__(self) -> bool:
        return bool(self.excluded) or self.speaker_index is not None

    def score_excluded(self, system: SpeakerSystem, voiceprints: Sequence[Voiceprint]) -> Floats:
        """Return the LLRs [excluded, voiceprints]."""
        tests = system.prepare_tests(voiceprints)
        batches = map(SpeakerModels.concatenate, batched(self.excluded.values(), SCORING_BATCH_SIZE, strict=False))
        return np.concatenate([system.compute_llr(models, tests) for models in batches])

    def match_excluded(
        self, system: SpeakerSystem, voices: Sequence[Voice], is_interim: bool = False
    ) -> list[str | None]:
        """Return the name of the excluded speaker that each of `voices` matches, or None."""
        if not (self.excluded and voices and all(voice.voiceprint.has_enough_speech for voice in voices)):
            return [None] * len(voices)
        llrs = self.score_excluded(system, [voice.voiceprint for voice in voices]) - math.log(len(self.excluded))
        is_best = (llrs == llrs.max(axis=1, keepdims=True)) & (len(voices) > 1 or is_interim)
        llrs = np.where(llrs >= np.where(is_best, BEST_MATCH_LLR, MATCH_LLR), llrs, -np.inf)
        names = list(self.excluded)
        return [names[column.argmax()] if np.isfinite(column.max()) else None for column in llrs.T]

    def select_voices(self, system: SpeakerSystem, voiceprint: Voiceprint, is_interim: bool = False) -> Voiceprint:
        """Return `voiceprint` with only the selected voices.

        `is_interim` also leaves out a voice that more speech may show to be excluded.
        """
        voices = voiceprint.list_voices()
        min_seconds = MIN_INTERIM_SECONDS if is_interim and self.excluded else 0
        selected = [
            voice
            for voice, name in zip(voices, self.match_excluded(system, voices, is_interim), strict=True)
            if name is None and self.speaker_index in (None, voice.index) and voice.voiceprint.seconds >= min_seconds
        ]
        return Voiceprint.from_voices(selected, voiceprint.quality)

    def require_index(self, voiceprint: Voiceprint) -> None:
        """Raise AudioError if `voiceprint` has speech, but no voice with `speaker_index`."""
        indices = [voice.index for voice in voiceprint.list_voices()]
        if indices and self.speaker_index not in (None, *indices):
            raise AudioError(
                f"speaker_index is {self.speaker_index}, and the recording's voices have the indices {indices}.",
                "no_such_speaker_index",
            )
