"""Recipe sections use their serialized keys in recipes and their field names in Python."""

import pytest

from eigenvox.engine.features.wiener import WienerOptions


def test_renamed_field_keeps_its_recipe_key():
    options = WienerOptions.model_validate({"lowest_gain": 0.5}, by_name=False)
    assert options.min_gain == 0.5
    assert options.model_dump() == {"noise_share": 0.05, "lowest_gain": 0.5}


def test_model_copy_rejects_a_key_that_is_not_a_field_name():
    assert WienerOptions().model_copy(update={"min_gain": 0.5}).min_gain == 0.5
    with pytest.raises(TypeError, match="no field named lowest_gain"):
        WienerOptions().model_copy(update={"lowest_gain": 0.5})
