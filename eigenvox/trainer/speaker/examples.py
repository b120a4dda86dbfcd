"""Labeled voiceprints of whole recordings and of short crops: the training data of the back end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eigenvox.engine.arrays import Integers
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import Shard, Utterance
from eigenvox.trainer.speaker.recipe import ExampleRecipe


@dataclass(frozen=True)
class Example:
    recording: Recording
    copy: int
    speed: float
    seconds: float
    serialized_voiceprint: bytes

    @classmethod
    def from_utterance(cls, utterance: Utterance, extractor: Extractor) -> Example:
        voiceprint = utterance.extract_voiceprint(extractor)
        return cls(utterance.recording, utterance.copy, utterance.speed, voiceprint.seconds, voiceprint.to_bytes())

    @property
    def speaker_label(self) -> tuple[str, float]:
        """The speaker id and the speed factor: each speed-perturbed copy of a speaker is a separate class."""
        return self.recording.speaker, self.speed


class Examples(Protocol):
    """A shard's cached examples, or a subset of them."""

    def load(self) -> list[Example]: ...


def extract_examples(shard: Shard, extractor: Extractor, options: ExampleRecipe, seed: int) -> list[Example]:
    return [Example.from_utterance(crop, extractor) for crop in _iter_crops(shard, options, seed)]


def _iter_crops(shard: Shard, options: ExampleRecipe, seed: int) -> Iterator[Utterance]:
    """Yield each utterance of `shard` up to `options.max_seconds`, then its crops of log-uniform duration."""
    rng = shard.create_rng(seed)
    log_min, log_max = np.log(options.crop_seconds)
    for utterance in shard.iter_utterances():
        yield utterance.crop(options.max_seconds, rng)
        for seconds in np.exp(rng.uniform(log_min, log_max, options.crops)):
            if utterance.quality.speech_seconds >= 2 * seconds:
                yield utterance.crop(seconds, rng)


def load_voiceprints(examples: Sequence[Example]) -> list[Voiceprint]:
    return [Voiceprint.from_bytes(example.serialized_voiceprint) for example in examples]


def select_multi_recording_speakers(examples: Sequence[Example]) -> tuple[Integers, Integers]:
    """Return the indices of the examples whose speaker has several recordings or crops, and their class indices.

    Augmented copies of one recording do not count: they share its words, which would be learned as speaker features.
    """
    sources: dict[tuple[str, float], set[tuple[str, bool]]] = {}
    whole_seconds: dict[tuple[str, int, float], float] = {}
    for example in examples:
        key = (example.recording.name, example.copy, example.speed)
        is_crop = example.seconds < whole_seconds.setdefault(key, example.seconds)
        sources.setdefault(example.speaker_label, set()).add((example.recording.name, is_crop))
    labels = {
        speaker_label: label
        for label, speaker_label in enumerate(sources)
        if speaker_label[0] and len(sources[speaker_label]) > 1
    }
    indices = [index for index, example in enumerate(examples) if example.speaker_label in labels]
    return np.array(indices, int), np.array([labels[examples[index].speaker_label] for index in indices], int)
