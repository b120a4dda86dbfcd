"""Voiceprint extraction for evaluation, with the service's extractor. Results are kept on disk to bound memory."""

import math
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, chain, islice

import numpy as np
from rich.markup import escape

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import AudioError
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.engine.quality import MIN_SPEECH_SECONDS, Quality
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.audio_cache import RecordingBatch
from eigenvox.trainer.data.reader import RecordingReader
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.workspace import CacheEntry, Workspace

BATCH_SIZE = 32


@dataclass(frozen=True)
class VoiceprintBatch:
    """The voiceprints of one batch of recordings, at one duration."""

    outcomes: list[Quality | str]  # a string is the error message of an unreadable file
    voiceprints: bytes  # pickled separately, so that reading `outcomes` or another duration does not unpickle them

    @classmethod
    def from_results(cls, results: Sequence[Voiceprint | str]) -> VoiceprintBatch:
        return cls([result if isinstance(result, str) else result.quality for result in results], pickle.dumps(results))


class VoiceprintArchive:
    """A disk-backed sequence of voiceprints, one per recording, at one duration. Sequential access is fastest."""

    def __init__(self, batches: Sequence[CacheEntry[list[VoiceprintBatch]]], duration_index: int = 0) -> None:
        self.outcomes = [outcome for batch in batches for outcome in batch.load()[duration_index].outcomes]
        self._load = lru_cache(maxsize=4)(
            lambda batch_index: pickle.loads(batches[batch_index].load()[duration_index].voiceprints)
        )

    def __getitem__(self, row: int) -> Voiceprint:
        voiceprint: Voiceprint = self._load(row // BATCH_SIZE)[row % BATCH_SIZE]
        return voiceprint

    @property
    def errors(self) -> dict[int, str]:
        return {row: outcome for row, outcome in enumerate(self.outcomes) if isinstance(outcome, str)}

    @property
    def is_readable(self) -> Mask:
        return np.array([isinstance(outcome, Quality) for outcome in self.outcomes])

    @property
    def has_speech(self) -> Mask:
        seconds = [outcome.speech_seconds if isinstance(outcome, Quality) else 0 for outcome in self.outcomes]
        return np.array(seconds) >= MIN_SPEECH_SECONDS

    @property
    def conditions(self) -> list[str]:
        return [outcome.condition if isinstance(outcome, Quality) else "" for outcome in self.outcomes]


def extract_at_durations(
    workspace: Workspace, bundle: Bundle, recordings: Sequence[Recording], durations: Sequence[float | None]
) -> list[VoiceprintArchive]:
    """Extract from the start of every recording, for each of `durations` in seconds. None is the whole recording."""
    sorted_durations = sorted({seconds or math.inf for seconds in durations})
    batches = [RecordingBatch.from_recordings(batch) for batch in batched(recordings, BATCH_SIZE, strict=False)]
    cache_entries = workspace.map(
        escape(f"{bundle.header.name}: extracting voiceprints"), extract_batch, batches, bundle, sorted_durations
    )
    return [VoiceprintArchive(cache_entries, sorted_durations.index(seconds or math.inf)) for seconds in durations]


def extract_batch(batch: RecordingBatch, bundle: Bundle, durations: Sequence[float]) -> list[VoiceprintBatch]:
    """Return one result per duration in seconds. A recording that cannot be read gets its error message."""
    extractor = _load_extractor(bundle)
    reader = RecordingReader(extractor.preprocessing.offline_vad)
    results: list[Sequence[Voiceprint | str]] = []
    for recording in batch.recordings:
        try:
            results.append(_extract_prefixes(extractor, *reader.read(recording), durations))
        except (AudioError, OSError) as error:
            results.append([str(error)] * len(durations))
    return [VoiceprintBatch.from_results(duration_results) for duration_results in zip(*results, strict=True)]


def _extract_prefixes(
    extractor: Extractor, blocks: Iterator[Floats], sample_rate: int, durations: Sequence[float]
) -> list[Voiceprint]:
    """Extract a prefix for each of the ascending `durations`. Decoding can dominate the cost, so it runs once."""
    decoded: list[Floats] = []
    voiceprints: list[Voiceprint] = []
    for seconds in durations:
        while (
            seconds < math.inf
            and sum(map(len, decoded)) <= seconds * sample_rate
            and (next_blocks := list(islice(blocks, 1)))
        ):
            decoded += next_blocks
        if sum(map(len, decoded)) <= seconds * sample_rate:  # the recording fits in this and all longer durations
            return voiceprints + [extractor.extract(chain(decoded, blocks), sample_rate)] * (
                len(durations) - len(voiceprints)
            )
        voiceprints.append(extractor.extract([np.concatenate(decoded)[: round(seconds * sample_rate)]], sample_rate))
    return voiceprints


@lru_cache(maxsize=1)
def _load_extractor(bundle: Bundle) -> Extractor:
    if bundle.header.task == "speaker":
        return SpeakerSystem.load(bundle).extractor
    return LanguageSystem.load(bundle).extractor
