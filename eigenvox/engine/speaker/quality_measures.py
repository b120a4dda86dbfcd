"""The quality measures of one side of a trial, on which calibration depends.

Each is bounded, so no input takes calibration far from the data that it was fitted on.
"""

from collections.abc import Sequence

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.quality import Quality

# In the order of a bundle's calibration weights. Append only: a bundle uses as many as it has weights for.
QUALITY_MEASURES = ("constant", "duration", "snr", "wideband", "recordings")
SNR_RANGE_DB = (8, 32)


def compute_quality_measures(recordings: Sequence[Quality]) -> Floats:
    """Return the `QUALITY_MEASURES` of an enrollment or a test that consists of `recordings`.

    `duration` and `snr` lie in about [-1, 1]. `wideband` is the fraction of microphone speech. `recordings` is 0 for
    one recording, and tends to 1.
    """
    seconds = sum(quality.speech_seconds for quality in recordings)
    snr_db = sum(quality.snr_db * quality.speech_seconds for quality in recordings) / seconds
    duration = 3 * seconds / (seconds + 5) - 1.8
    wideband = sum(quality.speech_seconds for quality in recordings if quality.condition == "microphone") / seconds
    snr = np.interp(snr_db, SNR_RANGE_DB, (-1, 1))
    return np.array([1, duration, snr, wideband, 1 - 1 / len(recordings)], np.float32)
