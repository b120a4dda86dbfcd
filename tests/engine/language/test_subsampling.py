import numpy as np
import pytest

from eigenvox.engine.extractors.online_extractor import Extractor, PreprocessingOptions
from eigenvox.engine.extractors.voiceprint import AccumulatedStats
from eigenvox.engine.language.subsampling import extract_subsampled
from tests.support.voices import SAMPLE_RATE, synthesize_speech


class EnergyExtractor(Extractor):
    """Outputs each window's energy, which identifies the window."""

    def __init__(self, window_seconds):
        self._preprocessing = PreprocessingOptions(window_seconds=window_seconds)

    @property
    def preprocessing(self):
        return self._preprocessing

    def extract_window(self, speech):
        return AccumulatedStats(frame_features={"energy": np.array([np.square(speech, dtype=float).sum()])})


@pytest.mark.parametrize(("window_seconds", "seconds"), [(10, 30), (10, 120), (10, 200), (10, 1100), (0, 200)])
def test_windows_are_evenly_spaced_and_quality_covers_whole_recording(window_seconds, seconds):
    samples = synthesize_speech(seconds=10)
    blocks = [samples * np.float32(gain) for gain in np.linspace(0.5, 1, seconds // 10)]
    extractor = EnergyExtractor(window_seconds)
    complete, subsampled = extractor.extract(blocks, SAMPLE_RATE), extract_subsampled(extractor, blocks, SAMPLE_RATE)
    all_energies = complete.stats.frame_features["energy"].tolist()
    indices = np.array([all_energies.index(energy) for energy in subsampled.stats.frame_features["energy"]])
    expected_count = min(len(all_energies), 12)
    positions = (indices + 0.5) * expected_count / len(all_energies)
    assert positions == pytest.approx(np.arange(expected_count) + 0.5, abs=0.5)
    assert subsampled.quality == complete.quality
