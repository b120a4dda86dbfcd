"""The split of a speaker recipe into the engine's inference config and the trainer's complete recipe."""

import json
from typing import get_args

import pytest

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import BundleError
from eigenvox.engine.speaker.config import SpeakerConfig
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.neural.recipe import WhisperEmbeddingRecipe
from eigenvox.trainer.speaker.recipe import ExtractorRecipe, NormalizationRecipe, ScorerRecipe, SpeakerRecipe
from tests.support.recipes import override_settings


def load_bundle_with_overrides(overrides):
    bundle = Bundle.load("speaker-fast")
    header = bundle.header.model_copy(update={"recipe": override_settings(bundle.header.recipe, overrides)})
    return Bundle(header, bundle.arrays)


@pytest.mark.parametrize(
    "section",
    [SpeakerRecipe, ExtractorRecipe, WhisperEmbeddingRecipe, NormalizationRecipe, *get_args(ScorerRecipe.__value__)],
)
def test_recipe_has_one_field_for_each_key_that_inference_accepts(section):
    field_keys = [field.serialization_alias or name for name, field in section.model_fields.items()]
    assert sorted(field_keys) == sorted(section.recipe_keys)


def test_inference_config_holds_no_training_key():
    settings = SpeakerConfig.from_bundle(Bundle.load("speaker-fast")).model_dump()
    assert list(settings) == ["task", "extractor", "scorers"]
    assert list(settings["extractor"]["gmm"]) == ["front_end"]
    assert not [key for key in ("rank", "cohort", "lda") if f'"{key}"' in json.dumps(settings)]


@pytest.mark.parametrize("path", ["augmentation.new_key", "calibration.new_key", "scorers.0.eigenchannels.new_key"])
def test_unknown_key_in_training_section_is_rejected_only_by_trainer(path):
    bundle = load_bundle_with_overrides({path: 1})
    assert SpeakerSystem.load(bundle).scorers
    with pytest.raises(BundleError, match="new_key"):
        SpeakerRecipe.from_bundle(bundle)


@pytest.mark.parametrize(
    "path", ["new_key", "extractor.gmm.new_key", "scorers.0.new_key", "scorers.0.normalisation.new_key"]
)
def test_unknown_key_in_inference_section_is_rejected(path):
    with pytest.raises(BundleError, match=r"new_key\. Upgrade"):
        SpeakerSystem.load(load_bundle_with_overrides({path: 1}))
