"""The scorer class of each `kind` in a recipe. The trainer's registry is `eigenvox.trainer.speaker.registry`."""

from eigenvox.engine.speaker.condition_dependent import ConditionDependentScorer
from eigenvox.engine.speaker.gmm_ubm import GmmUbmScorer
from eigenvox.engine.speaker.scorers import EmbeddingScorer, LinearGmmScorer, Scorer

SCORER_TYPES: dict[str, type[Scorer]] = {
    "supervector": LinearGmmScorer,
    "exact": GmmUbmScorer,
    "vector": EmbeddingScorer,
    "spaces": ConditionDependentScorer,
}
