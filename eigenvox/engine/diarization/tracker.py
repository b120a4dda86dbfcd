"""Online diarization of one stream, in blocks of bounded length.

The clusters of a block merge with each other and with earlier voices. The speaker system scores only the pairs that
the first stage finds different, so a recording with one voice is usually extracted once, as it is without diarization.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats, Integers, Mask
from eigenvox.engine.diarization.clustering import Centroid, cluster_segments, compute_similarities, find_forced_merge
from eigenvox.engine.diarization.non_speech import compute_speech_logit, find_speech_clusters
from eigenvox.engine.diarization.segments import Segments
from eigenvox.engine.extractors.online_extractor import StatsAccumulator
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Turn, Voice, Voiceprint
from eigenvox.engine.extractors.wideband import select_frames
from eigenvox.engine.extractors.windows import WindowCache
from eigenvox.engine.quality import Quality
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.engine.vad.detector import FRAMES_PER_SECOND

BLOCK_SECONDS = 60  # of speech
MAX_VOICES = 8
MAX_PAUSE_IN_TURN_SECONDS = 1
# Two clusters are one voice if the system's LLR plus this multiple of their similarity reaches a threshold.
SIMILARITY_WEIGHT = 3
# That term is bounded, because the first stage also separates channels, more surely the longer they last.
MIN_SIMILARITY_TERM = -7
MERGE_THRESHOLD = 0
LAST_MERGE_THRESHOLD = -4  # for the only two clusters of a recording, since most recordings have one voice


@dataclass(frozen=True, eq=False)
class SpeechFrames:
    """VAD frames of speech, concatenated."""

    samples: Floats
    wideband_samples: Floats | None  # the same frames at 16 kHz
    frame_indices: Integers  # from the start of the stream

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        wideband = [part.wideband_samples for part in parts if part.wideband_samples is not None]
        return cls(
            np.concatenate([part.samples for part in parts]),
            np.concatenate(wideband) if wideband else None,
            np.concatenate([part.frame_indices for part in parts]),
        )

    def select_samples(self, mask: Mask) -> tuple[Floats, Floats | None]:
        """Return the samples and the wideband samples of the frames in `mask`."""
        if mask.all():
            return self.samples, self.wideband_samples
        wideband = None if self.wideband_samples is None else select_frames(self.wideband_samples, np.flatnonzero(mask))
        return self.samples.reshape(len(mask), -1)[mask].ravel(), wideband


@dataclass(frozen=True, eq=False)
class _Cluster:
    """A voice or a part of one: frames of the current block, and its statistics from earlier blocks."""

    centroid: Centroid
    mask: Mask  # over the frames of the current block
    accumulators: tuple[StatsAccumulator, ...] = ()  # of earlier blocks; later speech goes to the first
    earlier_frame_count: int = 0
    earlier_turns: tuple[Turn, ...] = ()

    def __add__(self, other: _Cluster) -> _Cluster:
        return _Cluster(
            self.centroid + other.centroid,
            self.mask | other.mask,
            self.accumulators + other.accumulators,
            self.earlier_frame_count + other.earlier_frame_count,
            self.earlier_turns + other.earlier_turns,
        )

    @property
    def frame_count(self) -> int:
        return self.earlier_frame_count + int(self.mask.sum())

    def list_turns(self, frame_indices: Integers) -> tuple[Turn, ...]:
        """Return the turns in time order. A turn ends at a long pause, or where another voice speaks."""
        rows = np.flatnonzero(self.mask)
        frames = frame_indices[rows]
        breaks = np.flatnonzero((np.diff(rows) > 1) | (np.diff(frames) > MAX_PAUSE_IN_TURN_SECONDS * FRAMES_PER_SECOND))
        runs = np.split(frames, breaks + 1) if len(frames) else []
        turns = (Turn(int(run[0]) / FRAMES_PER_SECOND, int(run[-1] + 1) / FRAMES_PER_SECOND) for run in runs)
        return tuple(sorted([*self.earlier_turns, *turns]))


class VoiceTracker:
    """Holds at most BLOCK_SECONDS of speech and one VAD block. With `has_wideband`, input is also at 16 kHz."""

    def __init__(self, system: SpeakerSystem, has_wideband: bool) -> None:
        self._system, self._has_wideband = system, has_wideband
        self._cache = WindowCache()
        self._block: list[SpeechFrames] = []
        self._voices: list[_Cluster] = []  # of the finished blocks
        self._speech_logit = -np.inf  # the highest of the finished blocks
        self._sample_rate = system.extractor.preprocessing.sample_rate

    def append(self, speech: SpeechFrames, quality: Quality) -> None:
        """Add `speech` that the VAD will not revise. `quality` is that of the stream so far."""
        self._block.append(speech)
        if sum(len(part.frame_indices) for part in self._block) < BLOCK_SECONDS * FRAMES_PER_SECOND:
            return
        block, self._block = SpeechFrames.concatenate(self._block), []
        self._voices = [self._finish_block(cluster, block) for cluster in self._find_clusters(block, quality)]
        self._speech_logit = max(self._speech_logit, compute_speech_logit(block.samples, self._sample_rate))
        self._cache.evict_unused()

    def compute_voices(self, provisional_speech: SpeechFrames, quality: Quality, omitted_seconds: float) -> list[Voice]:
        """Return the voices in order of first turn, as if the stream ended with `provisional_speech`.

        The last `omitted_seconds` of speech are left out, except those in a finished block.
        """
        block = SpeechFrames.concatenate([*self._block, provisional_speech])
        mask = np.arange(len(block.frame_indices), 0, -1) > round(omitted_seconds * FRAMES_PER_SECOND)
        block = SpeechFrames(*block.select_samples(mask), block.frame_indices[mask])
        voiceprints_and_turns = [
            (self._compute_voiceprint(cluster, block, quality), cluster.list_turns(block.frame_indices))
            for cluster in self._find_clusters(block, quality)
        ]
        self._cache.evict_unused()
        return [
            Voice(index, *voice)
            for index, voice in enumerate(sorted(voiceprints_and_turns, key=lambda voice: voice[1]))
        ]

    def _find_clusters(self, block: SpeechFrames, quality: Quality) -> list[_Cluster]:
        clusters = [replace(voice, mask=np.zeros(len(block.frame_indices), bool)) for voice in self._voices]
        if len(block.frame_indices):
            clusters += self._cluster_block(block)

        voiceprints: dict[_Cluster, Voiceprint] = {}
        while len(clusters) > 1:
            centroids = [cluster.centroid for cluster in clusters]
            similarities = compute_similarities(centroids)
            if not (pair := find_forced_merge(centroids, similarities)):
                for cluster in clusters:
                    if cluster not in voiceprints:
                        voiceprints[cluster] = self._compute_voiceprint(cluster, block, quality)
                scores = self._compute_llrs([voiceprints[cluster] for cluster in clusters])
                scores = scores + np.maximum(SIMILARITY_WEIGHT * similarities, MIN_SIMILARITY_TERM)
                np.fill_diagonal(scores, -np.inf)
                threshold = LAST_MERGE_THRESHOLD if len(clusters) == 2 else MERGE_THRESHOLD
                if scores.max() < threshold and len(clusters) <= MAX_VOICES:
                    break
                pair = divmod(int(scores.argmax()), len(clusters))
            first, second = clusters[min(pair)], clusters.pop(max(pair))
            merged = clusters[min(pair)] = first + second
            if first in voiceprints and second in voiceprints:  # the sum approximates extracting again
                voiceprints[merged] = Voiceprint.from_sum([voiceprints[first], voiceprints[second]])
        return clusters

    def _cluster_block(self, block: SpeechFrames) -> list[_Cluster]:
        """Return the first stage's clusters of the non-empty `block`, without those that are not speech."""
        segments = Segments.from_speech(block.samples, block.frame_indices, self._sample_rate)
        labels, centroids = cluster_segments(segments)
        frame_labels = np.repeat(labels, np.diff(segments.boundaries))
        clusters = [_Cluster(centroid, frame_labels == label) for label, centroid in enumerate(centroids)]
        if len(clusters) + len(self._voices) == 1:
            return clusters
        logits = [compute_speech_logit(block.select_samples(one.mask)[0], self._sample_rate) for one in clusters]
        return list(compress(clusters, find_speech_clusters(logits, self._speech_logit)))

    def _compute_llrs(self, voiceprints: Sequence[Voiceprint]) -> Floats:
        models = self._system.enroll([[voiceprint] for voiceprint in voiceprints])
        llrs = self._system.compute_llr(models, self._system.prepare_tests(voiceprints))
        return (llrs + llrs.T) / 2

    def _compute_voiceprint(self, cluster: _Cluster, block: SpeechFrames, quality: Quality) -> Voiceprint:
        stats = self._get_accumulator(cluster).compute_total(*block.select_samples(cluster.mask))
        stats += self._sum_other_accumulators(cluster)
        return Voiceprint(stats, replace(quality, speech_seconds=cluster.frame_count / FRAMES_PER_SECOND))

    def _finish_block(self, cluster: _Cluster, block: SpeechFrames) -> _Cluster:
        """Move the cluster's frames of `block` into one accumulator, so that the block can be discarded."""
        accumulator = self._get_accumulator(cluster)
        accumulator.append(*block.select_samples(cluster.mask))
        accumulator.add_stats(self._sum_other_accumulators(cluster))
        turns = cluster.list_turns(block.frame_indices)
        return _Cluster(cluster.centroid, np.zeros(0, bool), (accumulator,), cluster.frame_count, turns)

    def _get_accumulator(self, cluster: _Cluster) -> StatsAccumulator:
        if cluster.accumulators:
            return cluster.accumulators[0]
        return StatsAccumulator(self._system.extractor, self._has_wideband, self._cache)

    def _sum_other_accumulators(self, cluster: _Cluster) -> AccumulatedStats:
        empty = np.zeros(0, np.float32)
        return sum((other.compute_total(empty, empty) for other in cluster.accumulators[1:]), AccumulatedStats())
