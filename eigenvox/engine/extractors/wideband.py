"""A 16 kHz copy of a stream, from which the frames that the VAD accepted at a lower rate are selected."""

import numpy as np
import soxr

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.vad.detector import FRAMES_PER_SECOND

WIDEBAND_SAMPLE_RATE = 16000
FRAME_SIZE = WIDEBAND_SAMPLE_RATE // FRAMES_PER_SECOND


def has_wideband_copy(source_rate: int, vad_rate: int) -> bool:
    """Return whether resampling from `source_rate` to `vad_rate` Hz loses frequencies that 16 kHz would keep."""
    return vad_rate < min(source_rate, WIDEBAND_SAMPLE_RATE)


def select_frames(samples: Floats, frame_indices: Integers) -> Floats:
    """Concatenate the VAD frames `frame_indices` of the 16 kHz `samples`, except any that lie past their end."""
    frames = samples[: len(samples) - len(samples) % FRAME_SIZE].reshape(-1, FRAME_SIZE)
    return frames[frame_indices[frame_indices < len(frames)]].ravel()


class WidebandBuffer:
    """Holds the samples that the VAD has not finished with. Frame indices count from the start of the stream."""

    def __init__(self, source_rate: int) -> None:
        needs_resampling = source_rate != WIDEBAND_SAMPLE_RATE
        self._resampler = soxr.ResampleStream(source_rate, WIDEBAND_SAMPLE_RATE, 1) if needs_resampling else None
        self._chunks: list[Floats] = [np.zeros(0, np.float32)]
        self._first_frame = 0

    def append(self, samples: Floats, is_last: bool = False) -> None:
        self._chunks.append(self._resampler.resample_chunk(samples, last=is_last) if self._resampler else samples)

    def get_frames(self, frame_indices: Integers) -> Floats:
        return select_frames(self._concatenate_chunks(), frame_indices - self._first_frame)

    def discard_before(self, frame_index: int) -> None:
        self._chunks = [self._concatenate_chunks()[(frame_index - self._first_frame) * FRAME_SIZE :]]
        self._first_frame = frame_index

    def _concatenate_chunks(self) -> Floats:
        if len(self._chunks) > 1:
            self._chunks = [np.concatenate(self._chunks)]
        return self._chunks[0]
