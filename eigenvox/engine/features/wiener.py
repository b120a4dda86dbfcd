"""Wiener filtering of short-time spectra (ATVS 2010, 3).

The gain is S / (S + N) = 1 - N / X for speech, noise and observed powers S, N and X. N is the mean spectrum of the
quietest frames. X is averaged over three frames to reduce musical noise.
"""

import numpy as np
from pydantic import Field

from eigenvox.engine.arrays import Floats
from eigenvox.engine.options import Options

POWER_FLOOR = np.float32(1e-20)


class WienerOptions(Options):
    # fraction of the frames, quietest first, that estimate the noise
    noise_fraction: float = Field(0.05, gt=0, le=1, validation_alias="noise_share", serialization_alias="noise_share")
    min_gain: float = Field(0.3, gt=0, le=1, validation_alias="lowest_gain", serialization_alias="lowest_gain")


def compute_wiener_gains(power: Floats, options: WienerOptions) -> Floats:
    """Return the magnitude gains [frames, bins] for the power spectra `power` [frames, bins]."""
    noise_frame_count = max(1, round(options.noise_fraction * len(power)))
    noise = power[
        np.argpartition(power @ np.ones(power.shape[1], np.float32), noise_frame_count - 1)[:noise_frame_count]
    ].mean(axis=0)
    padded = np.concatenate([power[:1], power, power[-1:]])
    gains: Floats = power + POWER_FLOOR
    gains += padded[2:]
    gains += padded[:-2]
    np.divide(-3 * noise, gains, out=gains)
    gains += 1
    return np.maximum(gains, np.float32(options.min_gain), out=gains)
