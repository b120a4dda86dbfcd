"""Muon (Jordan et al., 2024). PyTorch's version needs bfloat16, which is very slow where it is emulated."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # Newton-Schulz coefficients, which bring every singular value near 1
NEWTON_SCHULZ_STEPS = 5
ADAM_RMS = 0.2  # of an update's entries, so that Adam's learning rate applies


class Muon(torch.optim.Optimizer):
    def __init__(
        self, matrices: Sequence[Tensor], learning_rate: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": learning_rate})
        self._weight_decay, self._dtype = weight_decay, dtype
        self._velocities = [torch.zeros_like(matrix) for matrix in matrices]

    def step(self, closure: Any = None) -> Any:
        [group] = self.param_groups
        for matrix, velocity in zip(group["params"], self._velocities, strict=True):
            nesterov_gradient = matrix.grad.lerp(velocity.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            update = _orthogonalize(nesterov_gradient.to(self._dtype)) * (ADAM_RMS * max(matrix.shape) ** 0.5)
            matrix.data -= group["lr"] * (update + self._weight_decay * matrix.data)


def _orthogonalize(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = COEFFICIENTS[0] * matrix + (COEFFICIENTS[1] * gram + COEFFICIENTS[2] * gram @ gram) @ matrix
    return matrix
