"""Scores a sample of enrolled speakers against each other, and assigns a margin to every speaker from the result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import batched
from typing import NamedTuple

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.batches import SpeakerModels, TrialTests
from eigenvox.engine.speaker.gmm_ubm import GmmUbmScorer
from eigenvox.engine.speaker.margin import MarginEstimate, estimate_margins
from eigenvox.engine.speaker.system import SpeakerSystem

MAX_SAMPLE_SIZE = 256  # speakers
NEIGHBOR_COUNT = 3
SCORING_BATCH_SIZE = 64  # models


class SampleMember(NamedTuple):
    """One sampled speaker, as both sides of a trial."""

    speaker_id: str
    model: SpeakerModels
    test: TrialTests


@dataclass(frozen=True, eq=False)
class GalleryMargins:
    """The margins that one sample of N speakers gives."""

    estimate: MarginEstimate
    _index_by_id: dict[str, int]
    _index_queries: Floats  # [N, width]

    def get_speaker_margins(self, speaker_ids: Sequence[str], index_vectors: Floats) -> Floats:
        """Return the margin [M] of each of `speaker_ids`, whose search index vectors are `index_vectors` [M, width].

        A speaker outside the sample gets the mean margin of the most similar members. Finding these with the index
        vectors is much cheaper than scoring the speaker against the sample.
        """
        member_margins = self.estimate.speaker_margins
        if not member_margins.any():
            return np.zeros(len(speaker_ids))
        indices = np.array([self._index_by_id.get(speaker_id, -1) for speaker_id in speaker_ids])
        if indices.min() >= 0:
            return member_margins[indices]
        similarities = index_vectors.astype(np.float32, copy=False) @ self._index_queries.T
        rows, totals = np.arange(len(indices)), np.zeros(len(indices))
        for _ in range(NEIGHBOR_COUNT):  # several times faster than argpartition
            neighbors = similarities.argmax(axis=1)
            totals += member_margins[neighbors]
            similarities[rows, neighbors] = -np.inf
        return np.where(indices >= 0, member_margins[indices], (totals / NEIGHBOR_COUNT).round(2))


class SampleScorer:
    """Scores stored voiceprints, which keep statistics and embeddings but no frames."""

    def __init__(self, system: SpeakerSystem) -> None:
        normalized_scorers = tuple(
            replace(normalized_scorer, scorer=_StatisticsScorer.from_scorer(normalized_scorer.scorer))
            if isinstance(normalized_scorer.scorer, GmmUbmScorer)
            else normalized_scorer
            for normalized_scorer in system.scorers
        )
        self._system = replace(system, scorers=normalized_scorers)

    def prepare_members(self, speakers: Sequence[tuple[str, SpeakerModels, Voiceprint]]) -> list[SampleMember]:
        """Each of `speakers` is an id, its scoring model and the voiceprint that represents it as a test."""
        if not speakers:
            return []
        tests = self._system.prepare_tests([voiceprint for _, _, voiceprint in speakers])
        # Indexing with a list copies, so that no member keeps the batch, with a deleted speaker's row, in memory.
        return [
            SampleMember(speaker_id, model, tests[[index]]) for index, (speaker_id, model, _) in enumerate(speakers)
        ]

    def compute_margins(self, members: Iterable[SampleMember]) -> GalleryMargins:
        """Score all pairs of `members` and estimate the margins. The order of `members` has no effect."""
        members = sorted(members, key=lambda member: member.speaker_id)
        llrs: Floats = np.zeros((0, 0))
        index_queries = llrs
        if members:
            tests = TrialTests.concatenate([member.test for member in members])
            batches = batched([member.model for member in members], SCORING_BATCH_SIZE, strict=False)
            llrs = np.concatenate(
                [self._system.compute_llr(SpeakerModels.concatenate(batch), tests) for batch in batches]
            )
            index_queries = self._system.compute_index_queries(tests).astype(np.float32)
        index_by_id = {member.speaker_id: index for index, member in enumerate(members)}
        return GalleryMargins(estimate_margins(llrs), index_by_id, index_queries)


@dataclass(frozen=True, eq=False)
class _StatisticsScorer(GmmUbmScorer):
    """Approximates the GMM-UBM LLR from Baum-Welch statistics, by keeping the UBM's frame alignment.

    For mean offsets m, zeroth-order statistics n and compensated first-order statistics f, the LLR per frame is
    sum_g (m_g . f_g - n_g |m_g|^2 / 2) / sum_g n_g. A test vector is the row [G, 1 + D] of n and f, per frame.
    """

    @classmethod
    def from_scorer(cls, scorer: GmmUbmScorer) -> _StatisticsScorer:
        return cls(**{field.name: getattr(scorer, field.name) for field in fields(scorer)})

    def prepare_tests(self, voiceprints: Sequence[Voiceprint]) -> Floats:
        rows = self.transform(voiceprints)
        per_frame: Floats = rows / rows[..., 0].sum(axis=1)[:, None, None]
        return per_frame

    def score(self, models: Floats, tests: Floats) -> Floats:
        squared_norms = np.square(models.reshape(len(models), *self.ubm.means.shape)).sum(axis=2)
        scores: Floats = models @ self.compute_query_vectors(tests).T - squared_norms @ tests[..., 0].T / 2
        return scores

    def compute_query_vectors(self, tests: Floats) -> Floats:
        return tests[..., 1:].reshape(len(tests), -1)
