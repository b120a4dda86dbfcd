"""The GMM-UBM log-likelihood ratio over each frame's top-N Gaussians (Hubeika 2008, 3.2.8 and 5.2).

Enrollment vectors are those of linear scoring. A test is its frames, so trials are scored one test at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Key
from eigenvox.engine.extractors.gmm_statistics import FRAMES
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.gmm.model_domain import compute_channel_adapted_llrs
from eigenvox.engine.speaker.config import GmmUbmConfig
from eigenvox.engine.speaker.scorers import LinearGmmScorer


@dataclass(frozen=True, eq=False)
class GmmUbmScorer(LinearGmmScorer):
    options: GmmUbmConfig
    ubm: Annotated[DiagGmm, Key("ubm")] = field(kw_only=True)

    def prepare_tests(self, voiceprints: Sequence[Voiceprint]) -> Floats:
        """Return an object array [T] of frame matrices. A stored voiceprint has no frames, so it cannot be a test."""
        tests = np.empty(len(voiceprints), object)
        for index, voiceprint in enumerate(voiceprints):
            tests[index] = voiceprint.stats.frame_features[FRAMES]
        return tests

    def score(self, models: Floats, tests: Floats) -> Floats:
        offsets = models.reshape(len(models), *self.ubm.means.shape)
        scores = np.empty((len(models), len(tests)), np.float32)
        for column, frames in enumerate(tests):
            llrs = compute_channel_adapted_llrs(self.ubm, self.eigenchannels, frames, offsets, self.options.top_n)
            scores[:, column] = llrs / len(frames)
        return scores

    def compute_query_vectors(self, tests: Floats) -> Floats:
        statistics = zip(*map(self.ubm.compute_baum_welch_stats, tests), strict=True)
        return self.compute_test_vectors(self.compensate_stats(*map(np.array, statistics)))
