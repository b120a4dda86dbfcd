"""How each `kind` of scorer is trained and adapted. The engine's registry is `eigenvox.engine.speaker.registry`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from eigenvox.engine.speaker.extractor import SpeakerExtractor
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.scorers import Scorer
from eigenvox.trainer.data.shards import Shard
from eigenvox.trainer.speaker import condition_dependent, scorers
from eigenvox.trainer.speaker.adapters import Adapter, CohortAdapter, EmbeddingAdapter
from eigenvox.trainer.speaker.cohort import train_cohort
from eigenvox.trainer.speaker.examples import extract_examples
from eigenvox.trainer.speaker.recipe import ScorerRecipe, SpeakerRecipe
from eigenvox.trainer.workspace import Workspace


@dataclass(frozen=True)
class ScorerKind:
    """Each function takes the options of this kind of scorer."""

    train: Callable[[scorers.TrainingData, Any], Scorer]
    adapter: Adapter | None = None
    # Returns the options to train with and the shards to extract examples from.
    select_shards: Callable[[Any, Sequence[Shard]], tuple[ScorerRecipe, Sequence[Shard]]] | None = None


SCORER_KINDS = {
    "supervector": ScorerKind(scorers.train_linear_gmm_scorer, CohortAdapter()),
    "exact": ScorerKind(scorers.train_gmm_ubm_scorer),
    "vector": ScorerKind(scorers.train_embedding_scorer, EmbeddingAdapter(), scorers.select_embedding_shards),
    "spaces": ScorerKind(condition_dependent.train_condition_dependent_scorer),
}


def train_scorer(
    workspace: Workspace,
    shards: Sequence[Shard],
    extractor: SpeakerExtractor,
    options: ScorerRecipe,
    recipe: SpeakerRecipe,
) -> NormalizedScorer:
    """Train the scorer of `options` and its cohort on `shards`.

    Examples are extracted by the scorer's own component alone, so a change to one component leaves the others cached.
    """
    kind = SCORER_KINDS[options.kind]
    if not options.needs_training:
        shards = []
    elif kind.select_shards:
        options, shards = kind.select_shards(options, shards)
    extractor = extractor.select_components([options.component_name])
    examples = workspace.map("Voiceprints", extract_examples, shards, extractor, recipe.examples, recipe.seed)
    data = scorers.TrainingData(workspace, examples, recipe.seed, extractor.ubm)
    scorer = kind.train(data, options)
    return NormalizedScorer(scorer, train_cohort(workspace, examples, scorer, options.normalization, recipe.seed))
