"""The `--exclude` option of the commands that have no store."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from eigenvox.engine.audio.decode_options import DecodeOptions

if TYPE_CHECKING:
    from eigenvox.library.speaker_model import SpeakerModel
    from eigenvox.library.voiceprint import Voiceprint


def read_excluded_voices(
    model: SpeakerModel, paths: Sequence[Path] | None, decode_options: DecodeOptions
) -> dict[str, list[Voiceprint]]:
    """Return the voiceprints in `paths` by speaker. Each is a recording, a directory or a CSV.

    A recording without a speaker label is named by its file's stem. `decode_options` are those of the command, whose
    channel does not apply here.
    """
    from eigenvox.trainer.data.manifest import read_manifest
    from eigenvox.trainer.data.recording import Recording

    manifest_options = DecodeOptions(None, decode_options.encoding, decode_options.sample_rate)
    voices: dict[str, list[Voiceprint]] = {}
    for path in paths or ():
        is_manifest = path.is_dir() or path.suffix.lower() == ".csv"
        for recording in (
            read_manifest(path, None, manifest_options)
            if is_manifest
            else [Recording(path, str(path), decode_options=manifest_options)]
        ):
            voiceprint = model.extract_voiceprint(
                recording.path, **vars(recording.decode_options), start=recording.start, end=recording.end
            )
            voices.setdefault(recording.speaker or recording.path.stem, []).append(voiceprint)
    return voices
