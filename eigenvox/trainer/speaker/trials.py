"""Calibration trials: crops of each recording as enrollments and tests, against its most similar impostors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import batched
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats, Integers, Mask
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker import scoring
from eigenvox.engine.speaker.batches import SpeakerModels, TrialTests
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import Shard, Utterance
from eigenvox.trainer.speaker.recipe import CalibrationRecipe
from eigenvox.trainer.workspace import CacheEntry, Workspace

MAX_UTTERANCES = 1500  # per calibration pool
MAX_TRIALS = 60_000  # per calibration pool, for each of target and impostor trials
MAX_ENROLLMENT_RECORDINGS = 4
BATCH_SIZE = 256


@dataclass(frozen=True, eq=False)
class ScoredTrials:
    """N trials of K scorers, with everything that calibration reads."""

    scores: Floats  # [N, K], normalized
    cohort_stats: Floats  # [N, K, 2]: the sum over both sides
    model_measures: Floats  # [N, quality measures]
    test_measures: Floats
    is_target: Mask  # [N]
    weights: Floats  # [N]: relative, among the targets and among the impostors

    @classmethod
    def from_indices(
        cls,
        scores: Floats,
        models: SpeakerModels,
        tests: TrialTests,
        model_indices: Integers,
        test_indices: Integers,
        is_target: Mask,
        weight: float = 1,
    ) -> Self:
        """Select trials from `scores` [K, models, tests]. The indices and `is_target` have one shape."""
        return cls(
            np.moveaxis(scores, 0, -1)[model_indices, test_indices],
            models.cohort_stats[model_indices] + tests.cohort_stats[test_indices],
            models.quality_measures[model_indices],
            tests.quality_measures[test_indices],
            is_target,
            np.full(is_target.shape, weight),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class CropVoiceprints:
    """One utterance's voiceprints, at each duration that it has enough speech for, shortest first."""

    recording: Recording
    enrollments: list[Voiceprint]
    tests: list[Voiceprint]


def extract_pool_crops(
    workspace: Workspace, shards: Sequence[Shard], extractor: Extractor, options: CalibrationRecipe, seed: int
) -> list[CropVoiceprints]:
    """Return the crops' voiceprints for the utterances of `shards`, or for a sample of `MAX_UTTERANCES`."""
    fraction = min(1, MAX_UTTERANCES / sum(len(shard.recordings) * len(shard.copies) for shard in shards))
    durations = (options.enrollment_seconds, options.test_seconds)
    entries: list[CacheEntry[list[CropVoiceprints]]] = workspace.map(
        "Calibration", extract_shard_crops, shards, extractor, *durations, fraction, seed
    )
    return [crops for entry in entries for crops in entry.load()]


def extract_shard_crops(
    shard: Shard,
    extractor: Extractor,
    enrollment_seconds: Sequence[float],
    test_seconds: Sequence[float],
    fraction: float,
    seed: int,
) -> list[CropVoiceprints]:
    rng = shard.create_rng(seed)
    sampled = (utterance for utterance in shard.iter_utterances() if rng.random() < fraction)
    return [_extract_crops(utterance, extractor, enrollment_seconds, test_seconds, rng) for utterance in sampled]


