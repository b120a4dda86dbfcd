"""The training frames of the speaker head: every second Whisper frame, standardized and quantized to int8."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eigenvox.engine.extractors.whisper_embedding import CLIP_STDS

CODES_PER_STD = 127 / CLIP_STDS
FRAME_STRIDE = 2  # neighboring frames are highly correlated


@dataclass(frozen=True, eq=False)
class QuantizedFrames:
    """The frames of one utterance."""

    speaker_label: tuple[str, float]  # the speaker id and the speed factor
    codes: NDArray[np.int8]  # [frames, width]
