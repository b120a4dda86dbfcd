"""Converts a bundle of format 1 to format 2 in memory. The file is never rewritten.

Format 2 has no `same_line`, `line`, `filter` or `distortion` scorer, and none of the voiceprint parts that they read.
Stored voiceprints keep those parts, which nothing reads, so `extractor_fingerprint` never changes. `fingerprint`
changes only if a scorer is dropped, since only then do scores change.
"""

import re

from eigenvox.engine.arrays import Arrays
from eigenvox.engine.bundle.header import Header
from eigenvox.engine.bundle.removed_settings import REMOVED_SCORER_KINDS, iter_removed_keys
from eigenvox.engine.errors import BundleError
from eigenvox.engine.extractors.config import ExtractorConfig
from eigenvox.engine.fingerprint import compute_fingerprint

REMOVED_ARRAYS = re.compile(r"extractor\.classifier\..*|calibration\.doubt|probe\.(line|classifier|whisper)")
SCORER_ARRAY_KEY = re.compile(r"branches\.(?P<index>\d+)\.(?P<key>.*)")


def migrate_format_1(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Return the format 2 equivalents of `header` and `arrays`, which are not modified."""
    header = header.model_copy(update={"format": 2}, deep=True)
    if header.task != "speaker":
        return header, arrays
    for _, table, key in iter_removed_keys(header.recipe):
        del table[key]
    arrays = {name: array for name, array in arrays.items() if not REMOVED_ARRAYS.fullmatch(name)}
    scorers = header.recipe["scorers"]
    kept_indices = [index for index, scorer in enumerate(scorers) if scorer["kind"] not in REMOVED_SCORER_KINDS]
    if not kept_indices:
        raise BundleError(f"{header.name} has no scorer that compares voices. Train it again with one.")
    if len(kept_indices) < len(scorers):
        header.recipe["scorers"] = [scorers[index] for index in kept_indices]
        arrays = _select_branches(arrays, kept_indices)
        header.fingerprint = compute_fingerprint({"format": 2, "migrated_from": header.fingerprint}, {})
        header.card.measured = []
    extractor = ExtractorConfig.model_validate(header.recipe["extractor"])
    header.component_fingerprints = extractor.compute_component_fingerprints(arrays)
    return header, arrays


def _select_branches(arrays: Arrays, kept_indices: list[int]) -> Arrays:
    """Renumber the scorers in `kept_indices` from 0, and drop the others with their calibration weights."""
    selected = {}
    for name, array in arrays.items():
        if not (match := SCORER_ARRAY_KEY.fullmatch(name)):
            selected[name] = array
        elif (index := int(match["index"])) in kept_indices:
            selected[f"branches.{kept_indices.index(index)}.{match['key']}"] = array
    selected["calibration.weights"] = arrays["calibration.weights"][[*kept_indices, -1]]  # the last row is the offset
    return selected
