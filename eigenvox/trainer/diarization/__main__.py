"""Train the diarizer's segment embedder. This needs PyTorch.

python -m eigenvox.trainer.diarization train.csv --out eigenvox/engine/diarization/embedder.safetensors
"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import safetensors.numpy
import typer
from rich.progress import track

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.audio.resampling import resample
from eigenvox.engine.diarization.embedder import KEY_PREFIX, compute_band_powers
from eigenvox.engine.vad.detector import FRAMES_PER_SECOND, VadOptions, detect_speech
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.diarization.network import MIN_RECORDING_FRAMES, train_embedder

SAMPLE_RATE = 8000
MAX_SECONDS = 9  # of each recording
MAX_RECORDINGS_PER_SPEAKER = 2


def read_log_powers(recording: Recording) -> Floats | None:
    """Return the log band powers [frames, bands] of the speech, relative to their mean, or None if it is too short."""
    audio = decode_audio(recording.path, recording.decode_options)
    end = min(recording.end or np.inf, recording.start + MAX_SECONDS)
    samples = resample(audio.select_segment(recording.start, end).read_samples(), audio.sample_rate, SAMPLE_RATE)
    is_speech = detect_speech(samples, SAMPLE_RATE, VadOptions()).speech
    if is_speech.sum() < MIN_RECORDING_FRAMES:
        return None
    frames = samples[: len(is_speech) * SAMPLE_RATE // FRAMES_PER_SECOND].reshape(len(is_speech), -1)
    powers = compute_band_powers(frames[is_speech].ravel(), SAMPLE_RATE)
    log_powers: Floats = np.log(powers / powers.mean() + 1e-7).astype(np.float16)
    return log_powers


def write_embedder(
    data: Annotated[Path, typer.Argument(help="A manifest with speaker labels.", exists=True)],
    out: Annotated[Path, typer.Option(help="The weights file to write.")],
    steps: Annotated[int, typer.Option(help="The number of training batches.", min=1)] = 1400,
) -> None:
    """Train the network that embeds short segments for diarization."""
    examples, counts = [], Counter[str]()
    for recording in track(read_manifest(data, "speaker"), "Reading"):
        if (
            counts[recording.speaker] < MAX_RECORDINGS_PER_SPEAKER
            and (powers := read_log_powers(recording)) is not None
        ):
            counts[recording.speaker] += 1
            examples.append((recording.speaker, powers))
    safetensors.numpy.save_file(train_embedder(examples, steps).to_arrays(KEY_PREFIX), out)


if __name__ == "__main__":
    typer.run(write_embedder)
