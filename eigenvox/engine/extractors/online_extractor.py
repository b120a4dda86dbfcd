"""The online extractor behind uploads, streams, the command line and the trainer.

Speech is cut into fixed windows, each window is extracted independently, and the statistics add. So any chunking gives
the whole file's voiceprint, and memory does not grow with the length of the audio.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import soxr
from pydantic import Field, model_validator

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import Audio
from eigenvox.engine.cancellation import raise_if_canceled
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Voiceprint
from eigenvox.engine.extractors.wideband import WIDEBAND_SAMPLE_RATE, WidebandBuffer, has_wideband_copy
from eigenvox.engine.extractors.windows import (
    MIN_WINDOW_SECONDS,
    WindowAccumulator,
    WindowCache,
    WindowFunction,
    Windowing,
    split_into_windows,
)
from eigenvox.engine.options import Options
from eigenvox.engine.quality import Quality, SignalQualityEstimator
from eigenvox.engine.vad.crosstalk import suppress_crosstalk
from eigenvox.engine.vad.detector import VadOptions
from eigenvox.engine.vad.offline import OfflineVadOptions
from eigenvox.engine.vad.streaming import SpeechChunk, SpeechFrameStats, StreamingVad


class PreprocessingOptions(Options):
    """The preprocessing: sample rate, VAD and window length."""

    sample_rate: Literal[8000, 16000] = 8000
    window_seconds: float = Field(12, ge=0)  # of speech; 0 extracts the whole recording at once, and cannot stream
    vad: VadOptions = Field(VadOptions(), validation_alias="speech", serialization_alias="speech")
    offline_vad: OfflineVadOptions | None = Field(None, validation_alias="whole_file", serialization_alias="whole_file")

    @model_validator(mode="after")
    def _validate_window(self) -> Self:
        if self.offline_vad and self.window_seconds:
            raise ValueError("whole_file needs window_seconds = 0")
        if 0 < self.window_seconds < MIN_WINDOW_SECONDS:
            raise ValueError(f"window_seconds must be 0, or at least {MIN_WINDOW_SECONDS}")
        return self


class Extractor(ABC):
    """Computes a voiceprint from audio. Immutable and thread-safe."""

    @property
    @abstractmethod
    def preprocessing(self) -> PreprocessingOptions: ...

    @abstractmethod
    def extract_window(self, speech: Floats) -> AccumulatedStats:
        """Return the statistics of one window of `speech`, of the preprocessing's length and sample rate."""

    def get_window_functions(self) -> list[tuple[Windowing, WindowFunction]]:
        """Return each windowing of the speech, paired with the function that extracts one of its windows."""
        return [(Windowing(self.preprocessing.window_seconds), lambda speech, _: self.extract_window(speech))]

    @property
    def can_stream(self) -> bool:
        return self.preprocessing.window_seconds > 0

    @property
    def network_window_seconds(self) -> float:
        """The window length of the most expensive part: a component with its own length is a network, and is last."""
        return self.get_window_functions()[-1][0].seconds

    @property
    def uses_wideband(self) -> bool:
        return any(windowing.is_wideband for windowing, _ in self.get_window_functions())

    @property
    def update_interval_ratio(self) -> float:
        """The speech between a stream's interim results, as a fraction of the speech so far, if that exceeds 1 s."""
        return 0

    def create_stream(self, sample_rate: int) -> OnlineExtractor:
        """Return an online extractor for one stream at `sample_rate` Hz."""
        return OnlineExtractor(self, sample_rate)

    def extract(self, blocks: Iterable[Floats], sample_rate: int) -> Voiceprint:
        """Return the voiceprint of consecutive `blocks` of mono float32 samples at `sample_rate` Hz."""
        stream = self.create_stream(sample_rate)
        for block in blocks:
            raise_if_canceled()
            stream.accept_waveform(block)
        return stream.finalize()

    def extract_from_audio(self, audio: Audio, blocks: Iterable[Floats] | None = None) -> Voiceprint:
        """Return the voiceprint of `audio`, with crosstalk suppressed if the recipe asks for that.

        A caller that also consumes the samples passes its own iterator over `audio.blocks` as `blocks`.
        """
        return self.extract(
            suppress_crosstalk(blocks or audio.blocks, audio, self.preprocessing.offline_vad), audio.sample_rate
        )

    def extract_from_speech(self, speech: Floats, wideband_speech: Floats | None = None) -> AccumulatedStats:
        """Return the statistics of `speech` that has passed VAD. `wideband_speech` is the same frames at 16 kHz."""
        accumulators = StatsAccumulator(self, has_wideband=wideband_speech is not None)
        return accumulators.compute_total(speech, wideband_speech)


