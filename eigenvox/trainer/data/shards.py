"""Splits recordings into shards of a few minutes each. A training step holds one shard in memory at a time.

A speaker's recordings stay in one shard, so that per-speaker statistics add across shards.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import DataError
from eigenvox.engine.extractors.online_extractor import Extractor, PreprocessingOptions
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.extractors.wideband import WIDEBAND_SAMPLE_RATE
from eigenvox.engine.quality import MIN_SPEECH_SECONDS, Quality
from eigenvox.trainer.augmentation.recipe import AugmentationRecipe
from eigenvox.trainer.data.audio_cache import (
    CachedAudio,
    RecordingBatch,
    augment_batch,
    decode_batch,
    get_size_and_mtime,
)
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.workspace import CacheEntry, Workspace

SHARD_SECONDS = 300
MAX_SHARD_SECONDS = 1800  # above this, a speaker continues in the next shard
# Byte rates that estimate durations before decoding.
BYTES_PER_SECOND = 4000
UNCOMPRESSED_BYTES_PER_SECOND = dict.fromkeys((".wav", ".sph", ".sln", ".aiff"), 32000)


@dataclass(frozen=True, eq=False)
class Utterance:
    """The speech in one copy of a recording."""

    recording: Recording
    copy: int  # 0 is the original; others passed through a simulated channel
    speed: float
    speech: Floats
    quality: Quality
    wideband_speech: Floats | None = None  # the same frames at 16 kHz

    def crop(self, seconds: float, rng: np.random.Generator | None = None) -> Self:
        """Return at most `seconds` of the speech: from a random offset if `rng` is given, otherwise from the start."""
        sample_rate = round(len(self.speech) / self.quality.speech_seconds)
        size = min(round(seconds * sample_rate), len(self.speech))
        start = rng.integers(len(self.speech) - size + 1) if rng else 0
        return self.slice_samples(int(start), int(start) + size)

    def slice_samples(self, start: int, stop: int) -> Self:
        """Return the samples of `speech` from index `start` up to `stop`, with the same span of `wideband_speech`."""
        sample_rate = round(len(self.speech) / self.quality.speech_seconds)
        ratio = WIDEBAND_SAMPLE_RATE // sample_rate
        wideband = None if self.wideband_speech is None else self.wideband_speech[ratio * start : ratio * stop]
        quality = replace(self.quality, speech_seconds=(stop - start) / sample_rate)
        return replace(self, speech=self.speech[start:stop], quality=quality, wideband_speech=wideband)

    def extract_voiceprint(self, extractor: Extractor) -> Voiceprint:
        return Voiceprint(extractor.extract_from_speech(self.speech, self.wideband_speech), self.quality)


@dataclass(frozen=True)
class AudioCopy:
    """One copy of a shard's audio: the original (`copy` 0), or an augmented one at the speed factor `speed`."""

    copy: int
    speed: float
    audio: CacheEntry[list[CachedAudio]]


@dataclass(frozen=True)
class Shard:
    recordings: tuple[Recording, ...]
    rows: tuple[int, ...]  # each recording's index in the cached audio of a copy
    seconds: tuple[float, ...]  # speech duration of each recording
    copies: tuple[AudioCopy, ...]
    preprocessing: PreprocessingOptions

    def iter_utterances(self) -> Iterator[Utterance]:
        """Yield the speech of each copy of each recording, skipping those with too little."""
        for audio_copy in self.copies:
            batch = audio_copy.audio.load()
            for recording, row in zip(self.recordings, self.rows, strict=True):
                speech, quality, wideband_speech = batch[row].extract_speech(self.preprocessing)
                if quality.speech_seconds >= MIN_SPEECH_SECONDS:
                    yield Utterance(recording, audio_copy.copy, audio_copy.speed, speech, quality, wideband_speech)

    def create_rng(self, seed: int) -> np.random.Generator:
        """Return a generator that depends only on `seed` and the shard, not on the worker or the processing order."""
        return np.random.default_rng([seed, *self.recordings[0].name.encode()])


def prepare_shards(
    workspace: Workspace,
    recordings: Sequence[Recording],
    preprocessing: PreprocessingOptions,
    augmentation: AugmentationRecipe,
    seed: int,
) -> list[Shard]:
    """Decode `recordings` into shards, and add their augmented copies."""
    return augment_shards(workspace, read_shards(workspace, recordings, preprocessing), augmentation, seed)


