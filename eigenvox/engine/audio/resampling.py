"""Sample rate conversion of a whole signal."""

import soxr

from eigenvox.engine.arrays import Floats

TELEPHONE_SAMPLE_RATE = 8000


def resample(samples: Floats, source_rate: float, target_rate: int) -> Floats:
    """Convert `samples` from `source_rate` to `target_rate`, in Hz. Returns the same array if they are equal."""
    result: Floats = samples if source_rate == target_rate else soxr.resample(samples, source_rate, target_rate)
    return result
