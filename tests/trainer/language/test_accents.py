"""Accent models, added to a tiny bundle. The accent is a synthetic language with the label of another."""

from dataclasses import replace

import pytest

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.language.recipe import AccentRecipe, LanguageRecipe
from eigenvox.trainer.train import train
from eigenvox.trainer.workspace import open_workspace
from tests.support.languages import extract_voiceprints
from tests.support.tiny_whisper import TRAINED_LANGUAGES
from tests.support.voices import write_corpus

ACCENT = AccentRecipe(language="en", corpus="accented", hold_out_half=True)


@pytest.fixture
def bundle(language_bundle):
    return Bundle.load(language_bundle)


@pytest.fixture
def retrain(bundle, tmp_path):
    def train_with_changes(recordings=(), **changes):
        recipe = LanguageRecipe.from_bundle(bundle).model_copy(update=changes)
        with open_workspace(tmp_path / "cache", workers=1, quiet=True) as workspace:
            return Bundle.from_bytes(train(recipe, recordings, None, workspace, bundle).to_bytes())

    return train_with_changes


def test_accent_counts_as_its_language_and_keeps_enrollments_valid(bundle, retrain, tmp_path):
    recordings = read_manifest(write_corpus(tmp_path / "calls", 20, 1, 3, ("tlh",), "accented"), "language")
    accented = retrain([replace(row, language="en", corpus="accented") for row in recordings], accents=(ACCENT,))
    before, after = LanguageSystem.load(bundle), LanguageSystem.load(accented)
    voiceprints, column = extract_voiceprints(before, "tlh", range(8)), TRAINED_LANGUAGES.index("en")
    assert before.compute_posteriors(voiceprints, TRAINED_LANGUAGES)[:, column].mean() < 0.3
    assert after.compute_posteriors(voiceprints, TRAINED_LANGUAGES)[:, column].mean() > 0.6
    assert after.languages == before.languages
    assert accented.header.extractor_fingerprint == bundle.header.extractor_fingerprint
    assert 5 <= len(accented.header.card.seen_speakers) - len(bundle.header.card.seen_speakers) <= 15


def test_accent_without_recordings_is_skipped(bundle, retrain):
    assert retrain(accents=(ACCENT,)).arrays.keys() == bundle.arrays.keys()


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"seed": 1}, "except for accents"), ({"accents": (AccentRecipe(language="tlh", corpus=""),)}, "names tlh")],
)
def test_invalid_recipe_is_rejected(retrain, changes, message):
    with pytest.raises(RecipeError, match=message):
        retrain(**changes)
