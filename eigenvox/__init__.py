"""Speaker and language recognition for telephone audio.

Start with `load_speaker_model`, `load_language_model` or `Client`. `eigenvox.library.exports` lists the public names,
which are imported on first use, so that `import eigenvox` loads no third-party library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from eigenvox.library.exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            exports = import_module("eigenvox.library.exports")
            if name == "__all__" or name in exports.__all__:
                return getattr(exports, name)
        raise AttributeError(f"module 'eigenvox' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
