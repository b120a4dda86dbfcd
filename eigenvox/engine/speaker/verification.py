"""Single verification trials, without a store."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.replay.fingerprint import AcousticFingerprint
from eigenvox.engine.speaker.batches import SpeakerModels, TrialTests
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.diarization_results import require_one_voice
from eigenvox.engine.speaker.replay_check import is_replay
from eigenvox.engine.speaker.results import VerificationResult
from eigenvox.engine.speaker.system import SpeakerSystem

PARTY_TURN_COUNT = 4


class VoiceTests(NamedTuple):
    """The K voices of one recording."""

    tests: TrialTests
    log_priors: Floats  # [K]: of each voice being the claimed speaker, given that one is


def prepare_voice_tests(system: SpeakerSystem, test: Voiceprint) -> VoiceTests:
    """Return one test for each voice of `test`.

    A voice's prior grows with its turns, up to PARTY_TURN_COUNT: the parties are equally probable, and a prompt is not.
    """
    voices = test.list_voices()
    weights = np.clip([len(voice.turns) for voice in voices], 1, PARTY_TURN_COUNT) ** 2
    return VoiceTests(system.prepare_tests([voice.voiceprint for voice in voices]), np.log(weights / weights.sum()))


def compute_any_voice_llrs(system: SpeakerSystem, models: SpeakerModels, voices: VoiceTests) -> Floats:
    """Return for each of `models` the LLR that one of `voices` is that speaker: [models]."""
    return np.asarray(np.logaddexp.reduce(system.compute_llr(models, voices.tests) + voices.log_priors, axis=1))


def verify_voiceprint(
    system: SpeakerSystem,
    model: SpeakerModels,
    test: Voiceprint,
    costs: Costs,
    replay_references: Sequence[AcousticFingerprint] = (),
) -> VerificationResult:
    """Score `test` against `model`, which holds one speaker, and decide with `costs`.

    A replay of `replay_references` is rejected, and keeps its LLR.
    """
    fingerprint = system.bundle.header.fingerprint
    if not test.has_enough_speech:
        return VerificationResult.from_score("not_enough_speech", test.quality, costs, fingerprint)
    result = VerificationResult.from_score(
        compute_any_voice_llrs(system, model, prepare_voice_tests(system, test)).item(),
        test.quality,
        costs,
        fingerprint,
    )
    if is_replay(system, model, replay_references, test):
        return result.model_copy(update={"decision": "reject", "reason": "replay_detected"})
    return result


def verify_enrollments(
    system: SpeakerSystem, enrollments: Sequence[Voiceprint], test: Voiceprint, costs: Costs
) -> VerificationResult:
    """Verify `test` against a speaker enrolled on those of `enrollments` that have enough speech.

    The result has the quality of `test`, unless only `enrollments` have too little speech. An enrollment with
    several voices raises MultipleSpeakersError. A replay of an enrollment is rejected.
    """
    for enrollment in enrollments:
        require_one_voice(enrollment, "The enrollment recording")
    if usable := [voiceprint for voiceprint in enrollments if voiceprint.has_enough_speech]:
        references = [voiceprint.acoustic_fingerprint for voiceprint in usable]
        return verify_voiceprint(system, system.enroll([usable]), test, costs, references)
    quality = (enrollments[0] if test.has_enough_speech else test).quality
    return VerificationResult.from_score("not_enough_speech", quality, costs, system.bundle.header.fingerprint)


def compare_voiceprints(
    system: SpeakerSystem, enrollment: Voiceprint, test: Voiceprint, costs: Costs
) -> VerificationResult:
    """Verify `test` against a speaker enrolled on `enrollment` alone, with no replay check."""
    return verify_enrollments(system, [enrollment.without_acoustic_fingerprint()], test, costs)
