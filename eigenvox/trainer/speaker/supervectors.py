"""Eigenchannels and total variability by eigenanalysis of the longest examples' supervectors."""

from collections.abc import Sequence

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.extractors.gmm_statistics import FIRST_ORDER
from eigenvox.engine.gmm.diag_gmm import compute_map_offsets
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace
from eigenvox.engine.speaker.extractor import stack_gmm_stats
from eigenvox.trainer.gmm.eigenanalysis import center_by_class, compute_principal_directions
from eigenvox.trainer.gmm.recipe import SubspaceRecipe
from eigenvox.trainer.speaker.examples import Example, Examples, load_voiceprints, select_multi_recording_speakers
from eigenvox.trainer.workspace import Workspace


def train_subspace_by_eigenanalysis(
    workspace: Workspace, label: str, shards: Sequence[Examples], options: SubspaceRecipe, within_speaker: bool
) -> FactorAnalysisSubspace:
    """Return eigenchannels if `within_speaker`, or else total variability, from the scatter about the UBM."""

    def run_eigenanalysis() -> FactorAnalysisSubspace:
        durations = [entry.load() for entry in workspace.map(label, list_durations, shards, within_speaker)]
        seconds = np.concatenate(durations)
        is_selected = np.zeros(len(seconds), bool)
        is_selected[np.argsort(-seconds, kind="stable")[: options.recordings]] = True
        shape = load_voiceprints(shards[0].load()[:1])[0].stats.sums[FIRST_ORDER].shape
        supervectors, row_count = np.empty((is_selected.sum(), *shape), np.float32), 0
        for shard, shard_mask in zip(
            shards, np.split(is_selected, np.cumsum(list(map(len, durations)))[:-1]), strict=True
        ):
            if shard_mask.any():
                examples = [
                    example
                    for example, is_kept in zip(_select_examples(shard, within_speaker), shard_mask, strict=True)
                    if is_kept
                ]
                block = supervectors[row_count : (row_count := row_count + len(examples))]
                block[:] = compute_map_offsets(*stack_gmm_stats(load_voiceprints(examples)), options.relevance)
                if within_speaker:
                    center_by_class(block, [example.speaker_label for example in examples])
        return FactorAnalysisSubspace.from_basis(compute_principal_directions(supervectors, options.rank))

    inputs = (shards, within_speaker, options.rank, options.recordings, options.relevance)
    subspace = workspace.run_cached("eigenanalysis", inputs, run_eigenanalysis)
    return FactorAnalysisSubspace(
        subspace.quantized_basis, options.relevance if options.factors == "projection" else None
    )


def list_durations(shard: Examples, within_speaker: bool) -> Floats:
    return np.array([example.seconds for example in _select_examples(shard, within_speaker)])


def _select_examples(shard: Examples, within_speaker: bool) -> list[Example]:
    examples = shard.load()
    return [examples[row] for row in select_multi_recording_speakers(examples)[0]] if within_speaker else examples
