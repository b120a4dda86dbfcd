"""The protocol of a speaker extractor's components."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Parameters
from eigenvox.engine.extractors.voiceprint import AccumulatedStats
from eigenvox.engine.extractors.windows import Windowing
from eigenvox.engine.options import Options


@dataclass(frozen=True, eq=False)
class Component(Parameters, ABC):
    """Computes some parts of a voiceprint, one window of speech at a time. Immutable and thread-safe."""

    part_names: ClassVar[tuple[str, ...]]  # the keys of its sums in a stored voiceprint
    is_network: ClassVar[bool] = True
    has_self_test: ClassVar[bool] = True  # whether a bundle stores its output for the test signal

    options: Options

    @property
    def windowing(self) -> Windowing | None:
        """The component's own windows, or None for `PreprocessingOptions.window_seconds`."""
        return None

    @abstractmethod
    def extract_window(self, speech: Floats, sample_rate: int) -> AccumulatedStats:
        """Return the additive statistics of one window of `speech` at `sample_rate` Hz."""

    @abstractmethod
    def get_output_settings(self) -> dict[str, Any]:
        """Return the settings that determine the output, given the arrays. The fingerprint covers them."""

    def load_weights(self) -> None:
        """Load weights that the self-test does not use, so that missing weights raise at bundle load time."""


def dump_non_default(options: Options, exclude: set[str] | None = None) -> dict[str, Any]:
    """Return the settings that differ from their defaults, so that adding an option changes no fingerprint.

    It follows that the default of such an option must never change.
    """
    return options.model_dump(mode="json", exclude_defaults=True, exclude=exclude)
