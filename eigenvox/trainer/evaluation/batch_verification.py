"""Verification results for every trial of a list. Each recording is extracted once, in parallel."""

import math
from collections.abc import Iterator, Sequence

from eigenvox.engine.quality import Quality
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.results import VerificationResult
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.evaluate import open_temporary_workspace
from eigenvox.trainer.evaluation.extraction import extract_at_durations
from eigenvox.trainer.evaluation.scoring import score_trials
from eigenvox.trainer.evaluation.trials import TrialList


def verify_trials(
    system: SpeakerSystem, recordings: Sequence[Recording], trials: TrialList, costs: Costs, workers: int | None = None
) -> tuple[Iterator[VerificationResult | str], list[str]]:
    """Return the result of each trial in order, and an error message for each unreadable recording.

    A result has the quality of its test. It is an error message if the test, or every recording of the enrollment, is
    unreadable. `workers` is the process count.
    """
    with open_temporary_workspace(recordings, workers) as executor:
        (voiceprints,) = extract_at_durations(executor, system.bundle, recordings, [None])
        (llrs,) = score_trials(system, trials, voiceprints, [voiceprints])
    errors = {row: f"{recordings[row].name}: {message}" for row, message in voiceprints.errors.items()}
    model_errors = [errors[rows[0]] if errors.keys() >= set(rows) else None for rows in trials.enrollments]

    def create_result(model: int, test: int, llr: float) -> VerificationResult | str:
        if not isinstance(quality := voiceprints.outcomes[test], Quality):
            return errors[test]
        return model_errors[model] or VerificationResult.from_score(
            "not_enough_speech" if math.isnan(llr) else llr, quality, costs, system.bundle.header.fingerprint
        )

    return map(create_result, trials.model.tolist(), trials.test.tolist(), llrs.tolist(), strict=False), list(
        errors.values()
    )
