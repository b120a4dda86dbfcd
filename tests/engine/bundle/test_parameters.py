from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pytest

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.errors import BundleError
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.engine.speaker.system import SpeakerSystem


@dataclass(frozen=True, eq=False)
class Layer(Parameters):
    std: Annotated[Floats, Key("deviation")]


@dataclass(frozen=True, eq=False)
class Network(Parameters):
    layers: Annotated[tuple[Layer, ...], Key("stack")]
    temperature: Annotated[float | None, Key("heat")] = None


@pytest.mark.parametrize("temperature", [None, 0.5])
def test_arrays_are_named_by_key_and_not_by_field(temperature):
    arrays = Network((Layer(np.ones(2)), Layer(np.zeros(3))), temperature).to_arrays("net")
    assert set(arrays) == {"net.stack.0.deviation", "net.stack.1.deviation", *(["net.heat"] if temperature else [])}
    restored = Network.from_arrays(arrays, "net")
    assert [layer.std.tolist() for layer in restored.layers] == [[1, 1], [0, 0, 0]]
    assert restored.temperature == temperature


def test_field_without_a_key_cannot_be_stored():
    @dataclass(frozen=True, eq=False)
    class Unkeyed(Parameters):
        bias: Floats | None = None

    with pytest.raises(TypeError, match=r"Unkeyed\.bias needs a storage key"):
        Unkeyed().to_arrays("net")


def test_renamed_optional_array_fails_the_load():
    bundle = Bundle.load("speaker-fast")
    arrays = {name.replace(".eigenchannels.", ".channels."): array for name, array in bundle.arrays.items()}
    with pytest.raises(BundleError, match=r"does not read: branches\.0\.scorer\.channels\.stored\.codes"):
        SpeakerSystem.load(replace(bundle, arrays=arrays))


def test_unknown_array_fails_the_load_of_a_language_bundle():
    bundle = Bundle.load("language-gmm")
    with pytest.raises(BundleError, match=r"does not read: backend\.unknown\."):
        LanguageSystem.load(replace(bundle, arrays=bundle.arrays | {"backend.unknown": np.ones(1)}))
