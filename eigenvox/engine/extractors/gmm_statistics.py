"""The component that computes Baum-Welch statistics against a UBM."""

from dataclasses import dataclass
from typing import Annotated, Any

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Key
from eigenvox.engine.extractors.component import Component, dump_non_default
from eigenvox.engine.extractors.voiceprint import AccumulatedStats
from eigenvox.engine.features.front_end import FrontEnd, FrontEndOptions
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.inference_config import InferenceConfig

# Keys of the stored voiceprint parts.
ZEROTH_ORDER = "occupancy"  # [gaussians]
FIRST_ORDER = "first"  # [gaussians, dimensions]
FRAMES = "frames"  # [frames, dimensions], for GMM-UBM scoring; never stored


class UbmConfig(InferenceConfig):
    recipe_keys = ("front_end", "gaussians", "iterations", "frames")

    front_end: FrontEndOptions = FrontEndOptions()


@dataclass(frozen=True, eq=False)
class GmmStatistics(Component):
    part_names = (ZEROTH_ORDER, FIRST_ORDER)
    is_network = False

    options: UbmConfig
    ubm: Annotated[DiagGmm, Key("ubm")]
    front_end: Annotated[FrontEnd, Key("front_end")]

    def extract_window(self, speech: Floats, sample_rate: int) -> AccumulatedStats:
        frames = self.front_end.compute_features(speech, sample_rate, self.options.front_end)
        return AccumulatedStats(
            dict(zip(self.part_names, self.ubm.compute_baum_welch_stats(frames), strict=True)), {FRAMES: frames}
        )

    def get_output_settings(self) -> dict[str, Any]:
        return dump_non_default(self.options.front_end)
