"""The CAM++ embedding of one window of speech."""

from pathlib import Path

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.resampling import resample
from eigenvox.engine.errors import AudioError
from eigenvox.engine.features.filterbank import FilterbankOptions, compute_filterbank
from eigenvox.engine.runtime.checkpoint import read_checkpoint
from eigenvox.engine.runtime.session import open_cached_session
from eigenvox.engine.runtime.weights import CAMPPLUS

CHECKPOINT_SHA256 = CAMPPLUS.sha256
SAMPLE_RATE = 16000
MIN_SECONDS = 0.05  # three feature frames, which give the two pooled frames that a standard deviation needs
FILTERBANK_OPTIONS = FilterbankOptions(subtract_mean=True)
GRAPH_REVISION = 2  # part of the cache key: increment it with any change to the graph


class CampPlusEmbedder:
    """Runs on the caller's thread, and is thread-safe."""

    def __init__(self, checkpoint_path: Path, sha256: str = CHECKPOINT_SHA256) -> None:
        """Load the graph cached for `sha256`, or build it from `checkpoint_path`, which must have that hash."""

        def build_model() -> bytes:
            from eigenvox.engine.extractors.campplus.graph import build_graph

            return build_graph(read_checkpoint(checkpoint_path, sha256))

        # quantize_layer chooses weights that cannot saturate, so the faster kernels are exact on every CPU.
        self._session = open_cached_session(f"campplus-{sha256}-r{GRAPH_REVISION}", build_model, can_saturate=False)

    def compute_embedding(self, speech: Floats, sample_rate: int) -> Floats:
        """Return the embedding [192], not length-normalized, of mono `speech` within ±1 at `sample_rate` Hz."""
        if len(speech) < MIN_SECONDS * sample_rate:
            raise AudioError(f"CAM++ needs at least {MIN_SECONDS} s of speech; got {len(speech) / sample_rate:.3f} s.")
        if not np.isfinite(speech).all():  # quantization would turn them into an arbitrary finite embedding
            raise AudioError("CAM++ needs finite samples; the speech contains NaN or infinity.")
        embedding: Floats = self._session.run(None, {"features": compute_features(speech, sample_rate)})[0][0]
        return embedding


def compute_features(speech: Floats, sample_rate: int) -> Floats:
    """Return the network's input [frames, 80]: mean-normalized log mel energies of `speech`, resampled to 16 kHz."""
    samples = resample(np.asarray(speech, np.float32), sample_rate, SAMPLE_RATE)
    return compute_filterbank(samples, SAMPLE_RATE, FILTERBANK_OPTIONS)
