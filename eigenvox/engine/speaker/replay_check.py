"""Decides whether a test is an enrollment recording that is played again."""

from collections.abc import Sequence

from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.replay.fingerprint import AcousticFingerprint
from eigenvox.engine.replay.matching import is_copy
from eigenvox.engine.speaker.batches import SpeakerModels
from eigenvox.engine.speaker.system import SpeakerSystem


def is_replay(
    system: SpeakerSystem, model: SpeakerModels, references: Sequence[AcousticFingerprint], test: Voiceprint
) -> bool:
    """Return whether the voice of `test` that scores highest against `model` is a copy of one of `references`.

    The LLR of `test` never exceeds that voice's, so a copy in another voice, such as a prompt, cannot cause an accept.
    """
    voiceprints = [voice.voiceprint for voice in test.list_voices()]
    copies = [is_copy(voiceprint.acoustic_fingerprint, references) for voiceprint in voiceprints]
    if all(copies) or not any(copies):
        return any(copies)
    return copies[system.compute_llr(model, system.prepare_tests(voiceprints)).argmax()]
