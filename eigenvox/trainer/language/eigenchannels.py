"""Eigenchannels from within-class scatter. A class is a language, or one corpus of it (Hubeika 2008, section 7.1.5)."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import DataError
from eigenvox.engine.gmm.diag_gmm import DiagGmm, compute_map_offsets
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace
from eigenvox.trainer.gmm.eigenanalysis import center_by_class, compute_principal_directions
from eigenvox.trainer.gmm.em import train_subspace
from eigenvox.trainer.language.features import FeatureShard, compute_window_stats, list_window_metadata
from eigenvox.trainer.language.recipe import EigenchannelRecipe
from eigenvox.trainer.workspace import CacheEntry, Workspace

type ClassWindows = tuple[tuple[FeatureShard, tuple[int, ...]], ...]  # each shard, with its window indices in a class
type ClassStats = CacheEntry[tuple[Floats, Floats]]  # zeroth-order and first-order statistics of each window in a class

CLASS_RELEVANCE_FACTOR = 16


def train_eigenchannels(
    executor: Workspace, shards: Sequence[FeatureShard], ubm: DiagGmm, recipe: EigenchannelRecipe, seed: int
) -> FactorAnalysisSubspace:
    """Train the channel subspace of `ubm` on `shards`, by EM or by eigenanalysis as `recipe` selects."""
    subspace = recipe.subspace
    class_windows = _select_class_windows(executor, shards, recipe)
    class_stats = executor.map("Eigenchannels", _compute_class_stats, class_windows, ubm)
    if subspace.method == "em":
        shape = (subspace.rank, len(ubm.means), ubm.means.shape[1])
        return train_subspace(
            executor,
            "Eigenchannels",
            class_stats,
            _center_class_stats,
            shape,
            subspace.iterations,
            seed,
            subspace.shard_fraction,
        )

    def run_eigenanalysis() -> FactorAnalysisSubspace:
        blocks = [compute_map_offsets(*_load_class_stats(entry), subspace.relevance) for entry in class_stats]
        labels = [label for label, block in enumerate(blocks) for _ in block]
        supervectors = np.concatenate(blocks)
        center_by_class(supervectors, labels)
        return FactorAnalysisSubspace.from_basis(compute_principal_directions(supervectors, subspace.rank))

    return executor.run_cached(
        "language_eigenchannels", (class_stats, subspace.rank, subspace.relevance), run_eigenanalysis
    )


def _compute_class_stats(class_windows: ClassWindows, ubm: DiagGmm) -> tuple[Floats, Floats]:
    loaded_shards = ((shard.load(), indices) for shard, indices in class_windows)
    windows = [shard[index] for shard, indices in loaded_shards for index in indices]
    zeroth_order, first_order = compute_window_stats(windows, ubm)
    return zeroth_order, first_order.astype(np.float16)


def _center_class_stats(entry: ClassStats) -> tuple[Floats, Floats]:
    """Return the statistics of a class, centered on its MAP-adapted means."""
    zeroth_order, first_order = _load_class_stats(entry)
    class_offsets = compute_map_offsets(zeroth_order.sum(axis=0), first_order.sum(axis=0), CLASS_RELEVANCE_FACTOR)
    first_order -= zeroth_order[..., None] * class_offsets
    return zeroth_order, first_order


def _load_class_stats(entry: ClassStats) -> tuple[Floats, Floats]:
    zeroth_order, first_order = entry.load()
    return zeroth_order, first_order.astype(np.float32)


def _select_class_windows(
    executor: Workspace, shards: Sequence[FeatureShard], recipe: EigenchannelRecipe
) -> list[ClassWindows]:
    """Select the longest windows of each class, which give the best channel estimates."""
    windows_by_class: dict[tuple[str, str], list[tuple[int, int, int]]] = defaultdict(list)
    for shard_index, windows in enumerate(list_window_metadata(executor, shards)):
        for window_index, window in enumerate(windows):
            class_key = (window.language, window.corpus if recipe.classes == "language-corpus" else "")
            windows_by_class[class_key].append((-window.frame_count, shard_index, window_index))
    groups = [sorted(group) for _, group in sorted(windows_by_class.items()) if len(group) >= recipe.min_recordings]
    if not groups:
        raise DataError(
            f"Eigenchannels need a class with at least {recipe.min_recordings} recordings "
            "(extractor.eigenchannels.fewest_recordings), and there is none."
        )
    class_size = recipe.recordings_per_class
    if recipe.subspace.method == "eigenanalysis":
        while class_size > 2 and sum(min(len(group), class_size) for group in groups) > recipe.subspace.recordings:
            class_size -= 1
    classes = []
    for group in groups:
        indices_by_shard = defaultdict(list)
        for _, shard_index, window_index in group[:class_size]:
            indices_by_shard[shard_index].append(window_index)
        classes.append(tuple((shards[index], tuple(indices_by_shard[index])) for index in sorted(indices_by_shard)))
    return classes
