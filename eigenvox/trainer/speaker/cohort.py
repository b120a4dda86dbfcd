"""Samples the impostors that normalize a scorer's scores."""

from collections.abc import Sequence
from heapq import nsmallest
from itertools import groupby
from operator import itemgetter

import numpy as np

from eigenvox.engine.bundle.parameters import QuantizedArray
from eigenvox.engine.speaker.scorers import Scorer
from eigenvox.trainer.speaker.examples import Examples, load_voiceprints
from eigenvox.trainer.speaker.recipe import NormalizationRecipe
from eigenvox.trainer.workspace import Workspace

FULL_WEIGHT_SECONDS = 16  # an example's sampling weight grows with its duration up to this


def train_cohort(
    workspace: Workspace, shards: Sequence[Examples], scorer: Scorer, options: NormalizationRecipe, seed: int
) -> QuantizedArray | None:
    """Return the scorer's vectors for one example each of `options.cohort` speakers, preferring long examples."""
    if options.method == "none":
        return None
    candidates = workspace.map("Cohort", sample_cohort_candidates, shards, seed)
    keyed_rows = (
        (key, shard_index, row) for shard_index, cached in enumerate(candidates) for key, row in cached.load()
    )
    selected = sorted((shard_index, row) for _, shard_index, row in nsmallest(options.cohort, keyed_rows))
    vectors = []
    for shard_index, entries in groupby(selected, itemgetter(0)):
        examples = shards[shard_index].load()
        vectors.append(scorer.transform(load_voiceprints([examples[row] for _, row in entries])))
    return QuantizedArray.from_values(np.concatenate(vectors))


def sample_cohort_candidates(shard: Examples, seed: int) -> list[tuple[float, int]]:
    """Return a random key and a row for one example of each speaker. The lowest keys overall are a weighted sample."""
    examples = shard.load()
    rng = np.random.default_rng([seed, len(examples), *(len(example.recording.name) for example in examples[:9])])
    weights = np.array([min(example.seconds, FULL_WEIGHT_SECONDS) ** 2 for example in examples])
    keys = rng.exponential(size=len(examples)) / weights
    row_by_speaker: dict[object, int] = {}
    for row in np.argsort(keys):
        if examples[row].speed == 1:
            row_by_speaker.setdefault(examples[row].recording.speaker or examples[row].recording, int(row))
    return [(rng.exponential() / weights[row], row) for row in row_by_speaker.values()]
