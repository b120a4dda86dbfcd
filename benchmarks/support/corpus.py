"""Recordings from the corpus in EIGENVOX_CORPUS."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import soxr

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording


def get_corpus_directory() -> Path:
    return Path(os.environ.get("EIGENVOX_CORPUS") or sys.exit("Set EIGENVOX_CORPUS to the directory of the corpus."))


def read_dataset(name: str) -> list[Recording]:
    """Return the recordings of the corpus's manifest `name`, such as `speaker-calibration`."""
    return read_manifest(get_corpus_directory() / f"{name}.csv", None)


def read_samples(recording: Recording, sample_rate: int = TELEPHONE_SAMPLE_RATE) -> Floats:
    """Return the mono samples of `recording`, resampled to `sample_rate` in Hz and clipped to [-1, 1]."""
    audio = decode_audio(recording.path, recording.decode_options)
    return soxr.resample(audio.read_samples(), audio.sample_rate, sample_rate).clip(-1, 1)


def select_evenly[Item](items: Sequence[Item], count: int) -> Sequence[Item]:
    """Return at most `count` of `items`, evenly spaced."""
    return items[:: max(len(items) // count, 1)][:count]


def read_phone_calls(count: int) -> list[Floats]:
    """Return `count` calls of 30 s at 8 kHz from `speaker-eval-phone`, whose channel is simulated."""
    return [read_samples(recording) for recording in select_evenly(read_dataset("speaker-eval-phone"), count)]
