"""A small convolutional network that tells speech from music and other sounds, and its veto on the energy VAD."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Annotated

import numpy as np
import safetensors.numpy

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.vad.classifier_features import compute_classifier_features

WEIGHTS_FILE = "classifier.safetensors"
KEY_PREFIX = "classifier"
STEP_FRAMES = 5  # VAD frames for each output of the network
DILATIONS = (1, 2, 4, 1)  # of the residual convolutions, in steps
SMOOTHING_STEPS = 21
VETO_LOGIT = -1.5  # below 0, because losing speech is the worse error


@dataclass(frozen=True, eq=False)
class Affine(Parameters):
    weight: Annotated[Floats, Key("weight")]  # [inputs, outputs]
    bias: Annotated[Floats, Key("bias")]

    def __call__(self, rows: Floats) -> Floats:
        outputs: Floats = rows @ self.weight
        outputs += self.bias
        return outputs


@dataclass(frozen=True, eq=False)
class SpeechClassifier(Parameters):
    """A layer on each frame, a layer on each step's frames, then residual convolutions of width 3 over the steps."""

    frame_layer: Annotated[Affine, Key("frame")]
    step_layer: Annotated[Affine, Key("step")]
    convolutions: Annotated[tuple[Affine, ...], Key("convolutions")]
    output_layer: Annotated[Affine, Key("output")]

    def compute_logits(self, features: Floats) -> Floats:
        """Return the log odds of speech for each step of `features` [frames, FEATURE_COUNT]: [steps].

        The frame count must be a multiple of `STEP_FRAMES`.
        """
        step_count = len(features) // STEP_FRAMES
        hidden = np.maximum(self.frame_layer(features), 0).reshape(step_count, -1)
        hidden = np.maximum(self.step_layer(hidden), 0)
        for convolution, dilation in zip(self.convolutions, DILATIONS, strict=True):
            taps = np.zeros((step_count, 3, hidden.shape[1]), np.float32)
            taps[dilation:, 0], taps[:, 1], taps[:-dilation, 2] = hidden[:-dilation], hidden, hidden[dilation:]
            hidden += np.maximum(convolution(taps.reshape(step_count, -1)), 0)
        return self.output_layer(hidden)[:, 0]


@cache
def load_classifier() -> SpeechClassifier:
    """Return the classifier that ships in this package."""
    arrays = safetensors.numpy.load(files("eigenvox.engine.vad").joinpath(WEIGHTS_FILE).read_bytes())
    return SpeechClassifier.from_arrays(arrays, KEY_PREFIX)


def compute_step_logits(spectra: Floats) -> Floats:
    """Return the log odds of speech for each whole step of magnitude `spectra` [at least STEP_FRAMES, bins]."""
    frame_count = len(spectra) // STEP_FRAMES * STEP_FRAMES
    return load_classifier().compute_logits(compute_classifier_features(spectra[:frame_count]))


def find_non_speech(spectra: Floats, is_active: Mask) -> Mask:
    """Mark the frames of magnitude `spectra` [frames, bins] that are music or another sound, not speech: [frames].

    Logits are averaged over `SMOOTHING_STEPS`, weighted by the energy VAD's decisions `is_active`, so that pauses do
    not count. A frame's result depends on no audio more than 2.5 s away, besides `is_active`.
    """
    frame_count = len(spectra) // STEP_FRAMES * STEP_FRAMES
    if not is_active[:frame_count].any():
        return np.zeros(len(spectra), bool)
    logits = compute_step_logits(spectra)
    weights = is_active[:frame_count].reshape(-1, STEP_FRAMES).sum(axis=1)
    margins = np.convolve(weights * (logits - VETO_LOGIT), np.ones(SMOOTHING_STEPS))[SMOOTHING_STEPS // 2 :]
    is_non_speech: Mask = np.repeat(margins < 0, STEP_FRAMES)[: len(spectra)]
    return is_non_speech
