"""Evaluation of a speaker bundle."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from eigenvox.engine.arrays import Integers
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.extraction import VoiceprintArchive, extract_at_durations
from eigenvox.trainer.evaluation.results import GENDERS, DurationResult, Evaluation, ScoredEvaluation, Summary
from eigenvox.trainer.evaluation.scoring import score_trials
from eigenvox.trainer.evaluation.speaker_scores import SpeakerScores
from eigenvox.trainer.evaluation.trials import (
    TrialList,
    count_same_session_targets,
    get_speaker_indices,
    require_both_classes,
)
from eigenvox.trainer.workspace import Workspace


def evaluate_speakers(
    workspace: Workspace,
    bundle: Bundle,
    data: str,
    recordings: Sequence[Recording],
    trials: TrialList,
    durations: Sequence[float | None],
) -> ScoredEvaluation[SpeakerScores]:
    """Enroll models from whole recordings, and score tests truncated to each of `durations`, in seconds."""
    require_both_classes(trials, data)
    system = SpeakerSystem.load(bundle)
    enrollments, *tests = extract_at_durations(workspace, bundle, recordings, [None, *durations])
    is_readable = enrollments.is_readable
    can_enroll = np.array([is_readable[list(rows)].any() for rows in trials.enrollments])
    trials = trials.select(can_enroll[trials.model] & is_readable[trials.test])
    require_both_classes(trials, f"{data}, without its {len(enrollments.errors)} unreadable recordings,")

    speakers = _infer_speaker_indices(recordings, trials)
    scores = [SpeakerScores(trials, llrs, speakers) for llrs in score_trials(system, trials, enrollments, tests)]
    results = [
        _build_result(duration_scores, seconds, recordings, enrollments)
        for duration_scores, seconds in zip(scores, durations, strict=True)
    ]
    evaluation = Evaluation.from_results(bundle, data, recordings, enrollments.errors, results)
    evaluation.same_session_targets = count_same_session_targets(recordings, trials)
    return ScoredEvaluation(evaluation, scores)


def _infer_speaker_indices(recordings: Sequence[Recording], trials: TrialList) -> Integers:
    """Return each recording's speaker index: the connected components of shared labels and target trials."""
    labels = get_speaker_indices(recordings)
    targets = trials.select(trials.is_target)
    edges = (np.ones(len(targets)), (labels[targets.first_enrollment], labels[targets.test]))
    speakers: Integers = connected_components(coo_array(edges, (len(labels),) * 2), directed=False)[1][labels]
    return speakers


def _build_result(
    scores: SpeakerScores, seconds: float | None, recordings: Sequence[Recording], enrollments: VoiceprintArchive
) -> DurationResult:
    overall = scores.compute_summary()

    def summarize_groups(labels: Sequence[str], get_title: Callable[[str, str], str]) -> dict[str, Summary]:
        """Group the trials by `get_title(enrollment_label, test_label)`, and summarize each group."""
        names, label_indices = np.unique(labels, return_inverse=True)
        titles = [get_title(enrollment_label, test_label) for enrollment_label in names for test_label in names]
        pairs = label_indices[scores.trials.first_enrollment] * len(names) + label_indices[scores.trials.test]
        groups = {name: scores.select((np.array(titles) == name)[pairs]) for name in sorted(set(titles)) if name}
        return {
            name: overall if len(group.trials) == len(scores.trials) else group.compute_summary()
            for name, group in groups.items()
            if group.trials.has_both_classes
        }

    genders = [GENDERS.get(recording.gender, "") for recording in recordings]
    return DurationResult(
        **dict(overall),
        seconds=seconds,
        by_gender=summarize_groups(genders, lambda enrollment_label, _: str(enrollment_label)),
        by_condition=summarize_groups(
            enrollments.conditions,
            lambda enrollment_label, test_label: str(enrollment_label) if enrollment_label == test_label else "mixed",
        ),
    )
