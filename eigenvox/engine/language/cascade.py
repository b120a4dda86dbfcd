"""A cascade: a second, costlier stage that scores a recording only if the first stage is unsure.

The first stage is stored as in any language bundle. The recipe's `cascade` section and the arrays under
`SECOND_STAGE_PREFIX` add the second. Both stages have the same languages and the same preprocessing.
"""

from dataclasses import replace

import numpy as np

from eigenvox.engine.arrays import Arrays
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.language.config import CascadeConfig
from eigenvox.engine.language.decision import LanguageDecision
from eigenvox.engine.language.log_likelihoods import LanguageLogLikelihoods

SECOND_STAGE_PREFIX = "second_stage."  # of a bundle's arrays, and of an enrolled voiceprint's sums


def split_stage_bundles(bundle: Bundle) -> list[Bundle]:
    """Return a single-stage bundle for each stage of `bundle`, with the same card and fingerprints."""
    first_recipe = dict(bundle.header.recipe)
    if not (cascade := first_recipe.pop("cascade", None)):
        return [bundle]
    arrays = {  # large arrays are stored in half precision
        name: array.astype(np.float32) if array.dtype == np.float16 else array for name, array in bundle.arrays.items()
    }
    return [
        Bundle(bundle.header.model_copy(update={"recipe": recipe}), stage_arrays)
        for recipe, stage_arrays in zip((first_recipe, cascade["second_stage"]), split_arrays(arrays), strict=True)
    ]


def split_arrays(arrays: Arrays) -> tuple[Arrays, Arrays]:
    """Return the `arrays` of the first stage, and those of the second without their prefix."""
    first = {name: array for name, array in arrays.items() if not name.startswith(SECOND_STAGE_PREFIX)}
    return first, {name.removeprefix(SECOND_STAGE_PREFIX): array for name, array in arrays.items() if name not in first}


def join_arrays(first: Arrays, second: Arrays | None = None) -> Arrays:
    """Invert `split_arrays`."""
    return first | {SECOND_STAGE_PREFIX + name: array for name, array in (second or {}).items()}


def should_escalate(decision: LanguageDecision, config: CascadeConfig) -> bool:
    """Return whether neither one destination nor "none of the candidates" reaches `config.min_confidence`."""
    other_probability = decision.other_probability or 0
    confidence = max((decision.route_probability or 0) * (1 - other_probability), other_probability)
    return confidence < config.min_confidence


def fuse_stages(
    first: LanguageLogLikelihoods, second: LanguageLogLikelihoods, config: CascadeConfig
) -> LanguageLogLikelihoods:
    """Return the weighted sum of the scores of two stages for the same windows."""
    first_weight, second_weight = config.stage_weights
    return replace(
        first,
        **{
            name: first_weight * getattr(first, name) + second_weight * getattr(second, name)
            for name in ("recording", "windows", "spans", "suffixes")
        },
    )
