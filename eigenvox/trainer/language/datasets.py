"""Selects and augments the training and calibration data of a language system."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest

import numpy as np

from eigenvox.engine.errors import DataError
from eigenvox.trainer.augmentation.recipe import AugmentationRecipe
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import Shard, augment_shards, filter_shards, list_recordings, read_shards
from eigenvox.trainer.language.labels import get_speaker_label
from eigenvox.trainer.language.recipe import LanguageRecipe
from eigenvox.trainer.workspace import Workspace

MIN_CALIBRATION_SPEAKERS = 3  # per language
HELD_OUT_FRACTION = 0.25
MAX_HELD_OUT_SPEAKERS = 100  # per language


def prepare_datasets(
    recipe: LanguageRecipe,
    recordings: Sequence[Recording],
    calibration_recordings: Sequence[Recording] | None,
    executor: Workspace,
) -> tuple[list[Shard], list[Shard]]:
    """Return the augmented training and calibration shards, which have no speaker in common.

    If `calibration_recordings` is None, calibration speakers are held out of `recordings`.
    """
    if calibration_recordings is None:
        calibration_recordings = _hold_out_speakers(select_labeled(recordings), np.random.default_rng(recipe.seed))
    preprocessing, sampling = recipe.extractor.preprocessing, recipe.sampling
    calibration = read_shards(executor, select_labeled(calibration_recordings), preprocessing)
    calibration = select_calibration_languages(calibration, MIN_CALIBRATION_SPEAKERS, executor)
    calibration_speakers = set(map(get_speaker_label, list_recordings(calibration)))
    training_recordings = [
        recording
        for recording in select_labeled(recordings)
        if get_speaker_label(recording) not in calibration_speakers
    ]
    if not training_recordings:
        raise DataError("Every training speaker is also in the calibration data. Use separate speakers.")
    training_recordings = limit_per_language(training_recordings, sampling.recordings_per_language)
    training = read_shards(executor, training_recordings, preprocessing)
    speakers = _group_speakers_by_language(list_recordings(training))
    if skipped_codes := sorted(code for code, labels in speakers.items() if len(labels) < sampling.min_speakers):
        cause = f"fewer than {sampling.min_speakers} speakers (sampling.fewest_speakers): {', '.join(skipped_codes)}"
        if len(speakers) - len(skipped_codes) < 2:
            raise DataError(f"Training needs at least two languages, and skips those with {cause}.")
        executor.console.print(f"Not training languages with {cause}", markup=False)
    training = augment_shards(executor, training, recipe.augmentation, recipe.seed)
    calibration_augmentation = AugmentationRecipe.model_validate(
        recipe.augmentation.model_dump() | {"lines": sampling.calibration_copy_count, "speeds": ()}
    )
    return (
        filter_shards(training, lambda recording: recording.language not in skipped_codes),
        augment_shards(executor, calibration, calibration_augmentation, recipe.seed),
    )


def select_calibration_languages(shards: list[Shard], min_speakers: int, executor: Workspace) -> list[Shard]:
    """Keep the languages in `shards` with at least `min_speakers` speakers for cross-validation, and log the others."""
    speakers = _group_speakers_by_language(list_recordings(shards))
    codes = {code for code, labels in speakers.items() if len(labels) >= min_speakers}
    if len(codes) < 2:
        counts = ", ".join(f"{code}: {len(labels)}" for code, labels in sorted(speakers.items()))
        raise DataError(
            f"Calibration needs at least two languages with {min_speakers} speakers each, and has {counts}."
        )
    if skipped_codes := sorted(speakers.keys() - codes):
        message = f"Not calibrating languages with fewer than {min_speakers} speakers: {', '.join(skipped_codes)}"
        executor.console.print(message, markup=False)
    return filter_shards(shards, lambda recording: recording.language in codes)


def limit_per_language(recordings: Sequence[Recording], max_count: int | None) -> list[Recording]:
    """Keep at most `max_count` `recordings` per language, chosen round-robin over corpora and then speakers."""
    shuffled = sorted(recordings, key=lambda recording: zlib.crc32(recording.name.encode()))
    selected: set[Recording] = set()
    for language in {recording.language for recording in recordings}:
        group = [recording for recording in shuffled if recording.language == language]
        selected.update(_interleave_groups(group, lambda recording: recording.corpus, get_speaker_label)[:max_count])
    return [recording for recording in recordings if recording in selected]


def describe_dataset(shards: Sequence[Shard]) -> str:
    """Summarize `shards` for a model card."""
    recordings = list_recordings(shards)
    minutes = sum(sum(shard.seconds) for shard in shards) / 60
    language_count = len({recording.language for recording in recordings} - {""})
    labels = f"in {language_count} languages" if language_count else "without labels"
    return f"{len(recordings)} recordings {labels}, {minutes:.0f} minutes of speech"


def _interleave_groups(recordings: Sequence[Recording], *key_functions: Callable[[Recording], str]) -> list[Recording]:
    """Order `recordings` round-robin over the groups of the first key, each ordered likewise by the remaining keys."""
    if not key_functions:
        return list(recordings)
    groups = defaultdict(list)
    for recording in recordings:
        groups[key_functions[0](recording)].append(recording)
    rounds = zip_longest(*(_interleave_groups(group, *key_functions[1:]) for group in groups.values()))
    return [recording for recording in chain.from_iterable(rounds) if recording]


def select_labeled(recordings: Sequence[Recording]) -> list[Recording]:
    """Return the `recordings` that have a language label. Raises `DataError` if there are none."""
    labeled = [recording for recording in recordings if recording.language]
    if not labeled:
        raise DataError("No recording has a language label.")
    return labeled


def _group_speakers_by_language(recordings: Sequence[Recording]) -> dict[str, set[str]]:
    speakers = defaultdict(set)
    for recording in recordings:
        speakers[recording.language].add(get_speaker_label(recording))
    return speakers


def _hold_out_speakers(recordings: Sequence[Recording], rng: np.random.Generator) -> list[Recording]:
    """Return the recordings of a random subset of speakers, from each language that has enough speakers."""
    held_out: set[str] = set()
    speakers = _group_speakers_by_language(recordings)
    for _, labels in sorted(speakers.items()):
        if len(labels) > MIN_CALIBRATION_SPEAKERS:
            count = int(np.clip(HELD_OUT_FRACTION * len(labels), MIN_CALIBRATION_SPEAKERS, MAX_HELD_OUT_SPEAKERS))
            held_out.update(rng.permutation(sorted(labels))[:count].tolist())
    if not held_out:
        raise DataError(
            f"Training needs more than {MIN_CALIBRATION_SPEAKERS} speakers per language, "
            f"and no language has more than {max(map(len, speakers.values()))}."
        )
    return [recording for recording in recordings if get_speaker_label(recording) in held_out]
