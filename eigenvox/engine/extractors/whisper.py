"""Runs Whisper on a window of speech. Loading uses local files only, and raises `WeightsUnavailableError`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.features.whisper_log_mel import compute_log_mel
from eigenvox.engine.runtime.session import open_cached_session
from eigenvox.engine.runtime.weights import Weights, find_local_weights

MAX_INPUT_SECONDS = 30  # the length of the positional embedding table
ENCODER_STRIDE = 2  # spectrogram frames per encoder frame

WHISPER_BASE = Weights(
    repo="openai/whisper-base", sha256="07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b"
)


class WhisperEncoder:
    """The convolutions and the first `layer_count` encoder layers. Thread-safe."""

    def __init__(self, weights: Weights, layer_count: int) -> None:
        self._session = _load_session(find_local_weights(weights), weights.sha256, layer_count)

    def compute_hidden_states(self, speech: Floats, sample_rate: int) -> Floats:
        """Return the last layer's output for the `speech` samples: [frames, width], at 50 frames per second."""
        hidden_states: Floats = self._session.run(None, {"mel": compute_log_mel(speech, sample_rate)})[0][0]
        return hidden_states


@dataclass(frozen=True, eq=False)
class LanguageDetectorOutput:
    """The hidden states are layer-normalized, without the affine transform."""

    logits: Floats  # one for each of `LANGUAGE_CODES`
    encoder_states: Floats  # [layers, width]: averaged over frames
    decoder_states: Floats  # [layers, width]


class WhisperLanguageDetector:
    """The whole encoder and the first decoder step, which predicts the language token. Thread-safe."""

    def __init__(self, weights: Weights) -> None:
        self._session = _load_session(find_local_weights(weights), weights.sha256, None)

    def detect_language(self, log_mel: Floats, spans: Sequence[tuple[int, int]]) -> list[LanguageDetectorOutput]:
        """Encode the `log_mel` spectrogram [frames, 80], of at most `MAX_INPUT_SECONDS`, and decode each of `spans`.

        A span is a start and an end index into the frames of `log_mel`.
        """
        frame_indices = np.arange(0, len(log_mel), ENCODER_STRIDE)
        masks = np.array([[(start <= frame_indices) & (frame_indices < end)] for start, end in spans], np.float32)
        inputs = {"mel": log_mel, "pooling": masks / masks.sum(axis=2, keepdims=True)}
        outputs = self._session.run(["logits", "encoder", "decoder"], inputs)
        return list(map(LanguageDetectorOutput, *outputs, strict=True))


@cache
def _load_session(checkpoint: Path, sha256: str, layer_count: int | None) -> Any:
    """Return a session for `layer_count` encoder layers, or for the language detector if it is None."""

    def build_graph() -> bytes:
        from eigenvox.engine.extractors.whisper_graph import build_encoder_graph, build_language_graph

        return build_language_graph(checkpoint) if layer_count is None else build_encoder_graph(checkpoint, layer_count)

    graph_name = "language-spans" if layer_count is None else f"encoder{layer_count}"
    return open_cached_session(f"whisper-{sha256[:16]}-{graph_name}", build_graph)
