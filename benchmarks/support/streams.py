"""Simulates the interim results of a real-time stream, without a server."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from benchmarks.support.cli import create_parser
from benchmarks.support.corpus import read_dataset, read_samples
from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.early_stopping import UpdateScheduler
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.runtime.weights import fetch_bundle_weights
from eigenvox.trainer.augmentation.recipe import ChannelSimulationRecipe
from eigenvox.trainer.augmentation.telephone_channel import simulate_telephone_channel
from eigenvox.trainer.data.recording import Recording

BABBLE_RECORDING_COUNT = 8


@dataclass(frozen=True)
class InterimResult:
    audio_seconds: float
    voiceprint: Voiceprint


@dataclass(frozen=True)
class StreamBenchmark:
    """A bundle and its task's evaluation set or, if `is_tuning`, its calibration set with a simulated channel."""

    bundle: Bundle
    is_tuning: bool

    @classmethod
    def from_command_line(cls, description: str | None, default_bundle: str) -> Self:
        parser = create_parser(description)
        parser.add_argument("bundle", nargs="?", default=default_bundle)
        parser.add_argument("--tune", action="store_true")
        arguments = parser.parse_args()
        fetch_bundle_weights(bundle := Bundle.load(arguments.bundle))
        return cls(bundle, arguments.tune)

    @property
    def title(self) -> str:
        return f"`{self.bundle.header.name}` ({self.bundle.header.fingerprint})"

    @property
    def dataset_name(self) -> str:
        return f"{self.bundle.header.task}-{'calibration' if self.is_tuning else 'eval-phone'}"

    @cached_property
    def recordings(self) -> list[Recording]:
        return read_dataset(self.dataset_name)

    def iter_calls(self) -> Iterator[Floats]:
        """Yield the 8 kHz samples of each of `recordings`."""
        return simulate_calls(self.recordings) if self.is_tuning else map(read_samples, self.recordings)


def simulate_calls(recordings: Sequence[Recording]) -> Iterator[Floats]:
    """Yield the 8 kHz samples of each of `recordings`, through its own simulated telephone channel."""
    rng, step = np.random.default_rng(7), len(recordings) // BABBLE_RECORDING_COUNT
    babble = np.concatenate([read_samples(recording) for recording in recordings[::step]])
    for samples in map(read_samples, recordings):
        yield simulate_telephone_channel(samples, babble, ChannelSimulationRecipe(), rng)


def iter_interim_results(extractor: Extractor, samples: Floats) -> Iterator[InterimResult]:
    """Yield each update of a stream of the 8 kHz `samples` that is due before the audio ends."""
    stream, scheduler, position = extractor.create_stream(TELEPHONE_SAMPLE_RATE), UpdateScheduler(), 0
    while (end := position + round(scheduler.audio_seconds_needed * TELEPHONE_SAMPLE_RATE)) < len(samples):
        stream.accept_waveform(samples[position:end])
        position = end
        if scheduler.is_due(stream.get_speech_seconds(), extractor.update_interval_ratio):
            yield InterimResult(position / TELEPHONE_SAMPLE_RATE, stream.get_partial_voiceprint())
