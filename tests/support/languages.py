"""Voiceprints of synthetic languages."""

from tests.support.voices import SAMPLE_RATE, synthesize_speech


def extract_voiceprints(system, language, speaker_indices, seconds=4):
    """Return one voiceprint for each of `speaker_indices`. No training corpus contains those speakers."""
    recordings = (synthesize_speech(f"new{index}", seconds, language=language) for index in speaker_indices)
    return [system.extractor.extract([samples], SAMPLE_RATE) for samples in recordings]
