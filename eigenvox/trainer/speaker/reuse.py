"""The trained parts of an existing bundle that a recipe specifies identically, and so need no training."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from eigenvox.engine.bundle import Bundle, ModelCard
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.extractors.component import Component
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.speaker.components import find_untrained_components
from eigenvox.trainer.speaker.recipe import ScorerRecipe, SpeakerRecipe


@dataclass(frozen=True)
class ReusedParts:
    components: dict[str, Component] = field(default_factory=dict)  # by name
    normalized_scorers: dict[int, NormalizedScorer] = field(default_factory=dict)  # by index in the recipe's scorers
    card: ModelCard = field(default_factory=ModelCard)
    extractor_fingerprint: str | None = None  # if the whole extractor is reused, so that stored voiceprints stay valid

    @classmethod
    def from_bundle(cls, bundle: Bundle, recipe: SpeakerRecipe) -> Self:
        """Raise `RecipeError` if `bundle` has no component of `recipe`."""
        source, source_recipe = SpeakerSystem.load(bundle), SpeakerRecipe.from_bundle(bundle)
        old, new = source_recipe.extractor, recipe.extractor
        has_same_input = new.preprocessing == old.preprocessing and new.feature_domain == old.feature_domain
        components = {
            name: component
            for name, component in source.extractor.components.items()
            if has_same_input and getattr(new, name) == getattr(old, name)
        }
        if not components:
            raise RecipeError(
                f"Nothing of {bundle.header.name} can be reused: its [extractor] settings differ from {recipe.name}'s."
            )
        normalized_scorers = {
            index: replace(normalized_scorer, scorer=replace(normalized_scorer.scorer, options=options))
            for index, options in enumerate(recipe.scorers)
            for normalized_scorer, source_options in zip(source.scorers, source_recipe.scorers, strict=True)
            if options.needs_training  # otherwise the scorer could hold a projection that `calibrate` added
            and options.component_name in components
            and _get_training_settings(options) == _get_training_settings(source_options)
        }
        return cls(
            components,
            normalized_scorers,
            bundle.header.card,
            bundle.header.extractor_fingerprint if new == old else None,
        )

    def is_complete(self, recipe: SpeakerRecipe) -> bool:
        """Return whether `recipe` needs no training data beside these parts."""
        return (
            bool(self.components)
            and not find_untrained_components(recipe, self.components)
            and all(
                index in self.normalized_scorers
                for index, options in enumerate(recipe.scorers)
                if options.needs_training
            )
        )


def _get_training_settings(options: ScorerRecipe) -> tuple[dict[str, Any], bool]:
    """The normalization method affects training only by whether there is a cohort."""
    settings = options.model_dump()
    settings.get("normalisation", {}).pop("method", None)
    return settings, options.normalization.method != "none"
