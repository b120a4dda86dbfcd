"""Trains the GMM and embedding scorers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.backend.projection import Projection
from eigenvox.engine.errors import DataError
from eigenvox.engine.extractors.gmm_statistics import FIRST_ORDER
from eigenvox.engine.gmm.diag_gmm import DiagGmm, compute_map_offsets
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace
from eigenvox.engine.speaker.extractor import stack_gmm_stats
from eigenvox.engine.speaker.gmm_ubm import GmmUbmScorer
from eigenvox.engine.speaker.scorers import EmbeddingScorer, LinearGmmScorer, compute_embeddings
from eigenvox.trainer.data.shards import Shard, filter_shards
from eigenvox.trainer.gmm.em import StatsLoader, train_subspace
from eigenvox.trainer.gmm.recipe import SubspaceRecipe
from eigenvox.trainer.speaker.examples import Examples, load_voiceprints, select_multi_recording_speakers
from eigenvox.trainer.speaker.recipe import EmbeddingRecipe, GmmUbmRecipe, LinearGmmRecipe
from eigenvox.trainer.speaker.scatter import Scatter, train_plda, train_projection
from eigenvox.trainer.speaker.supervectors import train_subspace_by_eigenanalysis
from eigenvox.trainer.workspace import CacheEntry, Workspace

type LabeledVectors = tuple[Floats, Integers]

MIN_LONG_FRACTION = 0.25  # `min_seconds` is lowered until this fraction of the recordings reaches it
SPEAKER_RELEVANCE = 1.0  # low, so the speaker offset is barely shrunk and the residual is the channel's


@dataclass(frozen=True)
class TrainingData:
    workspace: Workspace
    shards: Sequence[Examples]
    seed: int
    ubm: DiagGmm | None = None  # the UBM that computed the examples' statistics


def train_linear_gmm_scorer(data: TrainingData, options: LinearGmmRecipe | GmmUbmRecipe) -> LinearGmmScorer:
    if not options.eigenchannels:
        return LinearGmmScorer(options)
    return LinearGmmScorer(
        options, _train_subspace(data, "Eigenchannels", load_within_speaker_stats, options.eigenchannels)
    )


def train_gmm_ubm_scorer(data: TrainingData, options: GmmUbmRecipe) -> GmmUbmScorer:
    assert data.ubm is not None
    return GmmUbmScorer(options, train_linear_gmm_scorer(data, options).eigenchannels, ubm=data.ubm)


def train_embedding_scorer(data: TrainingData, options: EmbeddingRecipe) -> EmbeddingScorer:
    workspace, min_seconds, subspace = data.workspace, options.min_seconds, None
    if options.total_variability:
        subspace = _train_subspace(data, "Total variability", load_gmm_stats, options.total_variability)
    if not options.centering:
        return EmbeddingScorer(options, subspace, None, None)
    vectors = workspace.map("Vectors", compute_labeled_vectors, data.shards, options.source, subspace, min_seconds)
    scatter = workspace.map_reduce("", compute_scatter, vectors, None)
    if scatter.example_count == scatter.class_count:
        raise DataError(f"No speaker has two examples with {min_seconds:g} s of speech. Lower `shortest_seconds`.")
    projection = train_projection(scatter, options.lda, options.wccn)
    plda = (
        train_plda(workspace.map_reduce("", compute_scatter, vectors, projection))
        if options.scoring == "plda"
        else None
    )
    return EmbeddingScorer(options, subspace, projection, plda)


def select_embedding_shards(
    options: EmbeddingRecipe, shards: Sequence[Shard]
) -> tuple[EmbeddingRecipe, Sequence[Shard]]:
    """Return `options` with a `min_seconds` that enough recordings reach, and the recordings to extract."""
    shards = shards[:: round(1 / options.shard_fraction)]
    durations = {
        recording: seconds
        for shard in shards
        for recording, seconds in zip(shard.recordings, shard.seconds, strict=True)
    }
    min_seconds = min(options.min_seconds, float(np.quantile(list(durations.values()), 1 - MIN_LONG_FRACTION)))
    if options.source != "ivector":  # total variability is trained on short recordings too
        shards = filter_shards(shards, lambda recording: durations[recording] >= min_seconds)
    return options.model_copy(update={"min_seconds": min_seconds}), shards


def load_gmm_stats(shard: Examples) -> tuple[Floats, Floats]:
    return stack_gmm_stats(load_voiceprints(shard.load()))


def load_within_speaker_stats(shard: Examples) -> tuple[Floats, Floats]:
    """Return statistics centered on each speaker's MAP means, which leaves the within-speaker variability."""
    examples = shard.load()
    voiceprints, (rows, labels) = load_voiceprints(examples), select_multi_recording_speakers(examples)
    zeroth_order, first_order = (stats[rows] for stats in stack_gmm_stats(voiceprints))
    for label in np.unique(labels):
        is_speaker = labels == label
        offset = compute_map_offsets(
            zeroth_order[is_speaker].sum(axis=0), first_order[is_speaker].sum(axis=0), SPEAKER_RELEVANCE
        )
        first_order[is_speaker] -= zeroth_order[is_speaker, :, None] * offset
    return zeroth_order, first_order


def compute_labeled_vectors(
    shard: Examples, source: str, total_variability: FactorAnalysisSubspace | None, min_seconds: float
) -> LabeledVectors:
    examples = shard.load()
    rows, labels = select_multi_recording_speakers(examples)
    is_long = np.array([examples[row].seconds >= min_seconds for row in rows], bool)
    return compute_embeddings(load_voiceprints(examples), source, total_variability)[rows[is_long]], labels[is_long]


def compute_scatter(shard: CacheEntry[LabeledVectors], projection: Projection | None) -> Scatter:
    vectors, labels = shard.load()
    return Scatter.from_vectors(projection(vectors) if projection else vectors, labels)


def _train_subspace(
    data: TrainingData, label: str, load_stats: StatsLoader, options: SubspaceRecipe
) -> FactorAnalysisSubspace:
    workspace, shards, seed = data.workspace, data.shards, data.seed
    if options.method == "eigenanalysis":
        return train_subspace_by_eigenanalysis(
            workspace, label, shards, options, load_stats is load_within_speaker_stats
        )
    gaussians, dimensions = load_voiceprints(shards[0].load()[:1])[0].stats.sums[FIRST_ORDER].shape
    shape = (options.rank, gaussians, dimensions)
    return train_subspace(workspace, label, shards, load_stats, shape, options.iterations, seed, options.shard_fraction)
