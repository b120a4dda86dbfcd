"""A per-frame MLP with statistics pooling, and its optimizers. Needs PyTorch."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from eigenvox.engine.bundle.parameters import QuantizedArray
from eigenvox.engine.runtime.layers import VARIANCE_FLOOR, Dense
from eigenvox.trainer.neural.muon import Muon

USE_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))  # elsewhere bfloat16 is emulated, and slower
DTYPE = torch.bfloat16 if USE_BFLOAT16 else torch.float32


class StatsPoolingMlp(nn.Module):
    dropout = 0.15

    def __init__(self, widths: Sequence[int], output_size: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))
        self.norm = nn.BatchNorm1d(2 * widths[-1], affine=False)
        self.output = nn.Linear(2 * widths[-1], output_size)

    def forward(self, frames: Tensor) -> Tensor:
        for layer in self.layers:
            frames = layer(frames).relu_()
        mean, square = (powers.sum(1).float() / frames.shape[1] for powers in (frames, frames.square()))
        pooled = self.norm(torch.cat([mean, ((square - mean**2).clamp(min=0) + VARIANCE_FLOOR).sqrt()], 1))
        return self.output(nn.functional.dropout(pooled, self.dropout, self.training)).float()

    def export_layers(self) -> tuple[tuple[Dense, ...], Dense]:
        """Return the per-frame layers, and the output layer with the batch normalization folded in."""
        state = {name: tensor.numpy() for name, tensor in self.state_dict().items()}
        weight = QuantizedArray.from_values(state["output.weight"] / np.sqrt(state["norm.running_var"] + self.norm.eps))
        bias = state["output.bias"] - weight.dequantize() @ state["norm.running_mean"]
        return tuple(map(_export_layer, self.layers)), Dense(weight, bias)


def _export_layer(layer: nn.Module) -> Dense:
    weight, bias = (tensor.numpy() for tensor in layer.state_dict().values())
    return Dense(QuantizedArray.from_values(weight), bias)


class OptimizerGroup:
    """Muon for the network's matrices, which it trains in far fewer steps, and Adam for the rest."""

    def __init__(
        self,
        network: StatsPoolingMlp,
        other_parameters: Sequence[Tensor],
        step_count: int,
        learning_rate: float,
        weight_decay: float,
    ) -> None:
        matrices, biases = ([weights for weights in network.parameters() if weights.ndim == ndim] for ndim in (2, 1))
        self._optimizers = [
            Muon(matrices, learning_rate, weight_decay, DTYPE),
            torch.optim.AdamW([*biases, *other_parameters], learning_rate, weight_decay=0.1, fused=True),
        ]
        self._schedules = [
            LambdaLR(optimizer, lambda step: _compute_lr_scale(step / step_count)) for optimizer in self._optimizers
        ]

    def step(self, loss: Tensor) -> None:
        torch.autograd.backward(loss)
        for optimizer, schedule in zip(self._optimizers, self._schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()


def _compute_lr_scale(progress: float) -> float:
    """Return the factor on the learning rate, which rises over the first 5% of steps and falls over the last 70%."""
    return min(progress / 0.05, 1, (1 - progress) / 0.7)
