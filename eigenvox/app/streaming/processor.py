"""Buffers, decodes, extracts and scores the audio of one stream."""

import threading
from time import monotonic
from typing import Any

from eigenvox.app.streaming.options import StreamOptions
from eigenvox.app.streaming.results import CallResult
from eigenvox.app.streaming.tasks import StreamTask
from eigenvox.app.streaming.updates import SpeechUpdater, TaskState, Updater, WindowUpdater
from eigenvox.engine.audio.raw import RAW_FORMATS, RawDecoder
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.diarization.voice_filter import filter_voices
from eigenvox.engine.extractors.online_extractor import OnlineExtractor
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.language.results import LanguageResult
from eigenvox.engine.speaker.results import VerificationResult, WatchlistResult

DEADLINE_GRACE_SECONDS = 2  # for audio that is in transit when the time limit is reached
MAX_BUFFER_SECONDS = 60  # with more unprocessed audio than this, the session stops reading the socket


class StreamProcessor:
    """Turns the raw audio of a stream into results.

    The event loop calls `append_audio` and reads the properties. The other methods are CPU-bound and take a lock: call
    them on an executor.

    Args:
        initial_result: Supplies the ids and the start time of every result.
        sample_rate: The sample rate of the incoming audio, in Hz.
        max_seconds: Audio beyond this duration is dropped.
        diarizer: Runs even without a verification task, because a later request can use the call's voiceprint.
    """

    def __init__(
        self,
        initial_result: CallResult,
        options: StreamOptions,
        sample_rate: int,
        max_seconds: float,
        diarizer: Diarizer,
        verification_task: StreamTask[VerificationResult] | None,
        language_task: StreamTask[LanguageResult] | None,
        screening_task: StreamTask[WatchlistResult] | None = None,
    ) -> None:
        self._initial_result = initial_result
        self._options = options
        self._decoder = RawDecoder(options.encoding)
        self._bytes_per_second = sample_rate * RAW_FORMATS[options.encoding].frame_bytes
        self._max_bytes = self._count_bytes(max_seconds)

        self._speaker_extractor: OnlineExtractor | None = None
        self._speaker_state: TaskState[VerificationResult] | None = None
        self._language_state: TaskState[LanguageResult] | None = None
        self._screening_state: TaskState[WatchlistResult] | None = None
        if diarizer.can_stream:
            self._speaker_extractor = diarizer.create_stream(sample_rate)
            if verification_task:
                self._speaker_state = TaskState(verification_task, self._speaker_extractor, options.condition)
            if screening_task:
                self._screening_state = TaskState(screening_task, self._speaker_extractor, options.condition)
        if language_task:
            language_extractor = filter_voices(language_task.extractor, diarizer).create_stream(sample_rate)
            self._language_state = TaskState(language_task, language_extractor, options.condition)
        self._undecided_tasks: list[TaskState[Any]] = [
            state for state in (self._language_state, self._screening_state, self._speaker_state) if state
        ]

        self._updater: Updater = (
            WindowUpdater(self._undecided_tasks, sample_rate)
            if self._undecided_tasks and not (options.early or options.frequent_scores)
            else SpeechUpdater(self._undecided_tasks, self._speaker_extractor, sample_rate, options.early)
        )
        self._audio_buffer = bytearray()
        self._received_bytes = 0
        self._processed_bytes = 0
        self._samples_to_skip = round(options.start * sample_rate)
        self._final_voiceprint: Voiceprint | None = None
        self._is_finalized = False
        self._lock = threading.Lock()
        self._started_at = monotonic()
        self.deadline = self._started_at + max_seconds + DEADLINE_GRACE_SECONDS

    def append_audio(self, audio: bytes) -> None:
        """Buffer encoded `audio`, which may end in the middle of a sample."""
        audio = audio[: self._max_bytes - self._received_bytes]
        self._audio_buffer += audio
        self._received_bytes += len(audio)

    @property
    def has_reached_limit(self) -> bool:
        """Whether `max_seconds` of audio have been received."""
        return self._received_bytes >= self._max_bytes

    @property
    def is_decided(self) -> bool:
        """Whether the stream has a task, and every task has met its early stopping rule."""
        return self._options.has_task and not self._undecided_tasks

    @property
    def has_chunk(self) -> bool:
        """Whether enough audio is buffered for the next interim result."""
        return len(self._audio_buffer) >= self._count_bytes(self._updater.audio_seconds_needed)

    @property
    def seconds_to_next_chunk(self) -> float:
        """The further audio after which `has_chunk` is true. Zero or negative if it is true already."""
        return self._updater.audio_seconds_needed - self.buffered_seconds

    @property
    def buffered_seconds(self) -> float:
        """The duration of the audio that has been received but not processed."""
        return len(self._audio_buffer) / self._bytes_per_second

    def get_processed_seconds(self) -> float:
        """Return the duration of the audio that has been processed."""
        return self._processed_bytes / self._bytes_per_second

    @property
    def received_seconds(self) -> float:
        """The duration of all audio so far, processed or not."""
        return self._received_bytes / self._bytes_per_second

    def process_chunk(self) -> CallResult | None:
        """Process the next chunk of the buffer. Return an interim result if one is due."""
        with self._lock:
            if not self.has_chunk or self.is_decided:
                return None
            self._consume_buffer(self._compute_chunk_size())
            return self._build_result() if self._updater.update() else None

    def compute_voiceprint(self) -> Voiceprint | None:
        """Return the speaker voiceprint of all audio received, or None if the speaker extractor cannot stream."""
        with self._lock:
            if self._final_voiceprint or not self._speaker_extractor:
                return self._final_voiceprint
            self._consume_buffer(len(self._audio_buffer))
            return self._speaker_extractor.get_partial_voiceprint().with_condition(self._options.condition)

    def finalize(self) -> tuple[CallResult, Voiceprint | None]:
        """Flush the buffer. Return the last result and the speaker voiceprint. A decided task keeps its result."""
        condition = self._options.condition
        with self._lock:
            decided_result = self._build_result() if self.is_decided else None
            self._consume_buffer(len(self._audio_buffer))
            self._is_finalized = True
            # Without a call id, no request can use the voiceprint of a stream that has ended.
            only_routes = self._language_state and not (self._speaker_state or self._screening_state)
            if self._speaker_extractor and (self._options.call_id or not only_routes):
                self._final_voiceprint = self._speaker_extractor.finalize().with_condition(condition)
            for state in self._undecided_tasks:
                voiceprint = self._final_voiceprint if state.online_extractor is self._speaker_extractor else None
                state.result = state.task.compute_final_result(
                    voiceprint or state.online_extractor.finalize().with_condition(condition)
                )
            return decided_result or self._build_result(), self._final_voiceprint

    def _compute_chunk_size(self) -> int:
        """Return the bytes up to the next interim result, or up to the present if processing has fallen behind."""
        if self.buffered_seconds > MAX_BUFFER_SECONDS and not self._options.may_stop_early:
            return len(self._audio_buffer)  # a long recording, whose interim results cannot end the stream
        lag_bytes = self._count_bytes(monotonic() - self._started_at) - self._processed_bytes
        return max(self._count_bytes(self._updater.audio_seconds_needed), lag_bytes)

    def _consume_buffer(self, byte_count: int) -> None:
        """Decode up to `byte_count` buffered bytes, and pass the samples to each extractor that is still in use."""
        audio = bytes(self._audio_buffer[:byte_count])
        del self._audio_buffer[: len(audio)]
        self._processed_bytes += len(audio)
        decoded = self._decoder.decode(audio)
        samples, self._samples_to_skip = decoded[self._samples_to_skip :], max(self._samples_to_skip - len(decoded), 0)
        if len(samples):
            for extractor in {self._speaker_extractor, *(state.online_extractor for state in self._undecided_tasks)}:
                if extractor:
                    extractor.accept_waveform(samples)
            self._updater.accept_waveform(samples)

    def _count_bytes(self, seconds: float) -> int:
        return round(seconds * self._bytes_per_second)

    def _build_result(self) -> CallResult:
        speaker = self._speaker_state.result if self._speaker_state else None
        language = self._language_state.result if self._language_state else None
        task_result = None if self._screening_state else speaker or language  # screening outlasts a decided task
        if task_result and (self._options.early or self._is_finalized):
            speech_seconds = task_result.speech_seconds
        else:
            speech_seconds = self._final_voiceprint.seconds if self._final_voiceprint else self._updater.speech_seconds
        return self._initial_result.model_copy(
            update={
                "speaker": speaker,
                "language": language,
                "watchlist": self._screening_state.result if self._screening_state else None,
                "audio_seconds": round(self.get_processed_seconds(), 3),
                "speech_seconds": round(speech_seconds, 2),
            }
        )
