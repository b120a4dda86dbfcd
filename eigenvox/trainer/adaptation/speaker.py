"""Domain adaptation of a speaker bundle. The extractor does not change, so stored voiceprints stay valid."""

from collections.abc import Sequence

import numpy as np

from eigenvox.engine.backend.calibration import Calibration
from eigenvox.engine.bundle import Bundle, Measurement, hash_speaker_id
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.errors import DataError
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.system import SpeakerSystem, serialize_backend
from eigenvox.trainer.adaptation.calls import TEST_SECONDS, Call, extract_calls
from eigenvox.trainer.adaptation.clustering import cluster_speakers
from eigenvox.trainer.adaptation.speaker_backend import AdaptationData
from eigenvox.trainer.adaptation.speaker_selection import BackendSelector
from eigenvox.trainer.adaptation.trials import AdaptationTrials
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.adaptation import Adaptation, Comparison
from eigenvox.trainer.evaluation.trials import require_both_classes
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.workspace import Workspace

MAX_USABLE_EER = 35  # percent, on whole calls; chance is 50


def adapt_speaker_bundle(
    bundle: Bundle, recordings: Sequence[Recording], workspace: Workspace, diarizer: Diarizer | None = None
) -> tuple[Bundle, Adaptation]:
    """Return `bundle` adapted to `recordings`, and a report. Either all recordings have a speaker label, or none."""
    system = SpeakerSystem.load(bundle)
    calls = extract_calls(workspace, diarizer or Diarizer(system), recordings)
    with workspace.console.status("Adapting"):
        return (_adapt_with_labels if recordings[0].speaker else _adapt_without_labels)(system, calls)


def _adapt_without_labels(system: SpeakerSystem, calls: Sequence[Call]) -> tuple[Bundle, Adaptation]:
    """Only existing cohorts and centers move, which restores the score distributions that the calibration expects."""
    voiceprints, speakers = [call.voiceprint for call in calls], cluster_speakers(system, calls)
    data = AdaptationData.from_voiceprints(system.scorers, voiceprints, speakers, is_labeled=False)
    if not data.can_adapt:
        raise DataError(f"{system.bundle.header.name} has no cohort or center to adapt. Label the calls' speakers.")
    normalized_scorers = data.adapt_scorers(np.arange(len(calls)))
    adaptation = Adaptation(task="speaker", data=f"{len(calls)} unlabelled calls", adapted="cohort and centring")
    return _build_bundle(system, normalized_scorers, system.calibration, calls, adaptation), adaptation


def _adapt_with_labels(system: SpeakerSystem, calls: Sequence[Call]) -> tuple[Bundle, Adaptation]:
    trials = AdaptationTrials.from_calls(calls)
    require_both_classes(trials.pairs, "The data")
    selector = BackendSelector(system, trials)
    best = selector.select_best()
    before, after = map(trials.split_by_test_length, (selector.compute_original_llrs(), best.llrs))
    adapted_parts = ", ".join(dict.fromkeys(best.candidate.adapted_parts))
    adaptation = Adaptation(
        task="speaker",
        data=f"{len(calls)} calls of {trials.speakers.max() + 1} speakers",
        adapted=f"{adapted_parts} and calibration" if adapted_parts else "calibration",
        comparisons=list(map(Comparison.from_speaker_scores, TEST_SECONDS, before, after, strict=True)),
    )
    if (eer := adaptation.comparisons[0].after["eer"]) > MAX_USABLE_EER:
        raise DataError(
            f"These speakers cannot be told apart: the EER is {eer:.0f}%, near chance. Check that the labels are "
            "correct, and that each recording contains only the caller (see --channel)."
        )
    calibration = selector.fit_calibration(best.candidate)
    return _build_bundle(system, best.candidate.normalized_scorers, calibration, calls, adaptation), adaptation


def _build_bundle(
    system: SpeakerSystem,
    normalized_scorers: Sequence[NormalizedScorer],
    calibration: Calibration,
    calls: Sequence[Call],
    adaptation: Adaptation,
) -> Bundle:
    header = system.bundle.header
    speakers = {hash_speaker_id(call.recording.speaker) for call in calls if call.recording.speaker}
    measured = [
        Measurement(
            data=f"{adaptation.data}, cross-validated", seconds=comparison.speech_seconds, figures=comparison.after
        )
        for comparison in adaptation.comparisons
    ]
    card = header.card.model_copy(
        update={
            "calibrated_on": f"{header.card.calibrated_on}; then {adaptation.data}",
            "seen_speakers": sorted(speakers.union(header.card.seen_speakers)),
            "measured": measured,  # the original's metrics do not apply to the new back end
        }
    )
    arrays = system.bundle.arrays | serialize_backend(normalized_scorers, calibration)
    return Bundle.create(SpeakerRecipe.from_bundle(system.bundle), arrays, card, header.extractor_fingerprint)
