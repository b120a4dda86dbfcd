"""Score files in Kaldi's three-column text format."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.language_scores import LanguageTestScores
from eigenvox.trainer.evaluation.results import ScoredEvaluation
from eigenvox.trainer.evaluation.speaker_scores import SpeakerScores


def write_score_files(directory: Path, scored: ScoredEvaluation[Any], recordings: Sequence[Recording]) -> None:
    """Write one file per duration into `directory`, with lines `MODEL TEST LLR` or `LANGUAGE TEST PROBABILITY`."""
    evaluation, names = scored.evaluation, [recording.name for recording in recordings]
    stem = re.sub(r"[^\w.-]", "_", f"{evaluation.bundle}.{evaluation.fingerprint[:8]}")
    for result, scores in zip(evaluation.results, scored.scores, strict=True):
        duration = "whole" if result.seconds is None else f"{result.seconds:g}s"
        with (directory / f"{stem}.{duration}.scores").open("w", encoding="utf-8", newline="\n") as file:
            for model, test, score in _iter_score_rows(scores):
                separator = "\t" if " " in model or " " in names[test] else " "
                file.write(f"{model}{separator}{names[test]}{separator}{score:.6g}\n")


def _iter_score_rows(scores: SpeakerScores | LanguageTestScores) -> Iterator[tuple[str, int, float]]:
    if isinstance(scores, SpeakerScores):
        models = (scores.trials.model_names[model] for model in scores.trials.model.tolist())
        yield from zip(models, scores.trials.test.tolist(), scores.llrs.tolist(), strict=True)
        return
    for test, probabilities in zip(scores.rows.tolist(), scores.probabilities.tolist(), strict=True):
        for language, probability in zip(scores.languages, probabilities, strict=True):
            yield language, test, probability
