"""Trains the speaker head by additive-margin softmax over the training speakers. Needs PyTorch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from rich.progress import track
from torch import Tensor, nn

from eigenvox.engine.arrays import Floats
from eigenvox.engine.extractors.whisper_embedding import SpeakerHead, Standardizer
from eigenvox.trainer.neural.head_frames import CODES_PER_STD, FRAME_STRIDE, QuantizedFrames
from eigenvox.trainer.neural.network import DTYPE, USE_BFLOAT16, OptimizerGroup, StatsPoolingMlp
from eigenvox.trainer.neural.recipe import HeadRecipe
from eigenvox.trainer.workspace import Workspace

LOGIT_SCALE = 30


def fit_head(
    utterances: Sequence[QuantizedFrames],
    standardizer: Standardizer,
    options: HeadRecipe,
    seed: int,
    workspace: Workspace,
) -> SpeakerHead:
    torch.manual_seed(seed)
    torch.set_num_threads(workspace.workers)
    class_indices = {
        speaker_label: index
        for index, speaker_label in enumerate(sorted({utterance.speaker_label for utterance in utterances}))
    }
    network = StatsPoolingMlp((len(standardizer.mean), *options.widths), options.embedding)
    class_weights = nn.Parameter(nn.functional.normalize(torch.randn(len(class_indices), options.embedding)))
    optimizers = OptimizerGroup(network, [class_weights], options.steps, options.learning_rate, options.weight_decay)
    batches = _iter_batches(utterances, class_indices, options, np.random.default_rng(seed))
    for step in track(range(options.steps), "Speaker head", console=workspace.console):
        codes, shifts, labels = next(batches)
        with torch.autocast("cpu", torch.bfloat16, enabled=USE_BFLOAT16):
            embeddings = network(codes.to(DTYPE).add_(shifts.to(DTYPE)).div_(CODES_PER_STD))
            logits = (LOGIT_SCALE * nn.functional.normalize(embeddings) @ class_weights.T).float()
        logits[torch.arange(len(labels)), labels] -= LOGIT_SCALE * options.margin * min(1, 3 * step / options.steps)
        optimizers.step(nn.functional.cross_entropy(logits, labels))
        class_weights.data /= class_weights.data.norm(dim=1, keepdim=True)
    return SpeakerHead(standardizer, *network.export_layers())


def _iter_batches(
    utterances: Sequence[QuantizedFrames],
    class_indices: dict[tuple[str, float], int],
    options: HeadRecipe,
    rng: np.random.Generator,
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield frames sampled from random crops, a channel offset to add to each crop, and each crop's class index."""
    lengths = np.array([len(utterance.codes) for utterance in utterances])
    labels = np.array([class_indices[utterance.speaker_label] for utterance in utterances])
    channel_offsets = _compute_channel_offsets(utterances)
    while True:
        for indices in rng.choice(len(lengths), (100, options.batch), p=lengths / lengths.sum()):
            crop_lengths = rng.uniform(0.25, 1, len(indices)) * options.crop_frames / FRAME_STRIDE
            spans = np.minimum(lengths[indices], crop_lengths.astype(int))
            starts = rng.integers(lengths[indices] - spans + 1)
            positions = (np.arange(options.frames) + rng.random((len(indices), options.frames))) / options.frames
            rows = (starts[:, None] + positions * spans[:, None]).astype(int)
            codes = np.stack([utterances[index].codes[row] for index, row in zip(indices.tolist(), rows, strict=True)])
            gains = options.channel_shift * rng.standard_normal((len(indices), 1), np.float32)
            shifts = channel_offsets[rng.integers(len(channel_offsets), size=len(indices))] * gains
            yield torch.from_numpy(codes), torch.from_numpy(shifts[:, None]), torch.from_numpy(labels[indices])


def _compute_channel_offsets(utterances: Sequence[QuantizedFrames]) -> Floats:
    """Return each utterance's mean frame minus the mean over its speaker's recordings and augmented copies."""
    means = defaultdict(list)
    for utterance in utterances:
        means[utterance.speaker_label].append(utterance.codes.mean(axis=0, dtype=np.float32))
    return np.concatenate(
        [
            np.array(speaker_means) - np.mean(speaker_means, axis=0)
            for speaker_means in means.values()
            if len(speaker_means) > 1
        ]
    )
