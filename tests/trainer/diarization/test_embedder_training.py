import numpy as np
import pytest

from eigenvox.engine.diarization.embedder import compute_band_powers
from tests.support.voices import SAMPLE_RATE, synthesize_speech


def test_training_separates_speakers_better_than_the_initial_weights():
    pytest.importorskip("torch")
    from eigenvox.trainer.diarization.network import train_embedder

    powers = [compute_band_powers(synthesize_speech(f"speaker-{index}", 4), SAMPLE_RATE) for index in range(16)]
    examples = [(str(index), np.log(rows / rows.mean() + 1e-7)) for index, rows in enumerate(powers)]

    def compute_cosine_gap(step_count):
        embedder = train_embedder(examples, step_count)
        halves = np.array([embedder.compute_embeddings(rows, np.array([0, 100, 200])) for rows in powers])
        cosines = halves[:, 0] @ halves[:, 1].T
        return np.diag(cosines).mean() - cosines.mean()

    assert compute_cosine_gap(60) > compute_cosine_gap(0) + 0.3
