"""The speech classifier in PyTorch, and its training loop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from eigenvox.engine.vad.classifier import DILATIONS, STEP_FRAMES, Affine, SpeechClassifier
from eigenvox.engine.vad.classifier_features import BIN_COUNT, FEATURE_COUNT
from eigenvox.trainer.neural.network import DTYPE, USE_BFLOAT16, OptimizerGroup
from eigenvox.trainer.vad.examples import Example

FRAME_WIDTH, STEP_WIDTH = 48, 64
BATCH_SIZE = 64
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.1
INACTIVE_WEIGHT = 0.05  # in the loss, for frames that the energy VAD already rejects
EQUALIZER_ORDER, EQUALIZER_STD = 6, 0.04  # of the random cosine series that is added to the log spectrum


class ClassifierNetwork(nn.Module):
    """The trainable form of `SpeechClassifier`. `feature_mean` [FEATURE_COUNT] is subtracted from its input."""

    def __init__(self, feature_mean: Tensor) -> None:
        super().__init__()
        self.feature_mean = feature_mean
        self.frame_layer = nn.Linear(FEATURE_COUNT, FRAME_WIDTH)
        self.step_layer = nn.Linear(STEP_FRAMES * FRAME_WIDTH, STEP_WIDTH)
        self.convolutions = nn.ModuleList(nn.Linear(3 * STEP_WIDTH, STEP_WIDTH) for _ in DILATIONS)
        self.output_layer = nn.Linear(STEP_WIDTH, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Map `features` [batch, frames, FEATURE_COUNT] to logits [batch, steps]."""
        hidden = nn.functional.linear(features, self.frame_layer.weight, self._get_frame_bias()).relu_()
        hidden = self.step_layer(hidden.reshape(len(features), -1, STEP_FRAMES * FRAME_WIDTH)).relu_()
        for convolution, dilation in zip(self.convolutions, DILATIONS, strict=True):
            padded = nn.functional.pad(hidden, (0, 0, dilation, dilation))
            taps = torch.cat([padded[:, : -2 * dilation], hidden, padded[:, 2 * dilation :]], dim=2)
            hidden = hidden + convolution(taps).relu_()
        return self.output_layer(hidden)[..., 0].float()

    def export(self) -> SpeechClassifier:
        """Return the same function for inference with NumPy."""

        def export_layer(layer: nn.Linear, bias: Tensor | None = None) -> Affine:
            return Affine(layer.weight.numpy(force=True).T, (layer.bias if bias is None else bias).numpy(force=True))

        return SpeechClassifier(
            export_layer(self.frame_layer, self._get_frame_bias()),
            export_layer(self.step_layer),
            tuple(map(export_layer, self.convolutions)),
            export_layer(self.output_layer),
        )

    def _get_frame_bias(self) -> Tensor:
        return self.frame_layer.bias - self.frame_layer.weight @ self.feature_mean


def train_network(examples: Sequence[Example], step_count: int) -> ClassifierNetwork:
    """Minimize the cross entropy on `examples` for `step_count` batches."""
    torch.manual_seed(0)
    features = torch.from_numpy(np.stack([example.features for example in examples])).to(DTYPE)
    labels = _average_steps(np.stack([example.is_speech for example in examples]))
    weights = _average_steps(np.stack([example.is_active for example in examples])) + INACTIVE_WEIGHT
    network = ClassifierNetwork(features[:1000].float().mean(dim=(0, 1)))
    optimizer = OptimizerGroup(network, [], step_count, LEARNING_RATE, WEIGHT_DECAY)
    cosines = torch.cos(torch.outer(torch.arange(EQUALIZER_ORDER), torch.linspace(0, torch.pi, BIN_COUNT)))
    equalizer_basis = nn.functional.pad(EQUALIZER_STD * cosines, (0, FEATURE_COUNT - BIN_COUNT))
    for _ in range(step_count):
        batch = torch.randint(len(examples), (BATCH_SIZE,))
        equalizers = (torch.randn(BATCH_SIZE, 1, EQUALIZER_ORDER) @ equalizer_basis).to(DTYPE)
        with torch.autocast("cpu", enabled=USE_BFLOAT16):
            logits = network(features.index_select(0, batch).add_(equalizers))
        optimizer.step(nn.functional.binary_cross_entropy_with_logits(logits, labels[batch], weights[batch]))
    return network


def _average_steps(masks: np.ndarray) -> Tensor:
    """Average `masks` [examples, frames] over each step: [examples, steps]."""
    return torch.from_numpy(masks.reshape(len(masks), -1, STEP_FRAMES).mean(axis=2, dtype=np.float32))
