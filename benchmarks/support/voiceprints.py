"""Voiceprints of the corpus's recordings, extracted as the service does, and cached on disk."""

import pickle
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.support.corpus import read_samples, select_evenly
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.augmentation.recipe import ChannelSimulationRecipe
from eigenvox.trainer.augmentation.telephone_channel import simulate_telephone_channel
from eigenvox.trainer.data.recording import Recording


def load_voiceprints(
    system: SpeakerSystem,
    recordings: Sequence[Recording],
    cache_file: Path,
    *,
    simulate_channel: bool = False,
    max_seconds: int = 600,
) -> list[Voiceprint]:
    """Return the voiceprints of the first `max_seconds` of `recordings` at 8 kHz, from `cache_file` if it exists."""
    if not cache_file.exists():
        babble = np.concatenate([read_samples(recording) for recording in select_evenly(recordings, 4)])
        contents = []
        for index, recording in enumerate(recordings):
            samples = read_samples(recording)[: max_seconds * TELEPHONE_SAMPLE_RATE]
            if simulate_channel:
                rng = np.random.default_rng(index)
                samples = simulate_telephone_channel(samples, babble, ChannelSimulationRecipe(), rng)
            contents.append(Diarizer(system).extract([samples], TELEPHONE_SAMPLE_RATE).to_bytes())
        cache_file.parent.mkdir(parents=True, exist_ok=True)
        cache_file.write_bytes(pickle.dumps(contents))
    return [Voiceprint.from_bytes(content) for content in pickle.loads(cache_file.read_bytes())]