def read_shards(
    workspace: Workspace, recordings: Sequence[Recording], preprocessing: PreprocessingOptions, wideband: bool = False
) -> list[Shard]:
    """Decode `recordings` into shards. Unreadable, silent and duplicate recordings are skipped and reported.

    With `wideband`, utterances also have their speech at 16 kHz, for an extractor that `uses_wideband`.
    """
    batches = list(_split_into_batches(recordings))
    # Crosstalk suppression needs a requested channel. Without one, all recipes share the cached audio.
    selects_channel = any(recording.decode_options.channel is not None for recording in recordings)
    offline_vad = preprocessing.offline_vad if selects_channel else None
    decoded = workspace.map("Decoding", decode_batch, batches, preprocessing.sample_rate, offline_vad, wideband)
    validations = workspace.map("Detecting speech", validate_batch, decoded, preprocessing)
    shards = []
    originals: dict[bytes, Recording] = {}
    for batch, audio, validation in zip(batches, decoded, validations, strict=True):
        entries = []
        for row, (recording, (seconds, sha256, error)) in enumerate(
            zip(batch.recordings, validation.load(), strict=True)
        ):
            if not error and (original := originals.setdefault(sha256, recording)) is not recording:
                error = f"it is a copy of {original.name}."
            if error:
                workspace.console.print(f"Skipped {recording.name}: {error}", markup=False, soft_wrap=True)
            else:
                entries.append((recording, row, seconds))
        if entries:
            usable, rows, durations = zip(*entries, strict=True)
            shards.append(Shard(usable, rows, durations, (AudioCopy(0, 1, audio),), preprocessing))
    if not shards:
        raise DataError(f"None of the {len(recordings)} recordings is readable audio with speech in it.")
    return shards


def augment_shards(workspace: Workspace, shards: list[Shard], options: AugmentationRecipe, seed: int) -> list[Shard]:
    """Add the copies that `options` specifies to `shards`, which must hold only the originals."""
    sources = [shard.copies[0].audio for shard in shards]
    copies = [list(shard.copies) for shard in shards]
    for number, (copy, speed) in enumerate(options.copies, 1):
        label = f"Channel simulation, copy {number} of {len(options.copies)}"
        augmented = workspace.map(label, augment_batch, sources, copy, speed, options.channel_simulation, seed)
        for shard_copies, audio in zip(copies, augmented, strict=True):
            shard_copies.append(AudioCopy(copy, speed, audio))
    return [replace(shard, copies=tuple(shard_copies)) for shard, shard_copies in zip(shards, copies, strict=True)]


def filter_shards(shards: Sequence[Shard], predicate: Callable[[Recording], bool]) -> list[Shard]:
    """Return the shards with only the recordings that satisfy `predicate`. Empty shards are dropped."""
    selected = []
    for shard in shards:
        entries = [
            entry for entry in zip(shard.recordings, shard.rows, shard.seconds, strict=True) if predicate(entry[0])
        ]
        if entries:
            recordings, rows, seconds = zip(*entries, strict=True)
            selected.append(replace(shard, recordings=recordings, rows=rows, seconds=seconds))
    return selected


def drop_speed_perturbed(shard: Shard) -> Shard:
    """Return `shard` with only its copies at the original speed."""
    return replace(shard, copies=tuple(audio_copy for audio_copy in shard.copies if audio_copy.speed == 1))


def list_recordings(shards: Sequence[Shard]) -> list[Recording]:
    return [recording for shard in shards for recording in shard.recordings]


def validate_batch(
    batch: CacheEntry[list[CachedAudio]], preprocessing: PreprocessingOptions
) -> list[tuple[float, bytes, str]]:
    """Return each recording's speech duration in seconds, the SHA-256 of its samples, and its error or ""."""
    results = []
    for audio in batch.load():
        seconds = audio.extract_speech(preprocessing)[1].speech_seconds
        too_short = f"it has under {MIN_SPEECH_SECONDS:g} s of speech." if seconds < MIN_SPEECH_SECONDS else ""
        results.append((seconds, hashlib.sha256(audio.pcm.data).digest(), audio.error or too_short))
    return results


def _split_into_batches(recordings: Sequence[Recording]) -> Iterator[RecordingBatch]:
    def get_speaker(recording: Recording) -> str:
        return recording.speaker

    batch: list[Recording] = []
    seconds = 0.0
    for speaker, group in groupby(sorted(recordings, key=get_speaker), get_speaker):
        for position, recording in enumerate(group):
            if seconds >= (MAX_SHARD_SECONDS if speaker and position else SHARD_SECONDS):
                yield RecordingBatch.from_recordings(batch)
                batch, seconds = [], 0
            batch.append(recording)
            byte_rate = UNCOMPRESSED_BYTES_PER_SECOND.get(recording.path.suffix, BYTES_PER_SECOND)
            end = recording.end or get_size_and_mtime(recording.path)[0] / byte_rate
            seconds += max(end - recording.start, 1)
    if batch:
        yield RecordingBatch.from_recordings(batch)
