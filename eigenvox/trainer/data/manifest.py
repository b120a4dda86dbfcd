"""Reads a list of labeled recordings from a CSV file, a directory tree or a Kaldi data directory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.manifest_csv import read_csv_rows
from eigenvox.trainer.data.manifest_kaldi import read_kaldi_rows
from eigenvox.trainer.data.manifest_row import ManifestRow
from eigenvox.trainer.data.recording import Recording

type Label = Literal["speaker", "language"]

# Files with these suffixes are ignored. Any other file is decoded as audio, and reported if that fails.
IGNORED_SUFFIXES = {
    *(".csv", ".db", ".eigenvox", ".html", ".ini", ".jpeg", ".jpg", ".json", ".lab", ".log", ".md", ".pdf", ".phn"),
    *(".png", ".srt", ".textgrid", ".toml", ".tsv", ".txt", ".vtt", ".wrd", ".xlsx", ".xml", ".yaml", ".yml"),
}


def read_manifest(path: Path, label: Label | None, decode_options: DecodeOptions = DecodeOptions()) -> list[Recording]:  # noqa: B008
    """Return the distinct recordings that `path` lists. Raises DataError if the manifest is invalid.

    `label` names a required column, which individual rows may leave empty. `decode_options` are the defaults for rows
    without a channel, encoding or sample rate. No audio is opened: the caller skips and reports unreadable files.
    """
    if (path / "wav.scp").is_file():
        rows = read_kaldi_rows(path, label)
    elif path.name == "wav.scp":
        rows = read_kaldi_rows(path.parent, label)
    elif path.is_dir():
        rows = _read_directory_rows(path, label)
    else:
        rows = read_csv_rows(path, label)

    seen: dict[object, tuple[ManifestRow, Recording]] = {}
    for row in rows:
        recording = row.to_recording(decode_options)
        segment_key = (recording.path, recording.decode_options.channel, recording.start, recording.end)
        first_row, first_recording = seen.setdefault(segment_key, (row, recording))
        if label and getattr(first_recording, label) != getattr(recording, label):
            raise DataError(
                f"{row.location} gives {recording.name} a different {label} than {first_row.location} does."
            )
    if not seen:
        raise DataError(f"{path} lists no recordings.")
    recordings = [recording for _, recording in seen.values()]
    if label and not any(getattr(recording, label) for recording in recordings):
        raise DataError(f"No recording in {path} has a {label}.")
    if not any(recording.path.exists() for recording in recordings):
        raise DataError(f"None of the files that {path} lists exists. The first path is {recordings[0].path}.")
    return recordings


def _read_directory_rows(root: Path, label: Label | None) -> Iterator[ManifestRow]:
    for file in _walk_files(root, frozenset()):
        name = file.relative_to(root)
        cells = {"name": name.as_posix()}
        if len(name.parts) > 1:
            cells[label or "speaker"] = name.parts[0]
        elif label:
            raise DataError(f"{file} is not in a {label} directory. Arrange the files as {label}/[session/]file.")
        if len(name.parts) > 2:
            cells["session"] = "/".join(name.parts[:2])
        yield ManifestRow(str(file), file, cells)


def _walk_files(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Yield the audio files under `directory` in sorted order. Symbolic links are followed, and cycles are skipped."""
    if (resolved := directory.resolve()) in ancestors:
        return
    for entry in sorted(directory.iterdir(), key=lambda entry: entry.name):
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if entry.is_dir():
            yield from _walk_files(entry, ancestors | {resolved})
        elif entry.suffix.lower() not in IGNORED_SUFFIXES and entry.name not in ("README", "LICENSE"):
            yield entry
