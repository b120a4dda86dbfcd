"""A parser for Kaldi and VoxCeleb trial lists."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os.path import splitext
from pathlib import Path

import numpy as np

from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.manifest_row import read_text
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.trials import TrialList

KALDI_LABELS = {"target": True, "nontarget": False}
VOXCELEB_LABELS = {"1": True, "0": False}


def read_trial_list(
    path: Path, tests: Sequence[Recording], enrollments: Sequence[Recording] | None = None
) -> tuple[list[Recording], TrialList]:
    """Return the recordings that the list at `path` uses, and its trials in file order.

    Test names are looked up in `tests`, and model names in `enrollments` (by default, `tests`). A model is one
    recording, or a speaker, who is enrolled from all their recordings that the list does not test.
    """
    return resolve_trials(_parse_trial_lines(path), path, tests, enrollments or tests)


def resolve_trials(
    named_trials: Iterable[tuple[str, str, bool]],
    path: Path,
    tests: Sequence[Recording],
    enrollments: Sequence[Recording],
) -> tuple[list[Recording], TrialList]:
    """Look up each (model name, test name, is_target) of the list at `path`, as `read_trial_list` describes."""
    model_indices: dict[str, int] = {}
    test_indices: dict[str, int] = {}
    model, test, is_target = [], [], []
    for model_name, test_name, label in named_trials:
        model.append(model_indices.setdefault(model_name, len(model_indices)))
        test.append(test_indices.setdefault(test_name, len(test_indices)))
        is_target.append(label)
    if not model:
        raise DataError(f"{path} lists no trials.")

    test_index, enrollment_index = RecordingIndex(tests, path), RecordingIndex(enrollments, path)
    test_recordings = [test_index.get_recording(name) for name in test_indices]
    test_recording_set = set(test_recordings)
    untested: dict[str, list[Recording]] = defaultdict(list)
    for recording in enrollments:
        untested[recording.speaker] += [] if recording in test_recording_set else [recording]

    def find_enrollment_recordings(name: str) -> list[Recording]:
        if name in enrollment_index or name not in untested:
            return [enrollment_index.get_recording(name)]
        if not untested[name]:
            raise DataError(f"{path} tests every recording of speaker {name}, which leaves none to enroll.")
        return untested[name]

    rows: dict[Recording, int] = {}
    models = [
        tuple(rows.setdefault(recording, len(rows)) for recording in find_enrollment_recordings(name))
        for name in model_indices
    ]
    test_rows = np.array([rows.setdefault(recording, len(rows)) for recording in test_recordings])
    listed_names = dict(zip(test_recordings, test_indices, strict=True))  # score files use the list's spelling
    recordings = [replace(recording, name=listed_names.get(recording, recording.name)) for recording in rows]
    return recordings, TrialList(list(model_indices), models, np.array(model), test_rows[test], np.array(is_target))


class RecordingIndex:
    """Looks up recordings by name, then by name without extension, because audio is often converted after listing."""

    def __init__(self, recordings: Sequence[Recording], source: Path) -> None:
        self._source = source
        self._recordings = recordings
        self._by_name, self._by_stem = defaultdict(list), defaultdict(list)
        for recording in recordings:
            self._by_name[recording.name].append(recording)
            if recording.path.suffix and recording.name.endswith(recording.path.suffix):
                self._by_stem[recording.name.removesuffix(recording.path.suffix)].append(recording)

    def __contains__(self, name: str) -> bool:
        return bool(self._find_matches(name))

    def get_recording(self, name: str) -> Recording:
        matches = self._find_matches(name)
        if not matches:
            raise DataError(
                f"{self._source} names {name}, but the data has only names like {self._recordings[0].name}."
            )
        if len(matches) > 1:
            raise DataError(f"{self._source} names {name}, which matches {len(matches)} recordings in the data.")
        return matches[0]

    def _find_matches(self, name: str) -> list[Recording]:
        name = name.replace("\\", "/")
        return self._by_name.get(name) or self._by_stem.get(name) or self._by_stem.get(splitext(name)[0], [])  # noqa: PTH122


def parse_labeled_trial(fields: Sequence[str]) -> tuple[str, str, bool] | None:
    """Return (model name, test name, is_target) if `fields` are a Kaldi or VoxCeleb trial.

    Kaldi's NIST recipes add condition columns after the label. They are ignored.
    """
    if len(fields) >= 3 and fields[2].lower() in KALDI_LABELS:
        return fields[0], fields[1], KALDI_LABELS[fields[2].lower()]
    if len(fields) == 3 and fields[0] in VOXCELEB_LABELS:
        return fields[1], fields[2], VOXCELEB_LABELS[fields[0]]
    return None


def _parse_trial_lines(path: Path) -> Iterator[tuple[str, str, bool]]:
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        fields = line.split()
        if trial := parse_labeled_trial(line.strip().split("\t")) or parse_labeled_trial(fields):
            yield trial
        elif fields:
            raise DataError(
                f"{path}, line {line_number} is neither Kaldi's 'MODEL TEST target|nontarget' nor VoxCeleb's "
                "'1|0 MODEL TEST'. If names contain spaces, separate the fields with tabs."
            )
