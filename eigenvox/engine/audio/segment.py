"""Selects a time range of a recording, such as a manifest's `start` and `end`."""

import sys
from collections.abc import Iterable, Iterator

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import AudioError


def slice_blocks(blocks: Iterable[Floats], sample_rate: int, start: float, end: float | None) -> Iterator[Floats]:
    """Yield the samples of `blocks` from `start` to `end`, in seconds.

    `end` may be past the end of the audio. A `start` past the end raises AudioError, since it indicates a wrong time.
    """
    start_sample, end_sample = round(start * sample_rate), sys.maxsize if end is None else round(end * sample_rate)
    position = 0
    for block in blocks:
        if len(part := block[max(start_sample - position, 0) : end_sample - position]):
            yield part
        if (position := position + len(block)) >= end_sample:
            return
    if position <= start_sample:
        raise AudioError(
            f"The segment starts at {start:g} s, and the audio ends at {position / sample_rate:.1f} s. "
            "Give start and end in seconds."
        )
