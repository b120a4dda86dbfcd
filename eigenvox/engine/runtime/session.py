"""ONNX Runtime sessions for graphs that are built once and cached on disk.

Even the smallest graph is cached, because importing `onnx` to build it would add half a second to every start.
"""

import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from eigenvox.engine.runtime.cache import get_cache_directory

GRAPH_VERSION = 5  # part of the cache key: increment it with any change to how graphs are built


def open_session(model: Path | bytes, can_saturate: bool = True) -> Any:
    """Return a session that runs on its caller's thread. Any number of threads may run it at once.

    With `can_saturate`, a CPU whose fast 8-bit kernels saturate uses slower, exact kernels. Pass False only for a
    model whose weights cannot saturate them.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", str(int(can_saturate and _detect_saturation())))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def open_cached_session(name: str, build: Callable[[], bytes], can_saturate: bool = True) -> Any:
    """Open the graph cached as `name`, calling `build` if it is missing. `name` must identify the weights."""
    path = get_cache_directory() / "graphs" / f"{name}-v{GRAPH_VERSION}.onnx"
    if path.is_file():
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidProtobuf

        try:
            return open_session(path, can_saturate)
        except Fail, InvalidArgument, InvalidProtobuf:
            pass  # truncated by a crash: rebuild it
    model = build()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
            temporary_path = Path(temporary_directory, path.name)
            temporary_path.write_bytes(model)
            temporary_path.replace(path)
    except OSError:  # a read-only cache only costs time
        return open_session(model, can_saturate)
    return open_session(path, can_saturate)


@cache
def _detect_saturation() -> bool:
    """Without VNNI, x86 adds pairs of 8-bit products in an int16, and large sums saturate.

    ONNX Runtime has exact kernels, but its option enables them on every x86 CPU, at 1.7 times the cost. So run a sum
    of the largest products, and check the result.
    """
    ones = np.ones((64, 64), np.float32)

    def build() -> bytes:
        from eigenvox.engine.runtime.graph import GraphBuilder

        graph = GraphBuilder()
        return graph.to_bytes("rows", {"sums": graph.add_quantized_linear("rows", ones)})

    session = open_cached_session("largest-products", build, can_saturate=False)
    return not np.allclose(session.run(None, {"rows": ones})[0], len(ones), rtol=0.01)
