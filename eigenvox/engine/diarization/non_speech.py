"""Finds clusters of typing, breathing and other sounds that passed the VAD. Each would otherwise count as a voice.

The VAD decides on about 2 s of audio, and keeps doubtful frames. A cluster pools them, so it can be judged strictly.
"""

from collections.abc import Sequence

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.vad.classifier import STEP_FRAMES, compute_step_logits
from eigenvox.engine.vad.detector import compute_vad_spectra

MIN_SPEECH_LOGIT = 5  # clusters of speech score about 15, and clusters of noise about 0
MIN_LOGIT_GAP = 5  # below the recording's best cluster; a degraded channel lowers the logits of all its voices


def compute_speech_logit(samples: Floats, sample_rate: int) -> float:
    """Return the speech classifier's mean log odds for `samples` at `sample_rate` Hz, or -inf if they are too short."""
    spectra = compute_vad_spectra(samples, sample_rate)
    return float(compute_step_logits(spectra).mean()) if len(spectra) >= STEP_FRAMES else -np.inf


def find_speech_clusters(logits: Sequence[float], earlier_logit: float) -> list[bool]:
    """Return whether each cluster, by its speech logit, is speech. `earlier_logit` is the best of earlier blocks."""
    threshold = min(MIN_SPEECH_LOGIT, max(earlier_logit, *logits) - MIN_LOGIT_GAP)
    return [logit >= threshold for logit in logits]
