"""Batched scoring of speaker trials."""

from collections.abc import Iterator, Sequence

import numpy as np

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.speaker.batches import SpeakerModels, TrialTests
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.evaluation.extraction import VoiceprintArchive
from eigenvox.trainer.evaluation.trials import TrialList

MAX_MODELS_IN_MEMORY = 8192
PREPARE_BATCH_SIZE = 256
SPARSE_TILE_WIDTH = 4
MIN_DENSE_FRACTION = 0.03  # above this fraction of requested cells, one matrix product is faster than narrow tiles


def score_trials(
    system: SpeakerSystem, trials: TrialList, enrollments: VoiceprintArchive, tests: Sequence[VoiceprintArchive]
) -> Floats:
    """Return LLRs [durations, trials]. `tests` has one archive per duration. NaN marks too little speech."""
    llrs = np.full((len(tests), len(trials)), np.nan, np.float32)
    has_speech = enrollments.has_speech
    groups = [[row for row in rows if has_speech[row]] for rows in trials.enrollments]
    has_model = np.array([bool(rows) for rows in groups])[trials.model]
    for block in _batch_by_key(trials.model, np.flatnonzero(has_model), MAX_MODELS_IN_MEMORY):
        model_indices = np.unique(trials.model[block])
        models = SpeakerModels.concatenate(
            [
                system.enroll([[enrollments[row] for row in groups[model]] for model in batch])
                for batch in np.split(model_indices, range(PREPARE_BATCH_SIZE, len(model_indices), PREPARE_BATCH_SIZE))
            ]
        )
        for archive, scores in zip(tests, llrs, strict=True):
            for test_batch in _batch_by_key(
                trials.test, block[archive.has_speech[trials.test[block]]], PREPARE_BATCH_SIZE
            ):
                rows, columns = np.unique(trials.test[test_batch], return_inverse=True)
                test_vectors = system.prepare_tests([archive[row] for row in rows.tolist()])
                scores[test_batch] = _score_cells(
                    system, models, test_vectors, model_indices.searchsorted(trials.model[test_batch]), columns
                )
    return llrs


def _score_cells(
    system: SpeakerSystem, models: SpeakerModels, test_vectors: TrialTests, rows: Integers, columns: Integers
) -> Floats:
    """Return the cells [rows, columns] of the LLR matrix, computing only the tiles that contain them."""
    width = columns.max() + 1
    is_dense = len(rows) >= MIN_DENSE_FRACTION * len(np.unique(rows)) * width
    llrs = np.empty(len(rows), np.float32)
    for tile in _batch_by_key(columns, np.arange(len(rows)), width if is_dense else SPARSE_TILE_WIDTH):
        tile_rows, row = np.unique(rows[tile], return_inverse=True)
        tile_columns, column = np.unique(columns[tile], return_inverse=True)
        llrs[tile] = system.compute_llr(models[tile_rows], test_vectors[tile_columns])[row, column]
    return llrs


def _batch_by_key(keys: Integers, indices: Integers, key_count: int) -> Iterator[Integers]:
    """Sort `indices` by their key, and split them into batches of `key_count` distinct keys."""
    ordered = indices[np.argsort(keys[indices], kind="stable")]
    starts = np.unique(keys[ordered], return_index=True)[1]
    return filter(len, np.split(ordered, starts[key_count::key_count]))
