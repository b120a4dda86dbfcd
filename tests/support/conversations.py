"""Mono calls with known turns, cut from the demo clips. The shipped models tell these voices apart."""

import numpy as np
import soundfile

from eigenvox.demo import get_clip_path
from tests.support.voices import NOISE_LEVEL, SAMPLE_RATE

DEMO_VOICES = {"ann": "ljspeech", "bob": "john"}
PAUSE_SECONDS = 0.5


def read_clip(speaker, role="enrol"):
    return soundfile.read(get_clip_path(DEMO_VOICES[speaker], role), dtype="float32")[0]


def read_clip_bytes(speaker):
    return get_clip_path(DEMO_VOICES[speaker], "enrol").read_bytes()


def mix_conversation(*turns):
    """Each of `turns` is (speaker, seconds), continues that speaker's test clip, and is followed by PAUSE_SECONDS."""
    rng, parts = np.random.default_rng(0), []
    remaining = {speaker: read_clip(speaker, "test") for speaker in DEMO_VOICES}
    for speaker, seconds in turns:
        turn, remaining[speaker] = np.split(remaining[speaker], [seconds * SAMPLE_RATE])
        parts += [turn, NOISE_LEVEL * rng.standard_normal(round(PAUSE_SECONDS * SAMPLE_RATE), np.float32)]
    return np.concatenate(parts)
