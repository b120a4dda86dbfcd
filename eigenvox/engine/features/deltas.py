"""Time derivatives of features."""

import numpy as np

from eigenvox.engine.arrays import Floats


def compute_deltas(frames: Floats, half_window: int) -> Floats:
    """Return the regression slope of `frames` [T, D] over `half_window` frames on each side: [T, D].

    The edge frames are replicated (Hubeika 2008, eq. 3.3).
    """
    frame_count = len(frames)
    padded = np.concatenate([frames[:1]] * half_window + [frames] + [frames[-1:]] * half_window)
    norm = 2 * sum(step**2 for step in range(1, half_window + 1))
    slope = np.zeros_like(frames)
    for step in range(1, half_window + 1):
        slope += step / norm * (padded[half_window + step :][:frame_count] - padded[half_window - step :][:frame_count])
    return slope


def append_deltas(statics: Floats, order: int, half_window: int) -> Floats:
    """Append the first `order` derivatives to `statics` [T, D]: [T, (order + 1) D]."""
    blocks = [statics]
    for _ in range(order):
        blocks.append(compute_deltas(blocks[-1], half_window))
    return np.concatenate(blocks, axis=1)
