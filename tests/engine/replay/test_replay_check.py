"""Replays in recordings with several voices."""

import numpy as np
import pytest

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.loading import load_speaker_system
from eigenvox.engine.speaker.replay_check import is_replay
from tests.support.conversations import read_clip
from tests.support.voices import SAMPLE_RATE

GREETING = read_clip("ann")[: 6 * SAMPLE_RATE]


@pytest.fixture(scope="module")
def system():
    return load_speaker_system(Bundle.load("speaker-fast"))


def extract_call(system, caller_samples):
    call = Diarizer(system).extract([np.r_[GREETING, caller_samples[: 8 * SAMPLE_RATE]]], SAMPLE_RATE)
    assert len(call.voices) == 2
    return call


def test_only_a_copy_in_the_claimed_voice_is_a_replay(system):
    enrolled_call, new_call = (extract_call(system, read_clip("bob", role)) for role in ("enrol", "test"))
    agent, caller = (voice.voiceprint for voice in enrolled_call.voices)
    assert agent.acoustic_fingerprint.frame_indices[-1] < caller.acoustic_fingerprint.frame_indices[0]
    caller_model, references = system.enroll([[caller]]), [caller.acoustic_fingerprint]
    assert is_replay(system, caller_model, references, enrolled_call)
    assert not is_replay(system, caller_model, references, new_call)

    with_greeting = [enrolled_call.acoustic_fingerprint]  # as if diarization had left the greeting in the enrollment
    assert not is_replay(system, caller_model, with_greeting, new_call)
    assert is_replay(system, system.enroll([[agent]]), with_greeting, new_call)
