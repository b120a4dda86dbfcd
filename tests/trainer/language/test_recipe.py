"""The split of a language recipe into the engine's inference config and the trainer's complete recipe."""

import json

import pytest
from pydantic import ValidationError

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import BundleError, RecipeError
from eigenvox.engine.language.config import LanguageConfig
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.trainer.gmm.recipe import UbmRecipe
from eigenvox.trainer.language.recipe import BackendRecipe, GaussianBackendRecipe, LanguageGmmRecipe, LanguageRecipe
from eigenvox.trainer.train import RECIPE_DIRECTORY, read_recipe
from tests.support.recipes import override_recipe, override_settings


def load_bundle_with_overrides(overrides):
    bundle = Bundle.load("language-gmm")
    header = bundle.header.model_copy(update={"recipe": override_settings(bundle.header.recipe, overrides)})
    return Bundle(header, bundle.arrays)


@pytest.mark.parametrize(
    "section", [LanguageRecipe, LanguageGmmRecipe, UbmRecipe, BackendRecipe, GaussianBackendRecipe]
)
def test_recipe_has_one_field_for_each_key_that_inference_accepts(section):
    field_keys = [field.serialization_alias or name for name, field in section.model_fields.items()]
    assert sorted(field_keys) == sorted(section.recipe_keys)


@pytest.mark.parametrize("name", ["language-gmm", "language-whisper-base", "language-whisper-small"])
def test_stored_recipe_round_trips_with_same_keys_and_order(name):
    bundle = Bundle.load(name)
    settings, stored_settings = LanguageRecipe.from_bundle(bundle).model_dump(mode="json"), bundle.header.recipe
    assert list(settings) == list(stored_settings)
    assert list(settings["extractor"]) == list(stored_settings["extractor"])
    assert json.dumps(settings["backend"]) == json.dumps(stored_settings["backend"])


def test_inference_config_holds_no_training_key():
    settings = LanguageConfig.from_bundle(Bundle.load("language-gmm")).model_dump()
    assert list(settings) == ["task", "extractor", "backend"]
    assert list(settings["extractor"]) == ["kind", "listening", "gmm", "top"]
    assert list(settings["backend"]["views"][0]) == ["vector", "rows", "unit_length"]


@pytest.mark.parametrize("path", ["sampling.new_key", "augmentation.new_key", "extractor.eigenchannels.new_key"])
def test_unknown_key_in_training_section_is_rejected_only_by_trainer(path):
    bundle = load_bundle_with_overrides({path: 1})
    assert "en" in LanguageSystem.load(bundle).languages
    with pytest.raises(BundleError, match="new_key"):
        LanguageRecipe.from_bundle(bundle)


@pytest.mark.parametrize(
    "path",
    [
        "new_key",
        "extractor.new_key",
        "extractor.top_n",  # a field's Python name is not a recipe key
        "extractor.listening.new_key",
        "extractor.gmm.new_key",
        "extractor.gmm.front_end.new_key",
        "backend.new_key",
        "backend.views.0.new_key",
    ],
)
def test_unknown_key_in_inference_section_is_rejected(path):
    with pytest.raises(BundleError, match=rf"{path.split('.')[-1]}\. Upgrade"):
        LanguageSystem.load(load_bundle_with_overrides({path: 1}))


@pytest.mark.parametrize(
    ("original", "replacement", "key"),
    [
        ("fewest_speakers = 20", "min_speakers = 20", "sampling.min_speakers"),
        ("shrinkage = 0.3", "shrinkage = 3", "backend.views.0.shrinkage"),
        ("relevance = 24", "relevence = 24", "relevence"),
    ],
)
def test_invalid_training_key_in_recipe_file_is_rejected(tmp_path, original, replacement, key):
    path = tmp_path / "recipe.toml"
    path.write_text((RECIPE_DIRECTORY / "language-gmm.toml").read_text().replace(original, replacement))
    with pytest.raises(RecipeError, match=key):
        read_recipe(path)


def test_mmi_with_model_domain_eigenchannels_is_rejected():
    with pytest.raises(ValidationError, match="feature domain"):
        override_recipe(read_recipe("language-gmm"), {"extractor.mmi": {}})
