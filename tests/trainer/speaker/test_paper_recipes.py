"""The papers' recipes, reduced to fit a synthetic corpus, and each of their speaker stages against its definition."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from eigenvox.engine.backend.metrics import compute_eer
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import DataError
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.gmm.subspace import FactorAnalysisSubspace
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.gmm.eigenanalysis import compute_principal_directions
from eigenvox.trainer.speaker.condition_dependent import fit_gender_classifier
from eigenvox.trainer.train import read_recipe, train
from eigenvox.trainer.workspace import open_workspace
from tests.support.recipes import override_recipe
from tests.support.server import Server
from tests.support.voices import SAMPLE_RATE, encode_wav, synthesize_speech, synthesize_wav, write_corpus

TINY = {"extractor.gmm.gaussians": 16, "extractor.gmm.iterations": 2, "augmentation.lines": 0, "calibration.lines": 0}
THESIS = TINY | {"extractor.gmm.front_end.hlda.gaussians": 8, "extractor.gmm.front_end.hlda.iterations": 2}
RECIPES = {
    "model domain": ("hubeika-2008", THESIS | {"scorers.0.eigenchannels.rank": 3}),
    "feature domain": (
        "hubeika-2008",
        THESIS
        | {
            "scorers.0.eigenchannels": None,
            "scorers.0.normalisation": {"method": "t", "cohort": 12},
            "extractor.feature_domain": {"gaussians": 4, "eigenchannels": {"rank": 3, "method": "eigenanalysis"}},
        },
    ),
    "spaces": ("atvs-2010", TINY | {"scorers.0.each.total_variability.rank": 12, "scorers.0.each.lda": 6}),
}


@pytest.fixture(scope="module")
def train_system(tmp_path_factory):
    directory, systems = tmp_path_factory.mktemp("papers"), {}
    recordings = read_manifest(write_corpus(directory, speaker_count=30, seconds=5), "speaker")

    def system(name, **changes):
        recipe_name, overrides = RECIPES[name]
        if changes or name not in systems:
            with open_workspace(directory / "cache", workers=1, quiet=True) as workspace:
                bundle = train(
                    override_recipe(read_recipe(recipe_name), overrides | changes), recordings, None, workspace
                )
            systems[name] = SpeakerSystem.load(Bundle.from_bytes(bundle.to_bytes()))
        return systems[name]

    return system


def extract_voiceprints(system, utterance_index, count=10):
    return [
        system.extractor.extract([synthesize_speech(f"new{index}", 8, utterance_index)], SAMPLE_RATE)
        for index in range(count)
    ]


@pytest.mark.parametrize("name", RECIPES)
def test_recipe_separates_unseen_speakers_from_stored_voiceprints(train_system, name):
    system = train_system(name)
    models = system.enroll(
        [[Voiceprint.from_bytes(voiceprint.to_bytes())] for voiceprint in extract_voiceprints(system, 0)]
    )
    test_vectors = system.prepare_tests(extract_voiceprints(system, 1))
    llrs, same = system.compute_llr(models, test_vectors), np.eye(10, dtype=bool)
    assert compute_eer(llrs[same], llrs[~same]) < 0.12
    np.testing.assert_allclose(system.compute_llr(models[[3]], test_vectors[[5]]), llrs[3, 5], atol=0.01)
    approximate_scores = system.compute_index_vectors(models) @ system.compute_index_queries(test_vectors).T
    assert np.corrcoef(approximate_scores.ravel(), llrs.ravel())[0, 1] > 0.5
    assert not system.extractor.can_stream


@pytest.mark.parametrize("name", ["hubeika-2008", "atvs-2010"])
def test_a_small_recipe_differs_from_the_full_one_in_size_alone(name):
    full, small = read_recipe(name), read_recipe(f"{name}-small")
    assert small.extractor.gmm.gaussians < full.extractor.gmm.gaussians
    assert small.extractor.gmm.front_end == full.extractor.gmm.front_end
    assert small.scorers[0].kind == full.scorers[0].kind


@pytest.mark.parametrize("enrolled", ["telephone", "microphone"])
@pytest.mark.parametrize("tested", ["telephone", "microphone"])
def test_a_trial_is_scored_in_the_space_of_the_model_s_gender_and_both_conditions(train_system, enrolled, tested):
    system = train_system("spaces")
    scorer = system.scorers[0].scorer
    scorer = replace(scorer, spaces=tuple(scorer.spaces[index] for index in (0, 2, 3, 1)))  # so that all four differ
    enrollments, tests = (
        [voiceprint.with_condition(condition) for voiceprint in extract_voiceprints(system, index, 6)]
        for index, condition in enumerate((enrolled, tested))
    )
    actual = scorer.score(scorer.compute_enrollment_vectors(scorer.transform(enrollments)), scorer.prepare_tests(tests))
    genders = np.where(scorer.genders.compute_scores(enrollments) > 0, "f", "m")
    assert set(genders) == {"f", "m"}
    for row, gender in enumerate(genders):
        condition = "telephone" if enrolled == tested == "telephone" else "mixed"
        space: NormalizedScorer = scorer.spaces[scorer.options.spaces.index((gender, condition))]
        model, test_vectors = (
            space.scorer.compute_enrollment_vectors(space.scorer.transform([enrollments[row]])),
            space.scorer.prepare_tests(tests),
        )
        expected = space.score(
            model, space.compute_model_stats(model), test_vectors, space.compute_test_stats(test_vectors)
        )
        np.testing.assert_allclose(actual[row], expected[0], atol=1e-3)


def test_space_with_too_few_speakers_is_reported(train_system):
    with pytest.raises(DataError, match="telephone speech needs 21 speakers"):
        train_system("spaces", **{"scorers.0.each.total_variability.rank": 20, "scorers.0.each.lda": 20})


@pytest.mark.parametrize("labeled_count", [40, 1])
def test_gender_is_inferred_where_it_is_not_given(labeled_count):
    rng = np.random.default_rng(0)
    is_female = np.arange(100) % 2 == 0
    supervectors = rng.standard_normal((100, 50)) + np.outer(is_female, 1.5 * rng.standard_normal(50))
    labels = np.where(np.arange(100) < labeled_count, np.where(is_female, "f", "m"), "")
    classifier = fit_gender_classifier(supervectors, labels.tolist())
    np.testing.assert_array_equal(supervectors @ classifier.direction > classifier.threshold, is_female)


def test_projection_agrees_with_the_posterior_on_long_recordings():
    rng = np.random.default_rng(0)
    offsets = (rng.standard_normal((50, 3)) * [3, 2, 1] @ rng.standard_normal((3, 40))).reshape(50, 8, 5)
    basis = FactorAnalysisSubspace.from_basis(compute_principal_directions(offsets.astype(np.float32), 3))
    zeroth_order = rng.uniform(2000, 9000, (50, 8)).astype(np.float32)
    first_order = (zeroth_order[..., None] * offsets).astype(np.float32)
    projected = replace(basis, relevance=8).estimate_factors(zeroth_order, first_order)
    np.testing.assert_allclose(projected, basis.estimate_factors(zeroth_order, first_order), atol=0.03)


def test_condition_override_replaces_the_inferred_one_and_is_stored(train_system):
    measured = extract_voiceprints(train_system("spaces"), 0, 1)[0]
    assert measured.with_condition(None).quality.condition == "telephone"
    assert Voiceprint.from_bytes(measured.with_condition("microphone").to_bytes()).quality.condition == "microphone"


def test_service_takes_a_condition_and_suppresses_crosstalk(train_system, tmp_path):
    train_system("spaces").bundle.save(path := tmp_path / "spaces.eigenvox")
    ann, bob = (
        np.pad(synthesize_speech("ann", 4, 1), (0, 4 * SAMPLE_RATE)),
        np.pad(synthesize_speech("bob", 4), (4 * SAMPLE_RATE, 0)),
    )
    call = encode_wav(np.column_stack([ann + 0.3 * bob, bob + 0.3 * ann]))
    with Server(tmp_path / "data", "--speaker-bundle", path) as server:
        enrolled = server.client.post(
            "/v1/speakers/ann/enrollments?condition=microphone", content=synthesize_wav("ann", 8)
        )
        assert enrolled.json()["quality"]["condition"] == "microphone"
        measured, overridden, invalid = (
            server.client.post(f"/v1/speakers/ann/verify?channel=0{query}", content=call)
            for query in ("", "&condition=microphone", "&condition=radio")
        )
    assert [response.json()["quality"]["condition"] for response in (measured, overridden)] == [
        "telephone",
        "microphone",
    ]
    assert measured.json()["speech_seconds"] == pytest.approx(3.7, abs=0.6)
    assert invalid.status_code == 422


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"extractor.keep_frames": False}, "keep_frames"),
        ({"scorers.0.normalisation.method": "zt"}, "T-norm or none"),
        ({"scorers.0.eigenchannels.factors": "projection", "scorers.0.eigenchannels.method": "em"}, "eigenanalysis"),
    ],
)
def test_incompatible_stages_are_rejected(changes, message):
    with pytest.raises(ValidationError, match=message):
        override_recipe(read_recipe("hubeika-2008"), changes)
