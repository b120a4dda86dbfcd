"""Random speech segments of typical call lengths, with the extractor's output vectors and their labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from eigenvox.engine.arrays import Arrays, Floats, Integers, Mask
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.extractors.voiceprint import AccumulatedStats
from eigenvox.engine.language.config import GaussianBackendConfig, LanguageExtractorConfig
from eigenvox.engine.language.extractor import SCORES_KEY, LanguageExtractor, compute_mean_vectors
from eigenvox.engine.language.gaussian import select_embedding
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import Shard, Utterance
from eigenvox.trainer.language.labels import Labels, get_speaker_label
from eigenvox.trainer.workspace import Workspace

MAX_LENGTH_RATIO = 0.7  # a segment length is skipped unless it is below this fraction of the previous segment's


class Segment(NamedTuple):
    recording: Recording
    vectors: Arrays  # the extractor's outputs
    seconds: float


@dataclass(frozen=True, eq=False)
class SegmentTable:
    """One row for each of N segments."""

    scores: Floats  # [N, languages that the extractor scores]
    embeddings: Floats  # [N, inputs]: the unprojected inputs of all Gaussian back ends, concatenated
    seconds: Floats
    languages: Labels
    speakers: Labels
    is_calibration: Mask  # false for training data

    def __getitem__(self, rows: Mask | Integers) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))


@dataclass(frozen=True)
class ExtractorSpec:
    """A picklable description of an extractor. Workers load it, and the training cache hashes it."""

    config: LanguageExtractorConfig
    arrays: Arrays

    def load_extractor(self) -> LanguageExtractor:
        return self.config.load_extractor(self.arrays)


def extract_segments(
    executor: Workspace, shards: Sequence[Shard], spec: ExtractorSpec, segment_seconds: Sequence[float], seed: int
) -> Iterator[Segment]:
    """Crop each utterance in `shards` to each length in `segment_seconds`, and run the extractor `spec` on the crops.

    Each augmented copy of a shard is cached separately, so adding copies does not recompute the existing ones.
    """
    single_copy_shards = [
        Shard(shard.recordings, shard.rows, shard.seconds, (copy,), shard.preprocessing)
        for shard in shards
        for copy in shard.copies
    ]
    arguments = (spec, tuple(segment_seconds), seed)
    for entry in executor.map("Extracting segments", extract_shard_segments, single_copy_shards, *arguments):
        yield from entry.load()


def extract_shard_segments(
    shard: Shard, spec: ExtractorSpec, segment_seconds: tuple[float, ...], seed: int
) -> list[Segment]:
    """Do the work of `extract_segments` for one augmented copy of a `shard`."""
    extractor, rng = spec.load_extractor(), shard.create_rng(seed + shard.copies[0].copy)
    return [
        Segment(
            crop.recording,
            _compute_compact_vectors(extractor.extract_from_speech(crop.speech)),
            crop.quality.speech_seconds,
        )
        for utterance in shard.iter_utterances()
        for crop in _crop_utterance(utterance, segment_seconds, rng)
    ]


def build_segment_table(
    segments: Iterable[Segment], configs: Sequence[GaussianBackendConfig], is_calibration: bool
) -> tuple[SegmentTable, list[int]]:
    """Return the table of `segments`, and the input dimension of each Gaussian back end in `configs`."""
    rows = []
    for recording, vectors, seconds in segments:
        embeddings = [_select_embedding_checked(vectors, config) for config in configs]
        speaker = get_speaker_label(recording)
        rows.append((vectors[SCORES_KEY], np.concatenate(embeddings), seconds, recording.language, speaker))
    *numeric_columns, languages, speakers = zip(*rows, strict=True)
    scores, all_embeddings, durations = (np.array(column, np.float32) for column in numeric_columns)
    table = SegmentTable(
        scores, all_embeddings, durations, np.array(languages), np.array(speakers), np.full(len(rows), is_calibration)
    )
    return table, [len(embedding) for embedding in embeddings]


def _crop_utterance(
    utterance: Utterance, segment_seconds: Sequence[float], rng: np.random.Generator
) -> Iterator[Utterance]:
    previous_seconds = np.inf
    for seconds in sorted(segment_seconds, reverse=True):
        if seconds < MAX_LENGTH_RATIO * previous_seconds:
            crop = utterance.crop(seconds, rng)
            previous_seconds = crop.quality.speech_seconds
            yield crop


def _compute_compact_vectors(stats: AccumulatedStats) -> Arrays:
    """Return the mean output vectors, with the large per-layer outputs in float16."""
    vectors = compute_mean_vectors(stats)
    return {name: vector.astype(np.float16) if vector.ndim > 1 else vector for name, vector in vectors.items()}


def _select_embedding_checked(vectors: Arrays, config: GaussianBackendConfig) -> Floats:
    try:
        return select_embedding(vectors, config)
    except (KeyError, IndexError) as error:
        shapes = ", ".join(f"{name} {list(vector.shape)}" for name, vector in vectors.items())
        raise RecipeError(
            f"backend.views selects vector {config.vector} with rows {list(config.layers)}, "
            f"but the extractor's outputs are {shapes}."
        ) from error
