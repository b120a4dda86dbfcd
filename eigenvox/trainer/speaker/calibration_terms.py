"""Names for the weights of a calibration, as a recipe's `[calibration.coefficients]` writes them.

A term is a product such as `campplus * test.duration` or `enrollment.snr`, `offset`, or a cohort statistic such as
`ivector.cohort_mean`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.backend.calibration import Calibration
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.speaker.quality_measures import QUALITY_MEASURES
from eigenvox.trainer.speaker.recipe import SpeakerRecipe

COHORT_STATISTICS = ("cohort_mean", "cohort_std")


@dataclass(frozen=True)
class CalibrationTerms:
    """The terms of one calibration, by name."""

    scorer_count: int
    products: dict[str, tuple[int, int, int]]  # indices into `Calibration.weights`
    cohort_terms: dict[str, tuple[int, int]]  # indices into `Calibration.cohort_weights`

    @classmethod
    def from_recipe(cls, recipe: SpeakerRecipe) -> Self:
        """Return the terms that the recipe's `coefficients` list, or else all that its settings allow."""
        options, scorer_names = recipe.calibration, _get_scorer_names(recipe)
        measures = [(i, name) for i, name in enumerate(QUALITY_MEASURES) if options.per_condition or name != "wideband"]
        products = {}
        for (k, scorer_name), (i, enrollment), (j, test) in product(enumerate([*scorer_names, ""]), measures, measures):
            factors = [scorer_name, f"enrollment.{enrollment}" if i else "", f"test.{test}" if j else ""]
            if test != "recordings":  # a test is one recording
                products[" * ".join(filter(None, factors)) or "offset"] = (k, i, j)
        cohort_terms = {
            f"{scorer_names[k]}.{statistic}": (k, j)
            for (k, scorer), (j, statistic) in product(enumerate(recipe.scorers), enumerate(COHORT_STATISTICS))
            if options.cohort_terms and scorer.normalization.method != "none"
        }
        if unknown := options.coefficients.keys() - products.keys() - cohort_terms.keys():
            raise RecipeError(
                f"calibration.coefficients: {min(unknown)!r} is not a term of this recipe. Its scorers are "
                f"{', '.join(scorer_names)}, and a term is written like '{scorer_names[0]} * test.duration'."
            )
        selected = set(options.coefficients or [*products, *cohort_terms])
        return cls(
            len(scorer_names),
            {name: index for name, index in products.items() if name in selected},
            {name: index for name, index in cohort_terms.items() if name in selected},
        )

    @property
    def names(self) -> list[str]:
        return [*self.products, *self.cohort_terms]

    def build_calibration(self, coefficients: Mapping[str, float]) -> Calibration:
        """Return the calibration with the weight `coefficients[name]` for each term, and 0 elsewhere."""
        weights: Floats = np.zeros((self.scorer_count + 1, len(QUALITY_MEASURES), len(QUALITY_MEASURES)), np.float32)
        cohort_weights: Floats = np.zeros((self.scorer_count, len(COHORT_STATISTICS)), np.float32)
        for array, indices in ((weights, self.products), (cohort_weights, self.cohort_terms)):
            for name, index in indices.items():
                array[index] = coefficients[name]
        return Calibration(weights, cohort_weights if self.cohort_terms else None)


def _get_scorer_names(recipe: SpeakerRecipe) -> list[str]:
    """Return each scorer's `source` or `kind`. A repeated name gets the scorer's index as a suffix."""
    names = [getattr(scorer, "source", scorer.kind) for scorer in recipe.scorers]
    return [f"{name}{index}" if names.count(name) > 1 else name for index, name in enumerate(names)]
