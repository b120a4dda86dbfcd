"""Contrastive training of the segment embedder: two crops of one recording against the other recordings of a batch.

Shapes: N recordings in a batch, K frame pairs drawn from each crop, B bands.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.diarization.embedder import BAND_COUNT, FEATURE_OFFSET, FEATURE_SCALE, POWER_FLOOR, SegmentEmbedder

HIDDEN_WIDTH, EMBEDDING_WIDTH = 160, 48
BATCH_SIZE = 192
FRAME_PAIR_COUNT = 20
MIN_CROP_FRAMES, MAX_CROP_FRAMES = 30, 60
MIN_RECORDING_FRAMES = 2 * MAX_CROP_FRAMES + 5
SHARED_CHANNEL_GROUP = 16  # half of a batch shares a channel in groups of this size, so that the voice matters too
COSINE_SCALE = 14
LEARNING_RATE, WARMUP_STEPS = 0.005, 40
RESPONSE_ORDER = 6  # of the random frequency responses, as cosine series


def train_embedder(examples: Sequence[tuple[str, Floats]], step_count: int) -> SegmentEmbedder:
    """Train on `examples`: each a speaker label and log band powers [at least MIN_RECORDING_FRAMES, B]."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    log_powers = torch.from_numpy(np.concatenate([powers for _, powers in examples]))
    lengths = np.array([len(powers) for _, powers in examples])
    offsets = lengths.cumsum() - lengths
    speakers = np.unique([speaker for speaker, _ in examples], return_inverse=True)[1]

    widths = ((2 * BAND_COUNT, HIDDEN_WIDTH), (HIDDEN_WIDTH, HIDDEN_WIDTH), (HIDDEN_WIDTH, EMBEDDING_WIDTH))
    layers = [nn.Linear(*width) for width in widths]
    optimizers = (
        torch.optim.Muon([layer.weight for layer in layers], weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([layer.bias for layer in layers]),
    )
    for step in range(step_count):
        for optimizer in optimizers:
            schedule = min(1, (step + 1) / WARMUP_STEPS) * min(1, 2 * (1 - step / step_count))
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * schedule
            optimizer.zero_grad()
        rows = rng.choice(len(examples), min(BATCH_SIZE, len(examples)), replace=False)
        frame_indices = offsets[rows, None, None] + _draw_frame_pairs(lengths[rows], rng)
        powers = _simulate_channels(log_powers[torch.from_numpy(frame_indices)].float())
        features = (
            (powers / powers.mean((2, 3, 4), keepdim=True) + POWER_FLOOR).log() + FEATURE_OFFSET
        ) / FEATURE_SCALE
        with torch.autocast("cpu", torch.bfloat16):
            pooled = layers[1](layers[0](features.flatten(3)).relu()).relu().mean(2)
        first, second = functional.normalize(layers[2](pooled.float()), dim=-1)
        is_other_recording_of_speaker = (speakers[rows, None] == speakers[rows]) & (rows[:, None] != rows)
        logits = (COSINE_SCALE * first @ second.T).masked_fill(torch.from_numpy(is_other_recording_of_speaker), -99)
        targets = torch.arange(len(rows))
        torch.autograd.backward(
            (functional.cross_entropy(logits, targets) + functional.cross_entropy(logits.T, targets)) / 2
        )
        for optimizer in optimizers:
            optimizer.step()
    return SegmentEmbedder(
        tuple(layer.weight.detach().numpy().T.copy() for layer in layers),
        tuple(layer.bias.detach().numpy() for layer in layers),
    )


def _draw_frame_pairs(lengths: Integers, rng: np.random.Generator) -> Integers:
    """Return indices [2, N, K, 2] of adjacent frames, from two disjoint crops of recordings with `lengths` [N]."""
    sizes = rng.integers(MIN_CROP_FRAMES, MAX_CROP_FRAMES + 1, (2, len(lengths)))
    cuts = rng.integers(sizes[0], lengths - sizes[1])
    starts = np.array([rng.integers(0, cuts - sizes[0] + 1), rng.integers(cuts, lengths - sizes[1])])
    fractions = (np.arange(FRAME_PAIR_COUNT) + rng.random((*sizes.shape, FRAME_PAIR_COUNT))) / FRAME_PAIR_COUNT
    indices = starts[..., None] + (fractions * (sizes[..., None] - 1)).astype(int)
    return np.stack([indices, indices + 1], axis=-1)


def _simulate_channels(log_powers: Tensor) -> Tensor:
    """Return the powers of `log_powers` [2, N, K, 2, B] with a random response and noise for each recording."""
    count = log_powers.shape[1]
    rows = torch.arange(count)
    channels = torch.where(rows < count // 2, rows - rows % SHARED_CHANNEL_GROUP, rows)
    orders = torch.arange(1, RESPONSE_ORDER + 1)[:, None]
    basis = torch.cos(torch.pi * orders * torch.linspace(0, 1, BAND_COUNT) ** 1.5) / orders
    powers = (log_powers + (0.8 * torch.randn(count, RESPONSE_ORDER) @ basis)[channels, None, None]).exp()
    log_noise = torch.randn(count, RESPONSE_ORDER) @ basis + 2 * basis[0] + torch.empty(count, 1).uniform_(-12, -4)
    noise = log_noise.exp()[channels, None, None] * 2 * torch.rand(FRAME_PAIR_COUNT, 2, BAND_COUNT)
    return powers + noise * powers.mean((0, 2, 3, 4))[:, None, None, None]
