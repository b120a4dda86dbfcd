"""What a component's fingerprint covers, and what it does not."""

from dataclasses import replace
from pathlib import Path

import pytest

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.extractors.online_extractor import PreprocessingOptions
from eigenvox.engine.extractors.registry import COMPONENT_TYPES, compute_component_fingerprints, read_components
from eigenvox.trainer.speaker.recipe import ExtractorRecipe

BUNDLE = Bundle.load(Path(__file__).parents[2] / "fixtures/release-0.1.0-all-kinds/speaker-discount.eigenvox")
OPTIONS = ExtractorRecipe(**BUNDLE.header.recipe["extractor"] | {"campplus": {}})
FINGERPRINTS = {
    "gmm": "d2196571f7a2e272",
    "neural": "82b5bb7445f099c8",
    "onnx": "8579fd458e5dc733",
    "campplus": "d379ea1c01de07e1",
}


def find_changed(settings, arrays=BUNDLE.arrays):
    options = ExtractorRecipe(**settings)
    fingerprints = compute_component_fingerprints(read_components(options, arrays), options.preprocessing)
    return {name for name, fingerprint in fingerprints.items() if fingerprint != FINGERPRINTS[name]}


def test_fingerprints_are_stable():
    """The recipe states every default of release 0.1.0, so this also fails if one of those defaults changes."""
    assert (
        compute_component_fingerprints(read_components(OPTIONS, BUNDLE.arrays), OPTIONS.preprocessing) == FINGERPRINTS
    )
    assert FINGERPRINTS.keys() == COMPONENT_TYPES.keys()


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ("gmm.front_end.deltas", 3, {"gmm"}),
        ("neural.layers", 1, {"neural"}),
        ("onnx.level_db", -20, {"onnx"}),
        ("campplus.window_seconds", 4, {"campplus"}),
        ("campplus.weights.sha256", "0" * 64, {"campplus"}),
        ("listening.window_seconds", 6, {"gmm", "neural", "onnx"}),
        ("listening.sample_rate", 16000, set(COMPONENT_TYPES)),
        ("listening.speech.low_hz", 251.0, set(COMPONENT_TYPES)),
        ("gmm.iterations", 20, set()),
        ("neural.head.steps", 5, set()),
        ("onnx.path", "renamed.onnx", set()),
        ("campplus.weights.repo", "a/mirror", set()),
    ],
)
def test_setting_changes_only_the_fingerprints_of_the_parts_that_it_changes(path, value, expected):
    settings = table = OPTIONS.model_dump()
    *table_names, key = path.split(".")
    for name in table_names:
        table = table[name]
    table[key] = value
    assert find_changed(settings) == expected


def test_array_changes_the_fingerprint_of_its_component():
    arrays = BUNDLE.arrays | {"extractor.ubm.means": BUNDLE.arrays["extractor.ubm.means"] + 1}
    assert find_changed(OPTIONS.model_dump(), arrays) == {"gmm"}


def test_new_option_changes_no_fingerprint_at_its_default():
    class LaterPreprocessing(PreprocessingOptions):
        dither: float = 0

    class LaterOnnx(type(OPTIONS.onnx)):
        gain: float = 1

    components = read_components(OPTIONS, BUNDLE.arrays)
    components["onnx"] = replace(components["onnx"], options=LaterOnnx(**OPTIONS.onnx.model_dump()))
    preprocessing = LaterPreprocessing(**OPTIONS.preprocessing.model_dump())
    assert compute_component_fingerprints(components, preprocessing) == FINGERPRINTS
    changed = compute_component_fingerprints(components, preprocessing.model_copy(update={"dither": 1}))
    assert not changed.items() & FINGERPRINTS.items()
