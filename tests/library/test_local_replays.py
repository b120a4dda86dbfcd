"""Replay detection in the local Python API."""

import eigenvox
from tests.support.voices import encode_wav, synthesize_speech

SAMPLES = synthesize_speech("ann", 8)


def test_verify_rejects_a_replay_of_a_saved_voiceprint_and_compare_does_not(model):
    voiceprint = eigenvox.Voiceprint.from_bytes(model.extract_voiceprint(encode_wav(SAMPLES)).to_bytes())
    replay = encode_wav(SAMPLES[12_345:])
    verification, comparison = model.verify([voiceprint], replay), model.compare(voiceprint, replay)
    assert (verification.decision, verification.reason) == ("reject", "replay_detected")
    assert (comparison.decision, comparison.reason, comparison.llr) == ("accept", None, verification.llr)
