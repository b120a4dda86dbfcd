"""Closed-set evaluation of a language bundle, over the languages in the data."""

from collections.abc import Sequence

import numpy as np

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import DataError
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.extraction import VoiceprintArchive, extract_at_durations
from eigenvox.trainer.evaluation.language_scores import LanguageTestScores
from eigenvox.trainer.evaluation.results import GENDERS, DurationResult, Evaluation, ScoredEvaluation, Summary
from eigenvox.trainer.evaluation.trials import get_speaker_indices
from eigenvox.trainer.workspace import Workspace


def evaluate_languages(
    workspace: Workspace, bundle: Bundle, data: str, recordings: Sequence[Recording], durations: Sequence[float | None]
) -> ScoredEvaluation[LanguageTestScores]:
    """Score each recording at each of `durations`, in seconds. `data` is the data set's display name."""
    system = LanguageSystem.load(bundle)
    languages = sorted({recording.language for recording in recordings})
    if unknown_languages := [language for language in languages if language not in system.languages]:
        supported = ", ".join(system.languages)
        raise DataError(
            f"{bundle.header.name} does not support {', '.join(unknown_languages)}. Its languages are {supported}."
        )
    if len(languages) < 2:
        raise DataError(f"{data} has only one language, but a closed-set evaluation needs at least two.")

    archives = extract_at_durations(workspace, bundle, recordings, durations)
    errors = archives[0].errors
    if len(errors) == len(recordings):
        raise DataError(f"No recording in {data} can be read. {recordings[0].name}: {errors[0]}")
    rows = np.array([row for row in range(len(recordings)) if row not in errors])
    truth = np.array([languages.index(recordings[row].language) for row in rows.tolist()])
    speakers = get_speaker_indices(recordings)[rows]

    scores, results = [], []
    for seconds, archive in zip(durations, archives, strict=True):
        posteriors = [system.compute_posteriors([archive[row]], languages) for row in rows.tolist()]
        raw_probabilities = np.concatenate(posteriors, dtype=np.float64)
        raw_probabilities[~archive.has_speech[rows]] = np.nan
        scores.append(LanguageTestScores(languages, rows, raw_probabilities, truth, speakers))
        results.append(_build_result(scores[-1], seconds, recordings, archives[0]))
    return ScoredEvaluation(Evaluation.from_results(bundle, data, recordings, errors, results), scores)


def _build_result(
    scores: LanguageTestScores, seconds: float | None, recordings: Sequence[Recording], archive: VoiceprintArchive
) -> DurationResult:
    def summarize_groups(labels: Sequence[str]) -> dict[str, Summary]:
        test_labels = np.array(labels)[scores.rows]
        return {
            name: scores.select(test_labels == name).compute_summary()
            for name in sorted(set(test_labels.tolist()))
            if name
        }

    return DurationResult(
        **dict(scores.compute_summary()),
        seconds=seconds,
        by_gender=summarize_groups([GENDERS.get(recording.gender, "") for recording in recordings]),
        by_condition=summarize_groups(archive.conditions),
        confusion=scores.compute_confusion_matrix(),
    )
