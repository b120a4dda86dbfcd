"""The entry points of `eigenvox evaluate`: read the data, then evaluate each bundle."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.audio_cache import get_size_and_mtime
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.languages import evaluate_languages
from eigenvox.trainer.evaluation.results import ScoredEvaluation
from eigenvox.trainer.evaluation.speakers import evaluate_speakers
from eigenvox.trainer.evaluation.trial_list import read_trial_list
from eigenvox.trainer.evaluation.trials import TrialList, generate_default_trials
from eigenvox.trainer.workspace import Workspace, open_workspace

MIN_PARALLEL_BYTES = 10_000_000  # with less audio, process start-up costs more than parallelism saves


def read_evaluation_data(
    bundles: Sequence[Bundle],
    data: Path,
    trial_list: Path | None,
    enrollment_data: Path | None,
    decode_options: DecodeOptions,
) -> tuple[list[Recording], TrialList | None]:
    """Return the recordings in `data` and, for speaker bundles, the trials.

    `trial_list` replaces the default trials. `enrollment_data` holds its enrollment recordings, if `data` does not.
    """
    task = bundles[0].header.task
    for bundle in bundles:
        bundle.require_task(task)
    if enrollment_data and not trial_list:
        raise DataError("--enrolments needs --trials, which pairs each model with its tests.")
    if trial_list:
        bundles[0].require_task("speaker")
        enrollment_recordings = read_manifest(enrollment_data, None, decode_options) if enrollment_data else None
        return read_trial_list(trial_list, read_manifest(data, None, decode_options), enrollment_recordings)
    recordings = read_manifest(data, task, decode_options)
    return recordings, generate_default_trials(recordings) if task == "speaker" else None


def evaluate_bundle(
    bundle: Bundle,
    data: str,
    recordings: Sequence[Recording],
    trials: TrialList | None,
    durations: Sequence[float | None],
    workers: int | None = None,
) -> ScoredEvaluation[Any]:
    """Evaluate `bundle` at each test duration in seconds (None is the whole recording).

    `data` is the data set's display name. `trials` is None for a language bundle. `workers` is the process count.
    """
    with open_temporary_workspace(recordings, workers) as workspace:
        if trials is None:
            return evaluate_languages(workspace, bundle, data, recordings, durations)
        return evaluate_speakers(workspace, bundle, data, recordings, trials, durations)


@contextmanager
def open_temporary_workspace(recordings: Sequence[Recording], workers: int | None) -> Iterator[Workspace]:
    """Yield a workspace whose cache, including the voiceprints, is a private directory that is deleted on exit."""
    paths = {recording.path for recording in recordings}
    workers = workers or (1 if sum(get_size_and_mtime(path)[0] for path in paths) < MIN_PARALLEL_BYTES else None)
    with TemporaryDirectory(prefix="eigenvox-") as directory, open_workspace(Path(directory), workers) as workspace:
        yield workspace
