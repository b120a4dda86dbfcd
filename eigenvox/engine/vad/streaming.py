"""Streaming VAD: returns the speech samples of a stream.

The detector runs on fixed blocks with context on both sides, so the result does not depend on the chunk sizes.
"""

from dataclasses import dataclass

import numpy as np

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.vad.detector import CONTEXT_SECONDS, FRAMES_PER_SECOND, VadOptions, detect_speech
from eigenvox.engine.vad.offline import OfflineVadOptions, apply_offline_vad

BLOCK_SECONDS = 12
MAX_SNR_DB = 60


@dataclass(frozen=True)
class SpeechFrameStats:
    """The number of speech frames and the sum of their SNRs in dB. Instances add."""

    frame_count: int = 0
    snr_db_sum: float = 0

    def __add__(self, other: SpeechFrameStats) -> SpeechFrameStats:
        return SpeechFrameStats(self.frame_count + other.frame_count, self.snr_db_sum + other.snr_db_sum)

    @property
    def seconds(self) -> float:
        return self.frame_count / FRAMES_PER_SECOND

    @property
    def mean_snr_db(self) -> float:
        return self.snr_db_sum / max(self.frame_count, 1)


@dataclass(frozen=True)
class SpeechChunk:
    """Concatenated speech samples and their frame statistics."""

    samples: Floats
    stats: SpeechFrameStats
    frame_indices: Integers  # of `samples`, from the start of the stream
    end_frame: int  # later chunks hold only frames from this index on


class StreamingVad:
    """Buffers mono audio at `sample_rate` Hz and runs the VAD on each complete block.

    With `offline_options`, no block completes, and `get_pending_speech` processes the whole recording.
    """

    def __init__(self, sample_rate: int, options: VadOptions, offline_options: OfflineVadOptions | None = None) -> None:
        self._sample_rate = sample_rate
        self._options = options
        self._offline_options = offline_options
        self._chunks: list[Floats] = [np.zeros(0, np.float32)]
        self._buffered_samples = 0
        self._left_context = 0  # leading samples that are context only
        self._discarded_samples = 0
        self._pending: SpeechChunk | None = None

    def accept_waveform(self, samples: Floats) -> list[SpeechChunk]:
        """Append `samples`, and return the speech of each block that they complete."""
        self._chunks.append(samples)
        self._buffered_samples += len(samples)
        self._pending = None
        block, context = BLOCK_SECONDS * self._sample_rate, CONTEXT_SECONDS * self._sample_rate
        completed = []
        while not self._offline_options and self._buffered_samples >= (end := self._left_context + block) + context:
            buffer = self._concatenate_buffer()
            completed.append(self._extract_speech(buffer[: end + context], end))
            self._chunks, self._left_context = [buffer[end - context :]], context
            self._buffered_samples -= end - context
            self._discarded_samples += end - context
        return completed

    def get_pending_speech(self) -> SpeechChunk:
        """Return the speech after the last complete block, as if the stream ended here. The stream can continue."""
        self._pending = self._pending or self._extract_speech(self._concatenate_buffer(), self._buffered_samples)
        return self._pending

    def _concatenate_buffer(self) -> Floats:
        if len(self._chunks) > 1:
            self._chunks = [np.concatenate(self._chunks)]
        return self._chunks[0]

    def _extract_speech(self, samples: Floats, end: int) -> SpeechChunk:
        hop = self._sample_rate // FRAMES_PER_SECOND
        result = detect_speech(samples, self._sample_rate, self._options)
        speech = result.speech
        if self._offline_options:
            speech = apply_offline_vad(speech, samples, self._sample_rate, self._offline_options)
        indices = self._left_context // hop + np.flatnonzero(speech[self._left_context // hop : end // hop])
        frames = samples[: len(result.speech) * hop].reshape(-1, hop)
        snr_db = np.clip(10 * np.log10(result.power[indices] / result.noise[indices]), 0, MAX_SNR_DB)
        first_frame, stats = self._discarded_samples // hop, SpeechFrameStats(len(indices), float(snr_db.sum()))
        return SpeechChunk(frames[indices].ravel(), stats, first_frame + indices, first_frame + end // hop)
