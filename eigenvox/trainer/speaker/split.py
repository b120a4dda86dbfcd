"""Validates training and calibration data, and holds speakers out of training for calibration."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import Shard, filter_shards, list_recordings
from eigenvox.trainer.speaker.recipe import SpeakerRecipe

MIN_SPEAKERS = 4  # training and calibration each need this many speakers with two or more recordings
MIN_IMPOSTOR_POOL_SIZE = 20
HELD_OUT_FRACTION = 0.2
MAX_HELD_OUT_SPEAKERS = 200


def select_held_out_speakers(
    recipe: SpeakerRecipe, recordings: Sequence[Recording], calibration_recordings: Sequence[Recording] | None
) -> set[str]:
    """Return the speakers of `recordings` to calibrate on instead of training on.

    Languages with few speakers are held out entirely first, so that calibration includes out-of-domain speech.
    """
    eligible = _find_multi_recording_speakers(recordings)
    count = min(recipe.calibration.held_out_speakers, round(HELD_OUT_FRACTION * len(eligible)))
    if calibration_recordings is None:
        count = max(count, MIN_SPEAKERS, min(MAX_HELD_OUT_SPEAKERS, round(HELD_OUT_FRACTION * len(eligible))))
    elif count < MIN_SPEAKERS:
        return set()
    rng = np.random.default_rng(recipe.seed)
    speaker_languages = {recording.speaker: recording.language for recording in recordings if recording.speaker}
    language_sizes = Counter(speaker_languages[speaker] for speaker in eligible)
    languages: set[str] = set()
    for language in rng.permutation(sorted(language_sizes)).tolist():
        if language and sum(language_sizes[selected] for selected in (*languages, language)) <= count * 2 / 3:
            languages.add(language)
    held_out = {speaker for speaker, language in speaker_languages.items() if language in languages}
    remaining = rng.permutation(sorted(eligible - held_out)).tolist()
    return held_out | set(remaining[: count - len(held_out & eligible)])


def split_single_recording_speakers(shards: list[Shard]) -> tuple[list[Shard], list[Shard]]:
    """Return the shards of speakers with several recordings, and of those with one, who can only be impostors.

    Fewer than `MIN_IMPOSTOR_POOL_SIZE` of the latter stay in the first list.
    """
    multi_recording = _find_multi_recording_speakers(list_recordings(shards))
    impostor_shards = filter_shards(shards, lambda recording: recording.speaker not in multi_recording)
    if len(list_recordings(impostor_shards)) < MIN_IMPOSTOR_POOL_SIZE:
        return shards, []
    return filter_shards(shards, lambda recording: recording.speaker in multi_recording), impostor_shards


def validate_training_data(recipe: SpeakerRecipe, recordings: Sequence[Recording], held_out: set[str]) -> None:
    """Raise `DataError` unless `recordings`, less the `held_out` speakers, have enough speakers for `recipe`."""
    if not _find_multi_recording_speakers(recordings):
        raise DataError("No speaker has two recordings, so within-speaker variability cannot be estimated.")
    speaker_count = len(_find_multi_recording_speakers(recordings) - held_out)
    summary = f"the data has {speaker_count} speakers with two recordings or more"
    summary += f", after {len(held_out)} are held out for calibration" if held_out else ""
    if speaker_count < MIN_SPEAKERS:
        raise DataError(f"Training needs at least {MIN_SPEAKERS} speakers, and {summary}.")
    for scorer in recipe.scorers:
        if scorer.kind == "vector" and scorer.lda >= speaker_count:
            raise DataError(
                f"LDA to {scorer.lda} dimensions needs more than {scorer.lda} speakers, and {summary}. "
                "Add speakers, or lower `lda` in the recipe."
            )


def validate_calibration_data(recordings: Sequence[Recording], training_recordings: Sequence[Recording]) -> None:
    """Raise `DataError` if `recordings` have too few speakers, or a speaker of `training_recordings`."""
    if (speaker_count := len(_find_multi_recording_speakers(recordings))) < MIN_SPEAKERS:
        raise DataError(
            f"Calibration needs {MIN_SPEAKERS} speakers with two recordings or more, and has {speaker_count}."
        )
    training_speakers = {recording.speaker for recording in training_recordings} - {""}
    if overlap := training_speakers.intersection(recording.speaker for recording in recordings):
        raise DataError(
            f"{len(overlap)} speakers, such as {min(overlap)}, are in both the training and the calibration data, "
            "which would make the scores overconfident. Remove them from one."
        )


def _find_multi_recording_speakers(recordings: Sequence[Recording]) -> set[str]:
    counts = Counter(recording.speaker for recording in recordings)
    return {speaker for speaker, count in counts.items() if speaker and count > 1}
