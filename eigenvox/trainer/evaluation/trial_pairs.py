"""Reads an unlabeled trial list: pairs of an enrollment name and a test name."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.manifest_csv import MAX_PREAMBLE_ROWS, normalize_column_name, parse_csv_rows
from eigenvox.trainer.data.manifest_row import read_text
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.trial_list import RecordingIndex, parse_labeled_trial, resolve_trials
from eigenvox.trainer.evaluation.trials import TrialList

DELIMITERS = "\t,;| "  # in order of precedence, because a name is more likely to contain a later one
ENROLLMENT_COLUMNS = {"enrollment", "enrolment", "enroll", "model", "modelid"}  # `modelid` and `segmentid` are NIST's
TEST_COLUMNS = {"test", "segment", "segmentid"}

type TrialPair = tuple[str, str]


def read_trial_pairs(path: Path) -> list[TrialPair]:
    """Return the (enrollment name, test name) of each row of `path`, in order. Raises DataError.

    With a header, the two columns are found by name. Without one, a row is the two names, or a labeled Kaldi or
    VoxCeleb trial, whose label is ignored.
    """
    text = read_text(path)
    first_line = text.lstrip().partition("\n")[0].strip()
    for delimiter in DELIMITERS:
        if (pairs := _parse_with_header(path, text, delimiter)) is not None:
            break
    else:
        delimiter = next((delimiter for delimiter in DELIMITERS if delimiter in first_line), " ")
        pairs = [_parse_pair(path, number, cells) for number, cells in parse_csv_rows(path, text, delimiter)]
    if not pairs:
        raise DataError(f"{path} lists no trials.")
    return pairs


def resolve_trial_pairs(
    pairs: Sequence[TrialPair],
    path: Path,
    data: Path | None,
    enrollment_data: Path | None,
    decode_options: DecodeOptions,
) -> tuple[list[Recording], TrialList]:
    """Return the recordings and the trials of `pairs`, from the list at `path`. No trial is marked as a target.

    Names are looked up in `data` and `enrollment_data`, as in `read_trial_list`. Any other name is a file path,
    relative to that data if it is a directory and otherwise to the list, so a missing file fails only its own trials.
    """

    def list_recordings(source: Path | None, names: Iterable[str], allow_speakers: bool) -> list[Recording]:
        recordings = read_manifest(source, None, decode_options) if source else []
        index = RecordingIndex(recordings, path)
        speakers = {recording.speaker for recording in recordings} if allow_speakers else set()
        directory = source if source and source.is_dir() else path.parent
        file_names = {name.replace("\\", "/") for name in set(names) - speakers if name not in index}
        return recordings + [
            Recording(directory / name, name, decode_options=decode_options) for name in sorted(file_names)
        ]

    tests = list_recordings(data, (test for _, test in pairs), allow_speakers=False)
    enrollments = list_recordings(enrollment_data or data, (enrollment for enrollment, _ in pairs), allow_speakers=True)
    return resolve_trials(((enrollment, test, False) for enrollment, test in pairs), path, tests, enrollments)


def _parse_with_header(path: Path, text: str, delimiter: str) -> list[TrialPair] | None:
    """Return None unless one of the first rows, split at `delimiter`, names both columns."""
    rows = parse_csv_rows(path, text, delimiter)
    for _, header in islice(rows, MAX_PREAMBLE_ROWS):
        columns = [normalize_column_name(cell) for cell in header]
        if not ENROLLMENT_COLUMNS.isdisjoint(columns) and not TEST_COLUMNS.isdisjoint(columns):
            break
    else:
        return None
    indices = [
        index for names in (ENROLLMENT_COLUMNS, TEST_COLUMNS) for index, name in enumerate(columns) if name in names
    ]
    if len(indices) > 2:
        names = ", ".join(header[index] for index in indices)
        raise DataError(f"{path} must have one enrollment column and one test column, and has: {names}.")
    pairs = []
    for row_number, cells in rows:
        if any(cells[len(header) :]):
            raise DataError(
                f"{path}, row {row_number} has more cells than the header. Quote a name with {delimiter!r}."
            )
        if cells != header:  # a repeated header, from concatenated lists
            pairs.append(_parse_pair(path, row_number, [cells[index] for index in indices if index < len(cells)]))
    return pairs


def _parse_pair(path: Path, row_number: int, cells: list[str]) -> TrialPair:
    while cells and not cells[-1]:
        cells.pop()
    names = labeled_trial[:2] if (labeled_trial := parse_labeled_trial(cells)) else cells
    if len(names) != 2 or not all(names) or "\n" in "".join(names):
        raise DataError(
            f"{path}, row {row_number} must have an enrollment name and a test name, and has {str(cells)[:200]}. "
            "Quote a name that contains the separator. Other columns need a header with `enrollment` and `test`."
        )
    return names[0], names[1]
