import hashlib
import pickle
from pathlib import Path

import numpy as np
import pytest

from eigenvox.engine.errors import WeightsUnavailableError
from eigenvox.engine.runtime.checkpoint import read_checkpoint
from tests.support.campplus import encode_tensor, encode_value, write_archive, write_checkpoint

VALUES = np.arange(12, dtype=np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


def write_view(path, offset, shape, strides, element_count=12):
    tensor = encode_tensor("0", element_count, offset, shape, strides)
    pickled = pickle.EMPTY_DICT + encode_value("view") + tensor + pickle.SETITEM + pickle.STOP
    return write_archive(path, pickled, {"0": VALUES.tobytes()})


def test_tensors_round_trip(path):
    state = {"matrix": VALUES.reshape(3, 4), "vector": -VALUES}
    np.testing.assert_equal(read_checkpoint(path, write_checkpoint(path, state)), state)


def test_offset_and_strides_select_a_view_of_the_storage(path):
    state = read_checkpoint(path, write_view(path, 1, (2, 3), (1, 4)))
    np.testing.assert_array_equal(state["view"], [[1, 5, 9], [2, 6, 10]])


@pytest.mark.parametrize(
    "layout",
    [(0, (13,), (1,)), (1, (12,), (1,)), (-1, (2,), (1,)), (0, (2,), (-1,)), (0, (2,), (10**6,)), (0, (13,), (1,), 13)],
)
def test_a_view_outside_its_storage_is_rejected(path, layout):
    with pytest.raises(WeightsUnavailableError, match="not a PyTorch state dictionary"):
        read_checkpoint(path, write_view(path, *layout))


def test_a_pickle_cannot_call_a_function(path, tmp_path):
    marker_path = tmp_path / "executed"

    class Payload:
        def __reduce__(self):
            return Path.touch, (marker_path,)

    pickled = pickle.dumps({"weight": Payload()})
    with pytest.raises(WeightsUnavailableError, match=r"global pathlib\.Path\.touch is not allowed"):
        read_checkpoint(path, write_archive(path, pickled, {}))
    assert not marker_path.exists()
    pickle.loads(pickled)
    assert marker_path.exists(), "an unrestricted unpickler must run the payload"


@pytest.mark.parametrize(
    ("module", "name"),
    [("builtins", "eval"), ("torch", "load"), ("torch._utils", "_rebuild_tensor_v2.__globals__"), ("numpy", "ndarray")],
)
def test_other_globals_are_rejected(path, module, name):
    pickled = pickle.GLOBAL + f"{module}\n{name}\n".encode() + pickle.STOP
    with pytest.raises(WeightsUnavailableError, match=f"global {module}.{name} is not allowed"):
        read_checkpoint(path, write_archive(path, pickled, {}))


@pytest.mark.parametrize("pickled", [pickle.dumps([1]), pickle.dumps({"epoch": 1}), b"", b"garbage"])
def test_other_content_is_rejected(path, pickled):
    with pytest.raises(WeightsUnavailableError, match="not a PyTorch state dictionary"):
        read_checkpoint(path, write_archive(path, pickled, {}))


def test_the_hash_is_checked_before_parsing(path):
    path.write_bytes(b"not an archive")
    with pytest.raises(WeightsUnavailableError, match=f"expected {'0' * 64}"):
        read_checkpoint(path, "0" * 64)
    with pytest.raises(WeightsUnavailableError, match="not a zip file"):
        read_checkpoint(path, hashlib.sha256(b"not an archive").hexdigest())


def test_a_missing_file_is_named(path):
    with pytest.raises(WeightsUnavailableError, match=r"model\.pt cannot be read"):
        read_checkpoint(path, "0" * 64)
