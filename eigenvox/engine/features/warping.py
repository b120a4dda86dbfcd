"""Feature warping, also called short-time Gaussianization (Hubeika 2008, 2.3.1; ATVS 2010, 3).

A value of rank r, from 0, among the n values in its window becomes the normal quantile of (r + 1/2) / n.
"""

from functools import cache

import numpy as np
from scipy.special import ndtri

from eigenvox.engine.arrays import Floats, Integers

BLOCK_FRAMES = 2048  # frames ranked per block, sized to fit the CPU cache


def warp_features(frames: Floats, half_window: int) -> Floats:
    """Warp `frames` [T, D] over a sliding window of `half_window` frames on each side.

    The window is truncated at the edges. Ties are ranked by time.
    """
    result = np.empty(frames.shape, np.float32)
    for start in range(0, len(frames), BLOCK_FRAMES):
        stop, context_start = min(start + BLOCK_FRAMES, len(frames)), max(0, start - half_window)
        ranks = _compute_ranks(np.ascontiguousarray(frames[context_start : stop + half_window]), half_window)[
            start - context_start : stop - context_start
        ]
        times = np.arange(start, stop)
        neighbor_counts = np.minimum(times, half_window) + np.minimum(len(frames) - 1 - times, half_window)
        result[start:stop] = _get_quantile_table(half_window).take(
            ranks + (neighbor_counts * (2 * half_window + 1))[:, None]
        )
    return result


def _compute_ranks(frames: Floats, half_window: int) -> Integers:
    """Return each value's rank in its window. Each comparison serves both frames' windows, and counts fit in bytes."""
    lower_after, higher_before = np.zeros((2, *frames.shape), np.min_scalar_type(half_window))
    comparison_buffer = np.empty(frames.shape, np.uint8)
    for lag in range(1, min(half_window + 1, len(frames))):
        is_lower = comparison_buffer[lag:]
        np.less(frames[lag:], frames[:-lag], out=is_lower.view(bool))
        lower_after[:-lag] += is_lower
        higher_before[lag:] += is_lower
    ranks: Integers = np.minimum(np.arange(len(frames)), half_window)[:, None] - higher_before + lower_after
    return ranks


@cache
def _get_quantile_table(half_window: int) -> Floats:
    """Return a lookup table of normal quantiles, indexed by [window length - 1, rank]."""
    counts = np.arange(2 * half_window + 1)
    quantiles: Floats = ndtri((counts + 0.5) / (counts[:, None] + 1)).astype(np.float32)
    return quantiles
