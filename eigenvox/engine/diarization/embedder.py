"""A small network that embeds a speech segment of about a second, for comparison within one recording.

Unlike a verification embedding, it keeps the spectral shape of the channel, which also separates the parties to a call.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Annotated

import numpy as np
import safetensors.numpy

from eigenvox.engine.arrays import Floats, Integers, length_normalize
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.features.spectrum import compute_stft_magnitudes
from eigenvox.engine.vad.detector import BIN_HZ, FRAMES_PER_SECOND

WEIGHTS_FILE = "embedder.safetensors"
KEY_PREFIX = "embedder"
# In FFT bins. Single bins up to 1 kHz resolve the pitch harmonics; the last band ends at 3.8 kHz.
BAND_EDGES = np.r_[2:34, 34:66:2, 66:123:4]
BAND_COUNT = len(BAND_EDGES) - 1
POWER_FLOOR = 1e-5  # relative to the segment's mean band power
FEATURE_OFFSET, FEATURE_SCALE = 4, 3  # bring the log powers to about zero mean and unit variance


@dataclass(frozen=True, eq=False)
class SegmentEmbedder(Parameters):
    """ReLU layers on each pair of adjacent frames, mean pooling over the segment, and a linear layer."""

    weights: Annotated[tuple[Floats, ...], Key("weights")]  # [inputs, outputs] for each layer
    biases: Annotated[tuple[Floats, ...], Key("biases")]

    def compute_embeddings(self, band_powers: Floats, boundaries: Integers) -> Floats:
        """Return a unit-length embedding [segments, width] for each segment of `band_powers` [frames, BAND_COUNT].

        `boundaries` [segments + 1] are increasing frame indices, from 0 to the frame count.
        """
        starts, lengths = boundaries[:-1], np.diff(boundaries)
        mean_powers = (np.add.reduceat(band_powers.mean(axis=1), starts) / lengths).astype(np.float32)
        relative_powers = band_powers / np.repeat(mean_powers + np.float32(1e-30), lengths)[:, None]
        features = (np.log(relative_powers + POWER_FLOOR) + FEATURE_OFFSET) / FEATURE_SCALE
        next_indices = np.minimum(np.arange(1, len(features) + 1), np.repeat(boundaries[1:] - 1, lengths))
        hidden = np.hstack([features, features[next_indices]])
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            hidden = hidden @ weight
            np.maximum(np.add(hidden, bias, out=hidden), 0, out=hidden)
        pooled = np.add.reduceat(hidden, starts) / lengths[:, None]
        return length_normalize(pooled @ self.weights[-1] + self.biases[-1])


@cache
def load_embedder() -> SegmentEmbedder:
    """Return the embedder that ships in this package."""
    arrays = safetensors.numpy.load(files(__package__).joinpath(WEIGHTS_FILE).read_bytes())
    return SegmentEmbedder.from_arrays(arrays, KEY_PREFIX)


def compute_band_powers(speech: Floats, sample_rate: int) -> Floats:
    """Return the mean power in each band for each VAD frame of `speech` at `sample_rate` Hz: [frames, BAND_COUNT]."""
    fft_size, hop = round(sample_rate / BIN_HZ), sample_rate // FRAMES_PER_SECOND
    window = np.hanning(fft_size + 1)[:-1].astype(np.float32)
    spectra = compute_stft_magnitudes(np.pad(speech, (0, fft_size - hop), mode="edge"), window, hop, fft_size)
    powers: Floats = np.square(spectra[:, : BAND_EDGES[-1]]) @ _get_band_filters()
    return powers


@cache
def _get_band_filters() -> Floats:
    bins = np.arange(BAND_EDGES[-1])[:, None]
    filters: Floats = (((bins >= BAND_EDGES[:-1]) & (bins < BAND_EDGES[1:])) / np.diff(BAND_EDGES)).astype(np.float32)
    return filters
