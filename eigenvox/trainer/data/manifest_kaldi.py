"""Parses a Kaldi data directory. Commands in wav.scp are never executed: `sph2pipe` is parsed, and others refused."""

import re
from collections.abc import Iterator
from pathlib import Path

from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.manifest_row import ManifestRow, read_text

LABEL_FILES = {"speaker": "utt2spk", "language": "utt2lang"}
# -f, -p, -u and -a only set the output format. -c counts channels from 1.
SPH2PIPE_COMMAND = re.compile(
    r"(?:\S*/)?sph2pipe(?:\s+(?:-f\s*\w+|-[pua]|-c\s*(?P<channel>[12])))*\s+(?P<path>[^\s|-][^\s|]*)\s*\|"
)


def read_kaldi_rows(directory: Path, label: str | None) -> Iterator[ManifestRow]:
    """Yield one row per utterance of `directory`, which must have the file for `label` if one is given."""
    if label and not (directory / LABEL_FILES[label]).is_file():
        raise DataError(f"{directory} has no {LABEL_FILES[label]}, which gives each utterance's {label}.")
    sources = {key: _parse_source(directory, key, entry) for key, entry in _read_table(directory / "wav.scp").items()}
    labels = {column: _read_table(directory / name) for column, name in LABEL_FILES.items()}
    genders = _read_table(directory / "spk2gender")
    segments = _read_table(directory / "segments")

    recording_by_path: dict[Path, str] = {}  # of the rows without a channel
    for utterance in segments or sources:
        location = f"{directory}, utterance {utterance}"
        cells = {"name": utterance} | {column: table.get(utterance, "") for column, table in labels.items()}
        cells["gender"] = genders.get(cells["speaker"], "")
        recording = utterance
        if segments:
            if len(fields := segments[utterance].split()) not in (3, 4):
                raise DataError(f"{location}: a line of segments must be 'utterance recording start end [channel]'.")
            recording, cells["start"], end, *channel = fields
            if recording not in sources:
                raise DataError(f"{location}: its recording, {recording}, is not in wav.scp.")
            cells |= {"session": recording, "end": "" if re.fullmatch(r"-1(\.0*)?", end) else end}
            cells["channel"] = "".join(channel)
        path, command_channel = sources[recording]
        cells["channel"] = command_channel or cells.get("channel", "")
        if not cells["channel"] and recording_by_path.setdefault(path, recording) != recording:
            raise DataError(
                f"{directory / 'wav.scp'}: {recording_by_path[path]} and {recording} are both {path}, with no channel. "
                f"If they are the sides of a call, write each as 'sph2pipe -c 1|2 FILE |'. Otherwise use one id."
            )
        yield ManifestRow(location, path, cells)


def _read_table(path: Path) -> dict[str, str]:
    table: dict[str, str] = {}
    for line_number, line in enumerate(read_text(path).split("\n") if path.is_file() else [], 1):
        if len(fields := line.strip().split(maxsplit=1)) == 1:
            raise DataError(f"{path}, line {line_number}: nothing follows {fields[0]}.")
        if fields and table.setdefault(*fields) != fields[1]:
            raise DataError(f"{path}, line {line_number}: {fields[0]} is listed twice.")
    return table


def _parse_source(directory: Path, key: str, entry: str) -> tuple[Path, str]:
    """Return the file of the wav.scp `entry`, and its channel counted from 0, which is empty if it names none."""
    if command := SPH2PIPE_COMMAND.fullmatch(entry):
        channel = str(int(command["channel"]) - 1) if command["channel"] else ""
        return _resolve_audio_path(directory, command["path"]), channel
    if entry.endswith("|") or re.search(r"\.ark:\d+$", entry):
        raise DataError(
            f"{directory / 'wav.scp'}: {key} is a command or an archive, and eigenvox runs no commands. Give the audio "
            "file's path, or 'sph2pipe -c 1|2 FILE |' for one channel of any format. Give time ranges in segments."
        )
    return _resolve_audio_path(directory, entry), ""


def _resolve_audio_path(directory: Path, entry: str) -> Path:
    # Kaldi's paths are relative to the recipe directory, which is usually two levels above the data directory.
    name = entry.replace("\\", "/")
    candidates = [base / name for base in (Path(), directory, *directory.absolute().parents[:3])]
    return next(filter(Path.exists, candidates), directory / name)