def score_trials(
    utterances: Sequence[CropVoiceprints],
    normalized_scorers: Sequence[NormalizedScorer],
    seed: int,
    target_weight: float = 1,
    impostor_weight: float = 1,
) -> ScoredTrials:
    """Score a sample of the trials among `utterances`. Each class's weights sum to its `*_weight` argument."""
    rng = np.random.default_rng(seed)
    model_sources = [[index] for index, crops in enumerate(utterances) for _ in crops.enrollments]
    enrollments = [[voiceprint] for crops in utterances for voiceprint in crops.enrollments]
    for indices in _sample_multi_recording_enrollments(utterances, rng):
        model_sources.append(indices)
        enrollments.append([utterances[index].enrollments[-1] for index in indices])
    voiceprints = [voiceprint for crops in utterances for voiceprint in crops.tests]
    models = SpeakerModels.concatenate(
        [scoring.enroll(normalized_scorers, batch) for batch in batched(enrollments, BATCH_SIZE, strict=False)]
    )
    tests = TrialTests.concatenate(
        [scoring.prepare_tests(normalized_scorers, batch) for batch in batched(voiceprints, BATCH_SIZE, strict=False)]
    )
    scores = scoring.compute_normalized_scores(normalized_scorers, models, tests)

    test_sources = np.repeat(np.arange(len(utterances)), [len(crops.tests) for crops in utterances])
    masks = build_trial_masks([crops.recording for crops in utterances])
    parts = []
    for is_target, mask, weight in zip((True, False), masks, (target_weight, impostor_weight), strict=True):
        candidates = np.flatnonzero([mask[indices][:, test_sources].all(axis=0) for indices in model_sources])
        selected = rng.permutation(candidates)[: MAX_TRIALS if weight else 0]
        model_indices, test_indices = np.divmod(selected, len(tests))
        labels, trial_weight = np.full(len(selected), is_target), weight / max(len(selected), 1)
        parts.append(
            ScoredTrials.from_indices(scores, models, tests, model_indices, test_indices, labels, trial_weight)
        )
    return ScoredTrials.concatenate(parts)


def build_trial_masks(recordings: Sequence[Recording]) -> tuple[Mask, Mask]:
    """Return the masks [recordings, recordings] of target trials and of impostor trials.

    Target trials are cross-session if the speaker has several sessions. Impostor trials match the speaker's corpus,
    gender and language where such impostors exist, because those are the difficult trials.
    """

    def match_label(label: str) -> Mask:
        codes = np.unique([getattr(recording, label) for recording in recordings], return_inverse=True)[1]
        return np.asarray(codes[:, None] == codes)

    def restrict_if_possible(pairs: Mask, preferred: Mask) -> Mask:
        return np.asarray(np.where((pairs & preferred).any(axis=1, keepdims=True), pairs & preferred, pairs))

    targets = restrict_if_possible(match_label("speaker") & ~match_label("name"), ~match_label("session"))
    impostors = ~match_label("speaker")
    for label in ("corpus", "gender", "language"):
        impostors = restrict_if_possible(impostors, match_label(label))
    return targets, impostors


def _extract_crops(
    utterance: Utterance,
    extractor: Extractor,
    enrollment_seconds: Sequence[float],
    test_seconds: Sequence[float],
    rng: np.random.Generator,
) -> CropVoiceprints:
    available = utterance.quality.speech_seconds
    durations = [sorted({min(seconds, available) for seconds in side}) for side in (enrollment_seconds, test_seconds)]
    voiceprints = {
        seconds: utterance.crop(seconds, rng).extract_voiceprint(extractor)
        for seconds in sorted({*durations[0], *durations[1]})
    }
    return CropVoiceprints(utterance.recording, *([voiceprints[seconds] for seconds in side] for side in durations))


def _sample_multi_recording_enrollments(
    utterances: Sequence[CropVoiceprints], rng: np.random.Generator
) -> Iterator[list[int]]:
    """Yield the utterance indices of about one enrollment per utterance, from its speaker's other sessions."""
    recordings = [crops.recording for crops in utterances]
    speaker_indices = defaultdict(list)
    for index, recording in enumerate(recordings):
        speaker_indices[recording.speaker].append(index)
    for recording in recordings:
        indices = rng.permutation(speaker_indices[recording.speaker]).tolist()
        other_sessions = [index for index in indices if recordings[index].session != recording.session] or indices
        by_recording = {recordings[index]: index for index in other_sessions if recordings[index] != recording}
        if len(by_recording) > 1:
            yield list(by_recording.values())[: rng.integers(2, MAX_ENROLLMENT_RECORDINGS + 1)]
