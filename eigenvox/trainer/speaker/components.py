"""How each extractor component is built. The engine's registry is `eigenvox.engine.extractors.registry`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eigenvox.engine.extractors.campplus_embedding import CampPlusEmbedding, CampPlusOptions
from eigenvox.engine.extractors.component import Component
from eigenvox.engine.extractors.gmm_statistics import GmmStatistics
from eigenvox.engine.extractors.onnx_embedding import OnnxEmbedding
from eigenvox.engine.extractors.registry import get_component_options
from eigenvox.engine.extractors.whisper_embedding import WhisperEmbedding
from eigenvox.engine.runtime.weights import fetch_weights
from eigenvox.engine.speaker.extractor import SpeakerExtractor
from eigenvox.trainer.data.shards import Shard
from eigenvox.trainer.gmm.front_end import train_front_end
from eigenvox.trainer.gmm.recipe import UbmRecipe
from eigenvox.trainer.gmm.ubm import train_ubm
from eigenvox.trainer.neural.recipe import WhisperEmbeddingRecipe
from eigenvox.trainer.neural.speaker_head import require_head_dependencies, train_head
from eigenvox.trainer.speaker.feature_domain import add_feature_compensation
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.workspace import Workspace


@dataclass(frozen=True)
class TrainedKind:
    """A component that is trained on the recordings. Each function takes its section of the recipe."""

    train: Callable[[Workspace, Sequence[Shard], Any, SpeakerRecipe], Component]
    require_dependencies: Callable[[Any], None] | None = None  # raises before any audio is decoded


@dataclass(frozen=True)
class PretrainedKind:
    """A component that needs no recordings. `load` takes its section of the recipe, and downloads its weights."""

    load: Callable[[Any], Component]


def _train_gmm(workspace: Workspace, shards: Sequence[Shard], options: UbmRecipe, recipe: SpeakerRecipe) -> Component:
    front_end = train_front_end(workspace, shards, options, recipe.seed)
    if recipe.extractor.feature_domain:
        front_end = add_feature_compensation(workspace, shards, front_end, recipe)
    return GmmStatistics(options, train_ubm(workspace, shards, options, recipe.seed, front_end), front_end)


def _train_whisper_embedding(
    workspace: Workspace, shards: Sequence[Shard], options: WhisperEmbeddingRecipe, recipe: SpeakerRecipe
) -> Component:
    return WhisperEmbedding(options, train_head(workspace, shards, options, recipe.seed))


def _load_campplus(options: CampPlusOptions) -> Component:
    fetch_weights(options.weights)
    return CampPlusEmbedding(options)


COMPONENT_KINDS: dict[str, TrainedKind | PretrainedKind] = {
    "gmm": TrainedKind(_train_gmm),
    "neural": TrainedKind(_train_whisper_embedding, require_head_dependencies),
    "onnx": PretrainedKind(OnnxEmbedding.load_model),
    "campplus": PretrainedKind(_load_campplus),
}


def load_pretrained_components(recipe: SpeakerRecipe) -> tuple[SpeakerRecipe, dict[str, Component]]:
    """Return `recipe` with the hashes of its weights pinned, and its pretrained components by name."""
    components = {
        name: kind.load(options)
        for name, options in get_component_options(recipe.extractor).items()
        if isinstance(kind := COMPONENT_KINDS[name], PretrainedKind)
    }
    extractor = recipe.extractor.model_copy(update={name: component.options for name, component in components.items()})
    return recipe.model_copy(update={"extractor": extractor}), components


def find_untrained_components(recipe: SpeakerRecipe, components: Mapping[str, Component]) -> dict[str, TrainedKind]:
    """Return the kind of each component of `recipe` that needs training and is not in `components`, by name."""
    return {
        name: kind
        for name in get_component_options(recipe.extractor)
        if name not in components and isinstance(kind := COMPONENT_KINDS[name], TrainedKind)
    }


def require_training_dependencies(recipe: SpeakerRecipe, components: Mapping[str, Component]) -> None:
    """Raise if a library or weights are unavailable for training a component that is not in `components`."""
    for name, kind in find_untrained_components(recipe, components).items():
        if kind.require_dependencies:
            kind.require_dependencies(getattr(recipe.extractor, name))


def train_extractor(
    workspace: Workspace,
    shards: Sequence[Shard],
    recipe: SpeakerRecipe,
    existing_components: Mapping[str, Component] | None = None,
) -> SpeakerExtractor:
    """Return the extractor of `recipe`. Components not in `existing_components` are loaded, or trained on `shards`."""
    components = {}
    for name, options in get_component_options(recipe.extractor).items():
        if existing_components and name in existing_components:
            components[name] = existing_components[name]
        elif isinstance(kind := COMPONENT_KINDS[name], TrainedKind):
            components[name] = kind.train(workspace, shards, options, recipe)
        else:
            components[name] = kind.load(options)
    return SpeakerExtractor(recipe.extractor.preprocessing, components, recipe.extractor.keep_frames)
