"""Speaker trials: pairs of an enrolled model and a test recording."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Integers, Mask
from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.recording import Recording

MAX_PAIR_COUNT = 4_000_000  # above this, speakers are paired only within groups, to avoid quadratic growth
MIN_GROUP_SPEAKERS = 20


@dataclass(frozen=True, eq=False)
class TrialList:
    """`enrollments` and `test` hold indices into one list of recordings, and `model` indexes `model_names`."""

    model_names: Sequence[str]
    enrollments: Sequence[tuple[int, ...]]  # each model's recordings
    model: Integers  # [trials]
    test: Integers  # [trials]
    is_target: Mask  # [trials]

    def __len__(self) -> int:
        return len(self.model)

    def select(self, mask: Mask) -> Self:
        return replace(self, model=self.model[mask], test=self.test[mask], is_target=self.is_target[mask])

    @property
    def has_both_classes(self) -> bool:
        return bool(self.is_target.any() and not self.is_target.all())

    @property
    def first_enrollment(self) -> Integers:
        """For each trial, the index of its model's first enrollment recording."""
        return np.array([rows[0] for rows in self.enrollments])[self.model]


def generate_default_trials(recordings: Sequence[Recording]) -> TrialList:
    """Every recording is a model and a test. Impostors share the gender, and targets come from another session.

    Where at most a quarter of the speakers have a second session, any other recording of the speaker is a target.
    """
    speaker, session, gender = (
        _encode_labels([getattr(recording, label) for recording in recordings])
        for label in ("speaker", "session", "gender")
    )
    speaker_count = speaker.max() + 1
    session_counts = np.bincount(np.unique([speaker, session], axis=1)[0])
    if np.count_nonzero(session_counts > 1) <= speaker_count / 4:
        session = np.arange(len(recordings))

    group_count = max(1, min(-(-(len(recordings) ** 2) // MAX_PAIR_COUNT), speaker_count // MIN_GROUP_SPEAKERS))
    group = speaker * group_count // speaker_count
    pairs = []
    for group_index in range(group_count):
        members = np.flatnonzero(group == group_index).astype(np.int32)
        same_speaker, same_session, same_gender = (
            label[members, None] == label[members] for label in (speaker, session, gender)
        )
        pairs.append(members[np.argwhere(np.where(same_speaker, ~same_session, same_gender))])
    model, test = np.concatenate(pairs).T
    names = [recording.name for recording in recordings]
    return TrialList(names, [(row,) for row in range(len(recordings))], model, test, speaker[model] == speaker[test])


def require_both_classes(trials: TrialList, data: str) -> None:
    """Raise `DataError`, naming `data`, unless `trials` has both target and impostor trials."""
    if not trials.is_target.any():
        raise DataError(f"{data} gives no target trials. They need two recordings of one speaker.")
    if trials.is_target.all():
        raise DataError(f"{data} gives no impostor trials. They need two speakers of the same gender.")


def count_same_session_targets(recordings: Sequence[Recording], trials: TrialList) -> int:
    """Count the target trials within one session. A recording without a session label is a separate session."""
    session = _encode_labels([recording.session or row for row, recording in enumerate(recordings)])
    return int(np.count_nonzero(trials.is_target & (session[trials.first_enrollment] == session[trials.test])))


def get_speaker_indices(recordings: Sequence[Recording]) -> Integers:
    """Return each recording's speaker index. A recording without a speaker label is a separate speaker."""
    return _encode_labels([recording.speaker or row for row, recording in enumerate(recordings)])


def _encode_labels(labels: Sequence[Hashable]) -> Integers:
    """Map labels to indices from 0, in order of first appearance."""
    indices: dict[Hashable, int] = {}
    return np.array([indices.setdefault(label, len(indices)) for label in labels])
