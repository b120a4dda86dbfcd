"""Decoded and augmented audio in the form that the training cache stores."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE, resample
from eigenvox.engine.errors import AudioError
from eigenvox.engine.extractors.online_extractor import PreprocessingOptions
from eigenvox.engine.extractors.wideband import WIDEBAND_SAMPLE_RATE, has_wideband_copy, select_frames
from eigenvox.engine.features.spectrum import normalize_rms
from eigenvox.engine.quality import Quality, SignalQualityEstimator
from eigenvox.engine.vad.offline import OfflineVadOptions
from eigenvox.engine.vad.streaming import SpeechFrameStats, StreamingVad
from eigenvox.trainer.augmentation.effects import speed_perturb
from eigenvox.trainer.augmentation.recipe import ChannelSimulationRecipe
from eigenvox.trainer.augmentation.telephone_channel import simulate_telephone_channel
from eigenvox.trainer.data.reader import RecordingReader
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.workspace import CacheEntry

BABBLE_SECONDS = 300


@dataclass(frozen=True, eq=False)
class CachedAudio:
    """One recording as peak-normalized int16 PCM, with the quality measures of its source."""

    pcm: NDArray[np.int16]
    sample_rate: int
    clipping: float
    bandwidth_hz: float
    error: str = ""  # the decoding error, if there is no audio
    wideband: CachedAudio | None = None  # the same audio at 16 kHz, if that was requested and has more bandwidth

    @classmethod
    def from_samples(cls, samples: Floats, source_rate: int, sample_rate: int) -> Self:
        """Measure `samples` at `source_rate` Hz, then resample them to `sample_rate` Hz and quantize them."""
        estimator = SignalQualityEstimator(source_rate)
        estimator.accept_waveform(samples)
        samples = resample(samples, source_rate, sample_rate)
        peak = max(float(np.abs(samples).max(initial=0)), 1e-20)
        return cls(
            np.rint(samples * (32767 / peak)).astype(np.int16), sample_rate, estimator.clipping, estimator.bandwidth_hz
        )

    def get_samples(self, sample_rate: int) -> Floats:
        """Return float32 samples at `sample_rate` Hz."""
        return resample(self.pcm / np.float32(32768), self.sample_rate, sample_rate)

    def extract_speech(self, preprocessing: PreprocessingOptions) -> tuple[Floats, Quality, Floats | None]:
        """Run the VAD. Return the speech, its quality, and the same frames of any wideband copy."""
        vad = StreamingVad(preprocessing.sample_rate, preprocessing.vad, preprocessing.offline_vad)
        blocks = [*vad.accept_waveform(self.get_samples(preprocessing.sample_rate)), vad.get_pending_speech()]
        stats = sum((block.stats for block in blocks), SpeechFrameStats())
        quality = Quality(stats.seconds, stats.mean_snr_db, self.clipping, self.bandwidth_hz)
        frame_indices = np.concatenate([block.frame_indices for block in blocks])
        wideband = (
            select_frames(self.wideband.get_samples(WIDEBAND_SAMPLE_RATE), frame_indices) if self.wideband else None
        )
        return np.concatenate([block.samples for block in blocks]), quality, wideband


@dataclass(frozen=True)
class RecordingBatch:
    recordings: tuple[Recording, ...]
    # Part of the cache key, so that a modified file is decoded again.
    sizes_and_mtimes: tuple[tuple[int, int], ...]

    @classmethod
    def from_recordings(cls, recordings: Sequence[Recording]) -> Self:
        return cls(tuple(recordings), tuple(get_size_and_mtime(recording.path) for recording in recordings))


def get_size_and_mtime(path: Path) -> tuple[int, int]:
    """Return the size in bytes and the modification time in nanoseconds of `path`, or zeros if it is not a file."""
    return (stat.st_size, stat.st_mtime_ns) if path.is_file() and (stat := path.stat()) else (0, 0)


def decode_batch(
    batch: RecordingBatch, sample_rate: int, offline_vad: OfflineVadOptions | None, wideband: bool
) -> list[CachedAudio]:
    """Decode each recording of `batch` at `sample_rate` Hz. One that fails is empty, and has its `error` set.

    With `wideband`, a recording with a higher sample rate also gets a copy at 16 kHz.
    """
    reader, decoded = RecordingReader(offline_vad), []
    for recording in batch.recordings:
        try:
            blocks, source_rate = reader.read(recording)
            samples = np.concatenate([np.zeros(0, np.float32), *blocks])
            has_copy = wideband and has_wideband_copy(source_rate, sample_rate)
            wideband_copy = CachedAudio.from_samples(samples, source_rate, WIDEBAND_SAMPLE_RATE) if has_copy else None
            decoded.append(replace(CachedAudio.from_samples(samples, source_rate, sample_rate), wideband=wideband_copy))
        except (AudioError, OSError) as error:
            decoded.append(CachedAudio(np.zeros(0, np.int16), sample_rate, 0, 0, str(error)))
    return decoded


def augment_batch(
    decoded: CacheEntry[list[CachedAudio]], copy: int, speed: float, options: ChannelSimulationRecipe, seed: int
) -> list[CachedAudio]:
    """Apply the speed factor `speed` and a random telephone channel to each recording in `decoded`.

    Each channel's generator is seeded by `seed`, `copy`, `speed` and the recording's samples.
    """
    batch = decoded.load()
    signals = [
        normalize_rms(audio.get_samples(TELEPHONE_SAMPLE_RATE)) if audio.pcm.any() else np.zeros(0, np.float32)
        for audio in batch
    ]
    babble = np.concatenate(signals)[: BABBLE_SECONDS * TELEPHONE_SAMPLE_RATE]
    for index, signal in enumerate(signals):
        if len(signal) >= TELEPHONE_SAMPLE_RATE:
            rng = np.random.default_rng([seed, copy, round(100 * speed), zlib.crc32(batch[index].pcm.data)])
            simulated = simulate_telephone_channel(speed_perturb(signal, speed), babble, options, rng)
            batch[index] = CachedAudio.from_samples(simulated, TELEPHONE_SAMPLE_RATE, TELEPHONE_SAMPLE_RATE)
    return batch
