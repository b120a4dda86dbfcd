"""Trains one GMM per language: the UBM, eigenchannels, MAP adaptation and MMI (Hubeika 2008, section 7.1).

L  languages     G  Gaussians     D  feature dimension
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import batched, chain
from operator import add

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import QuantizedArray
from eigenvox.engine.gmm.diag_gmm import DiagGmm, compute_map_offsets
from eigenvox.engine.gmm.feature_domain import FeatureCompensation
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace
from eigenvox.engine.gmm.top_n import BLOCK_FRAMES, Alignment
from eigenvox.engine.language.gmm import GmmLanguageExtractor
from eigenvox.trainer.data.shards import Shard, list_recordings
from eigenvox.trainer.gmm import mmi
from eigenvox.trainer.gmm.em import train_subspace
from eigenvox.trainer.gmm.front_end import train_front_end
from eigenvox.trainer.language.eigenchannels import train_eigenchannels
from eigenvox.trainer.language.features import (
    FeatureShard,
    compensate_windows,
    compute_window_stats,
    extract_feature_windows,
    list_window_metadata,
    train_ubm,
)
from eigenvox.trainer.language.recipe import EigenchannelRecipe, LanguageGmmRecipe, MmiRecipe
from eigenvox.trainer.workspace import Workspace


def train_gmm_extractor(
    executor: Workspace, shards: Sequence[Shard], recipe: LanguageGmmRecipe, seed: int
) -> GmmLanguageExtractor:
    """Train the extractor that `recipe` describes, with one GMM for each language in `shards`."""
    front_end = train_front_end(executor, shards, recipe.gmm, seed)
    features = executor.map("Features", extract_feature_windows, shards, front_end, recipe.gmm.front_end)
    ubm = train_ubm(executor, features, recipe.gmm, recipe.gmm.gaussians)

    def train_compensation(ubm: DiagGmm, channel_recipe: EigenchannelRecipe) -> FeatureCompensation:
        subspace = train_eigenchannels(executor, features, ubm, channel_recipe, seed)
        return FeatureCompensation(ubm, subspace, channel_recipe.top_n)

    eigenchannels, channel_recipe = None, recipe.eigenchannels
    if channel_recipe and channel_recipe.domain == "model":
        eigenchannels = train_eigenchannels(executor, features, ubm, channel_recipe, seed)
    elif channel_recipe:
        training_compensation = test_compensation = train_compensation(ubm, channel_recipe)
        if channel_recipe.test_gaussians:
            test_ubm = train_ubm(executor, features, recipe.gmm, channel_recipe.test_gaussians)
            test_compensation = train_compensation(test_ubm, channel_recipe)
        front_end = replace(front_end, compensation=test_compensation)
        features = executor.map("Compensating", compensate_windows, features, training_compensation)

    codes = sorted({recording.language for recording in list_recordings(shards)})
    offsets = _adapt_means(executor, features, codes, ubm, eigenchannels, recipe.relevance)
    if recipe.mmi:
        offsets = _reestimate_means(executor, features, codes, ubm, offsets, recipe, recipe.mmi)
    total_variability = None
    if subspace := recipe.total_variability:
        shape, load_stats = (subspace.rank, len(ubm.means), ubm.means.shape[1]), _WindowStatsLoader(ubm)
        total_variability = train_subspace(
            executor,
            "Total variability",
            features,
            load_stats,
            shape,
            subspace.iterations,
            seed,
            subspace.shard_fraction,
        )
    encoded_codes = np.frombuffer("\n".join(codes).encode(), np.uint8)
    return GmmLanguageExtractor(
        recipe, front_end, ubm, encoded_codes, QuantizedArray.from_values(offsets), eigenchannels, total_variability
    )


def _adapt_means(
    executor: Workspace,
    shards: Sequence[FeatureShard],
    codes: list[str],
    ubm: DiagGmm,
    eigenchannels: FactorAnalysisSubspace | None,
    relevance_factor: float,
) -> Floats:
    """Return the MAP-adapted mean offsets [L, G, D]. With `eigenchannels`, a second pass removes channel offsets."""

    def run_map_pass(eigenchannels: FactorAnalysisSubspace | None, offsets: Floats | None) -> Floats:
        arguments = (shards, codes, ubm, eigenchannels, offsets)
        stats = executor.run_cached(
            "language_stats", arguments, lambda: executor.map_reduce("MAP", _accumulate_language_stats, *arguments)
        )
        return compute_map_offsets(stats[..., 0], stats[..., 1:], relevance_factor)

    initial_offsets = run_map_pass(None, None)
    return run_map_pass(eigenchannels, initial_offsets) if eigenchannels else initial_offsets


def _accumulate_language_stats(
    shard: FeatureShard,
    codes: list[str],
    ubm: DiagGmm,
    eigenchannels: FactorAnalysisSubspace | None,
    offsets: Floats | None,
) -> Floats:
    """Return each language's zeroth-order and first-order statistics, concatenated: [L, G, 1 + D]."""
    windows = shard.load()
    labels = np.array([codes.index(window.language) for window in windows])
    zeroth_order, first_order = compute_window_stats(windows, ubm)
    if eigenchannels and offsets is not None:
        centered = first_order - zeroth_order[..., None] * offsets[labels]
        first_order -= zeroth_order[..., None] * eigenchannels.compute_offsets(
            eigenchannels.estimate_factors(zeroth_order, centered)
        )
    membership = np.eye(len(codes), dtype=np.float32)[:, labels]
    return np.concatenate([(membership @ zeroth_order)[..., None], np.tensordot(membership, first_order, 1)], axis=2)


