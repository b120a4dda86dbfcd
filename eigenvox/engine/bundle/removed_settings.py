"""Recipe settings of bundle format 1 only. They capped the LLR of calls that shared a distortion or a channel."""

from collections.abc import Iterator
from typing import Any

REMOVED_SCORER_KINDS = ("same_line", "line", "filter", "distortion")
REMOVED_KEYS = ("extractor.line", "extractor.classifier", "extractor.neural.keep_mean", "calibration.shared_lines")


def find_removed_settings(recipe: dict[str, Any]) -> list[str]:
    """Describe each removed key and scorer in `recipe`, which is not yet validated."""
    scorers = recipe.get("scorers")
    kinds = [scorer.get("kind") for scorer in scorers if isinstance(scorer, dict)] if isinstance(scorers, list) else []
    return [
        *(path for path, _, _ in iter_removed_keys(recipe)),
        *(f'the scorer of kind "{kind}"' for kind in kinds if kind in REMOVED_SCORER_KINDS),
    ]


def iter_removed_keys(recipe: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yield the dotted path, the containing table and the key of each removed key in `recipe`."""
    for path in REMOVED_KEYS:
        *table_names, key = path.split(".")
        table: Any = recipe
        for name in table_names:
            table = table.get(name) if isinstance(table, dict) else None
        if isinstance(table, dict) and key in table:
            yield path, table, key
