"""Runs another extractor, such as a language system's, on the selected voices only."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import Audio
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.extractors.online_extractor import Extractor, OnlineExtractor, PreprocessingOptions
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Turn, Voiceprint

STREAM_DELAY_SECONDS = 2.5  # a stream's latest audio waits this long for its voice to be recognized
MAX_HELD_SECONDS = 30


def filter_voices(extractor: Extractor, diarizer: Diarizer) -> Extractor:
    """Return `extractor`, restricted to the voices that `diarizer` selects if it has a selection."""
    return _VoiceFilter(extractor, diarizer) if diarizer.selection else extractor


def mute_outside_turns(
    blocks: Iterable[Floats], sample_rate: int, turns: Sequence[Turn], start_seconds: float = 0
) -> Iterator[Floats]:
    """Yield `blocks` with zeros outside `turns`, which are in time order. The first sample is at `start_seconds`."""
    edges = np.rint((np.array(turns).ravel() - start_seconds) * sample_rate)
    offset = 0
    for block in blocks:
        yield block * (np.searchsorted(edges, np.arange(offset, offset + len(block)), "right") % 2 == 1)
        offset += len(block)


@dataclass(frozen=True, eq=False)
class _VoiceFilter(Extractor):
    extractor: Extractor
    diarizer: Diarizer

    @property
    def preprocessing(self) -> PreprocessingOptions:
        return self.extractor.preprocessing

    @property
    def update_interval_ratio(self) -> float:
        return self.extractor.update_interval_ratio

    def extract_window(self, speech: Floats) -> AccumulatedStats:
        return self.extractor.extract_window(speech)

    def create_stream(self, sample_rate: int) -> OnlineExtractor:
        return _OnlineVoiceFilter(self.extractor, self.diarizer, sample_rate)

    def extract_from_audio(self, audio: Audio, blocks: Iterable[Floats] | None = None) -> Voiceprint:
        """Decode `audio` twice: to find the turns, and to extract from them."""
        selected = self.diarizer.extract_from_audio(audio, blocks)
        muted = mute_outside_turns(audio.blocks, audio.sample_rate, selected.turns, audio.start)
        return _copy_speaker_count(self.extractor.extract_from_audio(audio, muted), selected)


class _OnlineVoiceFilter(OnlineExtractor):
    """Passes audio on after STREAM_DELAY_SECONDS, by the diarization at that time. Later revisions do not apply."""

    def __init__(self, extractor: Extractor, diarizer: Diarizer, sample_rate: int) -> None:
        super().__init__(extractor, sample_rate)
        self._diarizer = diarizer.create_stream(sample_rate)
        self._input_rate = sample_rate
        self._held: Floats = np.zeros(0, np.float32)
        self._released_count = 0

    def accept_waveform(self, samples: Floats) -> None:
        self._diarizer.accept_waveform(samples)
        self._held = np.concatenate([self._held, samples])
        if len(self._held) > MAX_HELD_SECONDS * self._input_rate:
            self._release_audio(self._diarizer.get_partial_voiceprint(), STREAM_DELAY_SECONDS)

    def get_speech_seconds(self) -> float:
        return self._diarizer.get_speech_seconds()

    def get_partial_voiceprint(self, speech_seconds: float = 0) -> Voiceprint:
        selected = self._diarizer.get_partial_voiceprint()
        self._release_audio(selected, STREAM_DELAY_SECONDS)
        return _copy_speaker_count(super().get_partial_voiceprint(speech_seconds), selected)

    def finalize(self) -> Voiceprint:
        self._release_audio(self._diarizer.finalize(), 0)
        return super().finalize()

    def _release_audio(self, selected: Voiceprint, delay_seconds: float) -> None:
        if (count := len(self._held) - round(delay_seconds * self._input_rate)) > 0:
            start_seconds = self._released_count / self._input_rate
            [muted] = mute_outside_turns([self._held[:count]], self._input_rate, selected.turns, start_seconds)
            super().accept_waveform(muted)
            self._held, self._released_count = self._held[count:], self._released_count + count


def _copy_speaker_count(voiceprint: Voiceprint, selected: Voiceprint) -> Voiceprint:
    return replace(voiceprint, quality=replace(voiceprint.quality, speaker_count=selected.quality.speaker_count))
