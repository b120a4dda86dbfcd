"""The components that a speaker extractor can have, and their fingerprints."""

from collections.abc import Mapping

from eigenvox.engine.arrays import Arrays
from eigenvox.engine.extractors.campplus_embedding import CampPlusEmbedding
from eigenvox.engine.extractors.component import Component, dump_non_default
from eigenvox.engine.extractors.gmm_statistics import GmmStatistics
from eigenvox.engine.extractors.online_extractor import PreprocessingOptions
from eigenvox.engine.extractors.onnx_embedding import OnnxEmbedding
from eigenvox.engine.extractors.whisper_embedding import WhisperEmbedding
from eigenvox.engine.fingerprint import compute_fingerprint
from eigenvox.engine.options import Options

ARRAY_PREFIX = "extractor"

# By the name of the recipe's section: [extractor.NAME].
COMPONENT_TYPES: dict[str, type[Component]] = {
    "gmm": GmmStatistics,
    "neural": WhisperEmbedding,
    "onnx": OnnxEmbedding,
    "campplus": CampPlusEmbedding,
}


def get_component_options(extractor_options: Options) -> dict[str, Options]:
    """Return the options of each component that the recipe's `extractor` section has, by component name."""
    return {name: options for name in COMPONENT_TYPES if (options := getattr(extractor_options, name))}


def read_components(extractor_options: Options, arrays: Arrays) -> dict[str, Component]:
    """Return the components of the recipe's `extractor` section, from a bundle's `arrays`. Loads no weights."""
    return {
        name: COMPONENT_TYPES[name].from_arrays(arrays, ARRAY_PREFIX, options=options)
        for name, options in get_component_options(extractor_options).items()
    }


def compute_component_fingerprints(
    components: Mapping[str, Component], preprocessing: PreprocessingOptions
) -> dict[str, str]:
    """Return a fingerprint for each component. Equal fingerprints give interchangeable voiceprint parts."""
    fingerprints = {}
    for name, component in components.items():
        windowing = component.windowing
        settings = {
            "component": name,
            "settings": component.get_output_settings(),
            "sample_rate": preprocessing.sample_rate,
            "window_seconds": float(windowing.seconds if windowing else preprocessing.window_seconds),
            "wideband": bool(windowing and windowing.is_wideband),
            "vad": dump_non_default(preprocessing, exclude={"sample_rate", "window_seconds"}),
        }
        fingerprints[name] = compute_fingerprint(settings, component.to_arrays(ARRAY_PREFIX))
    return fingerprints
