"""Builds variants of recipes for tests."""

from copy import deepcopy
from functools import reduce
from operator import getitem


def override_settings(settings, overrides):
    """Return a copy of the serialized recipe `settings` with `overrides` at dotted paths, such as `scorers.0.lda`."""
    settings = deepcopy(settings)
    for path, value in overrides.items():
        *sections, key = (int(part) if part.isdigit() else part for part in path.split("."))
        reduce(getitem, sections, settings)[key] = deepcopy(value)
    return settings


def override_recipe(recipe, overrides):
    """Return `recipe` with `overrides` at dotted paths, validated again."""
    return type(recipe).model_validate(override_settings(recipe.model_dump(mode="json"), overrides))