class OnlineExtractor:
    """Resamples one stream, runs the VAD, and accumulates the statistics of its speech."""

    def __init__(self, extractor: Extractor, sample_rate: int) -> None:
        options = extractor.preprocessing
        vad_rate = options.sample_rate
        self._resampler = soxr.ResampleStream(sample_rate, vad_rate, 1) if sample_rate != vad_rate else None
        has_wideband = extractor.uses_wideband and has_wideband_copy(sample_rate, vad_rate)
        self._wideband = WidebandBuffer(sample_rate) if has_wideband else None
        self._quality_estimator = SignalQualityEstimator(sample_rate)
        self._vad = StreamingVad(vad_rate, options.vad, options.offline_vad)
        self._accumulators = StatsAccumulator(extractor, has_wideband)
        self._frame_stats = SpeechFrameStats()

    def accept_waveform(self, samples: Floats) -> None:
        """Append mono float32 `samples`."""
        self._quality_estimator.accept_waveform(samples)
        self._process(samples)

    def get_speech_seconds(self) -> float:
        """Return the duration of the speech so far. This runs only the VAD."""
        return (self._frame_stats + self._vad.get_pending_speech().stats).seconds

    def get_partial_voiceprint(self, speech_seconds: float = 0) -> Voiceprint:
        """Return the voiceprint of the audio so far. This does not change any later result.

        A positive `speech_seconds` leaves out the speech after that duration, which must be in the last window.
        At a multiple of the window length, no unfinished window is extracted, and later results reuse every window.
        """
        pending = self._vad.get_pending_speech()
        quality = self._measure_quality(self._frame_stats + pending.stats)
        omitted_seconds = max(quality.speech_seconds - speech_seconds, 0) if speech_seconds else 0
        if omitted_seconds:
            quality = replace(quality, speech_seconds=speech_seconds)
        return self._compute_voiceprint(pending, quality, omitted_seconds)

    def finalize(self) -> Voiceprint:
        """Flush the resamplers and return the final voiceprint. No samples may follow."""
        if self._resampler:
            self._process(np.zeros(0, np.float32), is_last=True)
            self._resampler = None
        return self.get_partial_voiceprint()

    def _process(self, samples: Floats, is_last: bool = False) -> None:
        if self._wideband:
            self._wideband.append(samples, is_last)
        resampled = self._resampler.resample_chunk(samples, last=is_last) if self._resampler else samples
        for chunk in self._vad.accept_waveform(resampled):
            self._frame_stats += chunk.stats
            self._accumulate(chunk)
            if self._wideband:
                self._wideband.discard_before(chunk.end_frame)

    def _accumulate(self, chunk: SpeechChunk) -> None:
        self._accumulators.append(chunk.samples, self._get_wideband(chunk))

    def _compute_voiceprint(self, pending: SpeechChunk, quality: Quality, omitted_seconds: float) -> Voiceprint:
        stats = self._accumulators.compute_total(pending.samples, self._get_wideband(pending), omitted_seconds)
        return Voiceprint(stats, quality)

    def _measure_quality(self, frame_stats: SpeechFrameStats) -> Quality:
        estimator = self._quality_estimator
        return Quality(frame_stats.seconds, frame_stats.mean_snr_db, estimator.clipping, estimator.bandwidth_hz)

    def _get_wideband(self, chunk: SpeechChunk) -> Floats | None:
        return self._wideband.get_frames(chunk.frame_indices) if self._wideband else None


class StatsAccumulator:
    """One accumulator per window function of an extractor. With `has_wideband`, input is also at 16 kHz."""

    def __init__(self, extractor: Extractor, has_wideband: bool, cache: WindowCache | None = None) -> None:
        self._external_stats = AccumulatedStats()
        self._narrowband: list[WindowAccumulator] = []
        self._wideband: list[WindowAccumulator] = []
        for index, (windowing, function) in enumerate(extractor.get_window_functions()):
            extract_window = cache.wrap_function(index, function) if cache else function
            if windowing.is_wideband and has_wideband:
                self._wideband.append(WindowAccumulator(extract_window, windowing.seconds, WIDEBAND_SAMPLE_RATE))
            else:
                sample_rate = extractor.preprocessing.sample_rate
                self._narrowband.append(WindowAccumulator(extract_window, windowing.seconds, sample_rate))

    def append(self, speech: Floats, wideband_speech: Floats | None) -> None:
        for accumulator, samples in self._pair_with_input(speech, wideband_speech):
            accumulator.append(samples)

    def add_stats(self, stats: AccumulatedStats) -> None:
        """Add the `stats` of speech that was extracted elsewhere."""
        self._external_stats += stats

    def compute_total(
        self, speech: Floats, wideband_speech: Floats | None, omitted_seconds: float = 0
    ) -> AccumulatedStats:
        pairs = self._pair_with_input(speech, wideband_speech)
        totals = (accumulator.compute_total(samples, omitted_seconds) for accumulator, samples in pairs)
        return sum(totals, self._external_stats)

    def _pair_with_input(
        self, speech: Floats, wideband_speech: Floats | None
    ) -> list[tuple[WindowAccumulator, Floats]]:
        pairs = [(accumulator, speech) for accumulator in self._narrowband]
        if wideband_speech is not None:
            pairs += [(accumulator, wideband_speech) for accumulator in self._wideband]
        return pairs


def split_windows(speech: Floats, options: PreprocessingOptions) -> tuple[list[Floats], Floats]:
    """Return the whole windows of `speech` and the remainder, as the online extractor cuts them."""
    return split_into_windows(speech, round(options.window_seconds * options.sample_rate))
