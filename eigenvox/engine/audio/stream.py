"""The result of opening a file with any decoder: the format of one audio stream, and a function that reads it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from eigenvox.engine.arrays import Floats

BLOCK_SAMPLES = 1 << 18  # summed over all channels


@dataclass(frozen=True)
class AudioStream:
    sample_rate: int
    channel_count: int
    seconds: float | None  # the duration, if it is known without decoding
    read_blocks: Callable[[], Iterator[Floats]]  # each call restarts; float32 blocks of [samples, channels]
    is_float: bool = False  # samples are stored as floats, which may have any scale
