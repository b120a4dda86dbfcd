"""The entry point of domain adaptation, for speaker and language bundles."""

from dataclasses import replace
from pathlib import Path

from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.bundle import Bundle, hash_speaker_id
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.trainer.adaptation.language import adapt_language_bundle
from eigenvox.trainer.adaptation.speaker import adapt_speaker_bundle
from eigenvox.trainer.adaptation.voices import select_single_voices
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.evaluation.adaptation import Adaptation
from eigenvox.trainer.evaluation.evaluate import open_temporary_workspace


def adapt_bundle(
    bundle: Bundle,
    data: Path,
    decode_options: DecodeOptions,
    ignore_labels: bool = False,
    workers: int | None = None,
    diarizer: Diarizer | None = None,
) -> tuple[Bundle, Adaptation]:
    """Return `bundle` adapted to the calls in `data`, and a report. If Cllr does not improve, it is unchanged.

    `diarizer` leaves voices out of the calls. For a speaker bundle, it must have that bundle's system.
    """
    task = bundle.header.task
    recordings = read_manifest(data, None, decode_options)
    is_directory_tree = (
        data.is_dir() and not (data / "wav.scp").exists()
    )  # without a task, its subdirectories are speakers
    if ignore_labels:
        recordings = [replace(recording, speaker="", language="") for recording in recordings]
    elif any(getattr(recording, "speaker" if is_directory_tree else task) for recording in recordings):
        recordings = read_manifest(data, task, decode_options)  # raises for any row without a label

    with open_temporary_workspace(recordings, workers) as workspace:
        if task == "speaker":
            adapted, adaptation = adapt_speaker_bundle(bundle, recordings, workspace, diarizer)
        else:
            selected = select_single_voices(diarizer, recordings, workspace.console) if diarizer else recordings
            adapted, adaptation = adapt_language_bundle(bundle, selected, workspace)
    speaker_hashes = {hash_speaker_id(recording.speaker) for recording in recordings if recording.speaker}
    adaptation.seen_speakers = len(speaker_hashes.intersection(bundle.header.card.seen_speakers))
    if adaptation.is_rejected:
        adapted, adaptation.adapted = bundle, "nothing"
    return adapted, adaptation
