"""The speaker extractor: components that share one preprocessing. All scorers read its voiceprints."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Arrays, Floats
from eigenvox.engine.extractors.component import Component
from eigenvox.engine.extractors.config import ExtractorConfig
from eigenvox.engine.extractors.gmm_statistics import FIRST_ORDER, ZEROTH_ORDER, GmmStatistics
from eigenvox.engine.extractors.online_extractor import Extractor, PreprocessingOptions
from eigenvox.engine.extractors.registry import ARRAY_PREFIX, read_components
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Voiceprint
from eigenvox.engine.extractors.windows import WindowFunction, Windowing
from eigenvox.engine.gmm.diag_gmm import DiagGmm

# An interim result runs each network on the unfinished window, and one more second changes a late score little.
NETWORK_UPDATE_INTERVAL_RATIO = 0.2


@dataclass(frozen=True, eq=False)
class SpeakerExtractor(Extractor):
    preprocessing_options: PreprocessingOptions
    components: dict[str, Component]  # by the name of the recipe's section
    keep_frames: bool = False

    @classmethod
    def from_arrays(cls, options: ExtractorConfig, arrays: Arrays) -> Self:
        """Read the components of `options` from a bundle's `arrays`. Loads no pretrained weights."""
        return cls(options.preprocessing, read_components(options, arrays), options.keep_frames)

    def to_arrays(self) -> Arrays:
        parts = (component.to_arrays(ARRAY_PREFIX) for component in self.components.values())
        return {name: array for arrays in parts for name, array in arrays.items()}

    @property
    def preprocessing(self) -> PreprocessingOptions:
        return self.preprocessing_options

    @property
    def update_interval_ratio(self) -> float:
        has_network = any(component.is_network for component in self.components.values())
        return NETWORK_UPDATE_INTERVAL_RATIO if has_network else 0

    @property
    def ubm(self) -> DiagGmm | None:
        component = self.components.get("gmm")
        return component.ubm if isinstance(component, GmmStatistics) else None

    def extract_window(self, speech: Floats) -> AccumulatedStats:
        """Run the components that have no windowing of their own."""
        components = (component for component in self.components.values() if not component.windowing)
        stats = sum(
            (component.extract_window(speech, self.preprocessing.sample_rate) for component in components),
            AccumulatedStats(),
        )
        return stats if self.keep_frames else AccumulatedStats(stats.sums)

    def get_window_functions(self) -> list[tuple[Windowing, WindowFunction]]:
        return super().get_window_functions() + [
            (component.windowing, component.extract_window)
            for component in self.components.values()
            if component.windowing
        ]

    def select_components(self, names: Collection[str]) -> Self:
        """Return an extractor with only the components in `names`."""
        return replace(self, components={name: self.components[name] for name in names})

    def select_self_tested(self) -> Self:
        """Return an extractor with only the components whose output for the test signal a bundle stores."""
        return self.select_components([name for name, component in self.components.items() if component.has_self_test])


def stack_part(voiceprints: Sequence[Voiceprint], name: str) -> Floats:
    """Return the part `name` of every voiceprint, stacked along a new first axis."""
    return np.array([voiceprint.stats.sums[name] for voiceprint in voiceprints], np.float32)


def stack_gmm_stats(voiceprints: Sequence[Voiceprint]) -> tuple[Floats, Floats]:
    """Return the zeroth-order [voiceprints, G] and first-order [voiceprints, G, D] Baum-Welch statistics."""
    return stack_part(voiceprints, ZEROTH_ORDER), stack_part(voiceprints, FIRST_ORDER)


def stack_durations(voiceprints: Sequence[Voiceprint]) -> Floats:
    """Return the seconds of speech of each voiceprint: [voiceprints, 1]."""
    return np.array([[voiceprint.seconds] for voiceprint in voiceprints], np.float32)
