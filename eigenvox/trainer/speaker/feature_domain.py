"""Trains the UBM and the eigenchannels that compensate a speaker system's frames (Hubeika 2008, 5.3)."""

from collections.abc import Sequence
from dataclasses import replace

from eigenvox.engine.extractors.gmm_statistics import GmmStatistics
from eigenvox.engine.features.front_end import FrontEnd
from eigenvox.engine.gmm.feature_domain import FeatureCompensation
from eigenvox.engine.speaker.extractor import SpeakerExtractor
from eigenvox.trainer.data.shards import Shard
from eigenvox.trainer.gmm.ubm import train_ubm
from eigenvox.trainer.speaker.examples import extract_examples
from eigenvox.trainer.speaker.recipe import LinearGmmRecipe, SpeakerRecipe
from eigenvox.trainer.speaker.scorers import TrainingData, train_linear_gmm_scorer
from eigenvox.trainer.workspace import Workspace


def add_feature_compensation(
    workspace: Workspace, shards: Sequence[Shard], front_end: FrontEnd, recipe: SpeakerRecipe
) -> FrontEnd:
    """Return `front_end` with the compensation that the recipe's `extractor.feature_domain` describes."""
    options, gmm, seed = recipe.extractor.feature_domain, recipe.extractor.gmm, recipe.seed
    assert options and gmm
    gmm = gmm.model_copy(update={"gaussians": options.gaussians or gmm.gaussians})
    ubm = train_ubm(workspace, shards, gmm, seed, front_end)
    extractor = SpeakerExtractor(recipe.extractor.preprocessing, {"gmm": GmmStatistics(gmm, ubm, front_end)})
    examples = workspace.map("Voiceprints", extract_examples, shards, extractor, recipe.examples, seed)
    scorer_options = LinearGmmRecipe(kind="supervector", eigenchannels=options.eigenchannels)
    eigenchannels = train_linear_gmm_scorer(TrainingData(workspace, examples, seed), scorer_options).eigenchannels
    assert eigenchannels
    return replace(front_end, compensation=FeatureCompensation(ubm, eigenchannels, options.top_n))
