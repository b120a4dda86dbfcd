import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from eigenvox.engine.bundle import FORMAT, Bundle, ModelCard
from eigenvox.engine.errors import BundleError
from eigenvox.engine.gmm.diag_gmm import DiagGmm


class Recipe(BaseModel):
    task: str = "speaker"
    name: str = "tiny"
    extractor: dict[str, int] = {"gaussians": 4}


ARRAYS = {"extractor.means": np.arange(12, dtype=np.float32).reshape(4, 3), "codes": np.arange(6, dtype=np.int8)}
BUNDLE = Bundle.create(Recipe(), ARRAYS, ModelCard(trained_on="12 calls"))
CONTENT = BUNDLE.to_bytes()


def test_bundle_truncated_anywhere_is_rejected():
    assert Bundle.from_bytes(CONTENT).header == BUNDLE.header
    for length in range(len(CONTENT)):
        with pytest.raises(BundleError, match="Copy it again"):
            Bundle.from_bytes(CONTENT[:length])


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, len(CONTENT) - 1), st.integers(0, 7)), min_size=1, max_size=3))
def test_flipped_bits_are_detected_or_change_nothing(flips):
    content = bytearray(CONTENT)
    for position, bit in flips:
        content[position] ^= 1 << bit
    try:
        loaded = Bundle.from_bytes(bytes(content))
    except BundleError:
        return
    assert loaded.to_bytes() == CONTENT


def test_changed_extractor_fingerprint_is_detected():
    with pytest.raises(BundleError, match="damaged"):
        Bundle.from_bytes(CONTENT.replace(BUNDLE.header.extractor_fingerprint.encode(), b"0" * 16))


def test_error_names_a_missing_array():
    with pytest.raises(BundleError, match=r"lacks extractor\.weights"):
        DiagGmm.from_arrays(ARRAYS, "extractor")


def test_a_newer_format_asks_for_an_upgrade():
    newer = Bundle(BUNDLE.header.model_copy(update={"format": FORMAT + 1}), ARRAYS)
    with pytest.raises(BundleError, match="Upgrade"):
        Bundle.from_bytes(newer.to_bytes())
