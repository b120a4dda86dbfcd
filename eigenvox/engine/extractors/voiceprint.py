"""The voiceprint: everything that is stored of a recording, and the input of the back end."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from eigenvox.engine.arrays import Arrays, pack_arrays, unpack_arrays
from eigenvox.engine.quality import CONDITIONS, MIN_SPEECH_SECONDS, Condition, Quality
from eigenvox.engine.replay.fingerprint import AcousticFingerprint

STORED_QUALITY_FIELD_COUNT = 5
TURN_PREFIX = "turn."
ACOUSTIC_FINGERPRINT_KEY = "acoustic_fingerprint"


@dataclass(frozen=True, eq=False)
class AccumulatedStats:
    """An extractor's output, by part name. Instances for consecutive windows add."""

    sums: Arrays = field(default_factory=dict)  # Baum-Welch statistics, and embeddings weighted by duration
    frame_features: Arrays = field(default_factory=dict)  # per-frame or per-window rows; used in scoring, never stored

    def __add__(self, other: AccumulatedStats) -> AccumulatedStats:
        sums, frame_features = dict(self.sums), dict(self.frame_features)
        for name, total in other.sums.items():
            sums[name] = sums[name] + total if name in sums else total
        for name, rows in other.frame_features.items():
            frame_features[name] = np.concatenate([frame_features[name], rows]) if name in frame_features else rows
        return AccumulatedStats(sums, frame_features)


class Turn(NamedTuple):
    start: float  # seconds
    end: float


@dataclass(frozen=True, eq=False)
class Voice:
    """One speaker of a diarized recording."""

    index: int  # in order of first turn
    voiceprint: Voiceprint
    turns: tuple[Turn, ...]


@dataclass(frozen=True, eq=False)
class Voiceprint:
    stats: AccumulatedStats
    quality: Quality
    voices: tuple[Voice, ...] = ()  # set by diarization; `stats` is then their sum
    acoustic_fingerprint: AcousticFingerprint = field(default_factory=AcousticFingerprint)  # set by diarization

    @property
    def seconds(self) -> float:
        """The duration of the speech."""
        return self.quality.speech_seconds

    @property
    def has_enough_speech(self) -> bool:
        return self.seconds >= MIN_SPEECH_SECONDS

    @property
    def turns(self) -> list[Turn]:
        """The turns of all `voices`, in time order."""
        return sorted(turn for voice in self.voices for turn in voice.turns)

    @classmethod
    def from_sum(cls, voiceprints: Sequence[Voiceprint]) -> Self:
        """Pool `voiceprints` of different parts of one recording."""
        quality = replace(voiceprints[0].quality, speech_seconds=sum(part.seconds for part in voiceprints))
        fingerprint = AcousticFingerprint.merge([part.acoustic_fingerprint for part in voiceprints])
        return cls(sum((part.stats for part in voiceprints), AccumulatedStats()), quality, (), fingerprint)

    @classmethod
    def from_voices(cls, voices: Sequence[Voice], quality: Quality) -> Self:
        """Pool and keep `voices`, if any. `quality` is the recording's; its duration is replaced."""
        empty = Voiceprint(AccumulatedStats(), replace(quality, speech_seconds=0.0, speaker_count=len(voices)))
        return replace(cls.from_sum([empty, *(voice.voiceprint for voice in voices)]), voices=tuple(voices))

    def list_voices(self) -> tuple[Voice, ...]:
        """Return `voices`. Without diarization, all speech is one voice with unknown turns."""
        return self.voices or ((Voice(0, self, ()),) if self.seconds else ())

    def with_condition(self, condition: Condition | None) -> Self:
        """Return a copy in which `condition`, unless it is None, overrides the one inferred from the bandwidth."""
        if not condition:
            return self
        voices = tuple(replace(voice, voiceprint=voice.voiceprint.with_condition(condition)) for voice in self.voices)
        quality = replace(self.quality, condition_override=CONDITIONS.index(condition) + 1)
        return replace(self, quality=quality, voices=voices)

    def without_acoustic_fingerprint(self) -> Self:
        return replace(self, acoustic_fingerprint=AcousticFingerprint())

    def to_bytes(self) -> bytes:
        """Serialize the voiceprint. `voices` are included only if there are several, so never in an enrollment."""
        arrays = self._to_arrays()
        for voice in self.voices if len(self.voices) > 1 else ():
            # An array for each turn keeps `pack_arrays` from rounding a long call's times to float16.
            turns = {f"{TURN_PREFIX}{number}": np.array(turn) for number, turn in enumerate(voice.turns)}
            arrays |= {f"{voice.index}/{key}": array for key, array in (voice.voiceprint._to_arrays() | turns).items()}
        return pack_arrays(arrays)

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        arrays_by_index: defaultdict[str, Arrays] = defaultdict(dict)
        for name, array in unpack_arrays(packed).items():
            index, _, key = name.rpartition("/")
            arrays_by_index[index][key] = array
        pooled, voices = cls._from_arrays(arrays_by_index.pop("")), []
        for index in sorted(arrays_by_index, key=int):
            arrays = arrays_by_index[index]
            turns = sorted(Turn(*arrays.pop(key).tolist()) for key in list(arrays) if key.startswith(TURN_PREFIX))
            voices.append(Voice(int(index), cls._from_arrays(arrays), tuple(turns)))
        return cls.from_voices(voices, pooled.quality) if voices else pooled

    def _to_arrays(self) -> Arrays:
        """The sums are divided by the duration, which keeps hours of speech within the range of float16."""
        arrays = {name: total / self.seconds for name, total in self.stats.sums.items()}
        if self.acoustic_fingerprint:
            arrays[ACOUSTIC_FINGERPRINT_KEY] = np.frombuffer(self.acoustic_fingerprint.to_bytes(), np.uint8)
        return {"quality": np.array(astuple(self.quality)[:STORED_QUALITY_FIELD_COUNT]), **arrays}

    @classmethod
    def _from_arrays(cls, per_second: Arrays) -> Self:
        quality = Quality(*per_second.pop("quality").tolist())
        packed = per_second.pop(ACOUSTIC_FINGERPRINT_KEY, None)
        fingerprint = AcousticFingerprint() if packed is None else AcousticFingerprint.from_bytes(packed.tobytes())
        stats = AccumulatedStats({name: values * quality.speech_seconds for name, values in per_second.items()})
        return cls(stats, quality, (), fingerprint)