def _reestimate_means(
    executor: Workspace,
    shards: Sequence[FeatureShard],
    codes: list[str],
    ubm: DiagGmm,
    offsets: Floats,
    recipe: LanguageGmmRecipe,
    mmi_recipe: MmiRecipe,
) -> Floats:
    """Update the mean `offsets` [L, G, D] by MMI, weighting all languages as if they had equal amounts of speech."""
    frame_counts: Counter[str] = Counter()
    for window in chain.from_iterable(list_window_metadata(executor, shards)):
        frame_counts[window.language] += window.frame_count
    weights = np.array([frame_counts.total() / len(codes) / frame_counts[code] for code in codes])
    segment_length = round(1000 * mmi_recipe.segment_seconds / recipe.gmm.front_end.mfcc.hop_ms)
    effective_frame_count, smoothing_factor = mmi_recipe.effective_frame_count, mmi_recipe.smoothing_factor

    def run_iteration(offsets: Floats, label: str) -> Floats:
        arguments = (shards, codes, weights, ubm, offsets, recipe.top_n, segment_length, effective_frame_count)
        return executor.run_cached(
            "mmi",
            (arguments, smoothing_factor),
            lambda: mmi.m_step(
                executor.map_reduce(label, _accumulate_mmi_stats, *arguments), offsets, smoothing_factor
            ),
        )

    for iteration in range(1, mmi_recipe.iterations + 1):
        offsets = run_iteration(offsets, f"MMI, iteration {iteration} of {mmi_recipe.iterations}")
    return offsets


def _accumulate_mmi_stats(
    shard: FeatureShard,
    codes: list[str],
    language_weights: Floats,
    ubm: DiagGmm,
    offsets: Floats,
    top_n: int,
    segment_length: int,
    effective_frame_count: float,
) -> mmi.MmiStats:
    """Run the MMI E-step on `shard`, split into segments of about `segment_length` frames."""
    segments = [
        (frames, codes.index(window.language))
        for window in shard.load()
        for frames in np.array_split(window.frames, max(1, round(len(window.float16_frames) / segment_length)))
    ]

    def run_e_step(batch: Sequence[tuple[Floats, int]]) -> mmi.MmiStats:
        lengths, labels = np.array([(len(frames), label) for frames, label in batch]).T
        alignment = Alignment.from_frames(ubm, np.concatenate([frames for frames, _ in batch]), top_n)
        return mmi.e_step(alignment, lengths, labels, language_weights[labels], offsets, effective_frame_count)

    batch_size = max(1, 4 * BLOCK_FRAMES // segment_length)
    return reduce(add, map(run_e_step, batched(segments, batch_size, strict=False)))


@dataclass(frozen=True)
class _WindowStatsLoader:
    """Computes a shard's Baum-Welch statistics. It is a dataclass so that the training cache hashes `ubm`."""

    ubm: DiagGmm

    def __call__(self, shard: FeatureShard) -> tuple[Floats, Floats]:
        return compute_window_stats(shard.load(), self.ubm)
