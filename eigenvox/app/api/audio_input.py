"""Decoding of a request's audio, on the executor for its duration."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Depends, Query, Request

from eigenvox.app.api.interruption import cancel_on_disconnect
from eigenvox.app.api.upload_limiter import UploadLimiter
from eigenvox.app.api.uploads import Upload, build_request_body_schema, receive_uploads
from eigenvox.app.enrollment_sample import EnrollmentSample, extract_with_digest
from eigenvox.app.errors import InvalidRequestError
from eigenvox.app.executors import BoundedExecutor
from eigenvox.app.service import Service
from eigenvox.app.speakers.voice_options import VoiceOptions
from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import Audio, decode_audio
from eigenvox.engine.audio.decode_options import DecodeOptions, Encoding
from eigenvox.engine.audio.limits import AudioLimits
from eigenvox.engine.cancellation import raise_if_canceled
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.errors import AudioError
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.quality import Condition

MAX_SHORT_SECONDS = 30
MAX_MEDIUM_SECONDS = 120
MAX_MEDIUM_BYTES = 24 * 1024**2  # two minutes of 48 kHz stereo
MAX_OFFSET_SECONDS = 10**7
AUDIO_BODY_SCHEMA = build_request_body_schema("audio")


@dataclass(frozen=True)
class UploadedRecording:
    """One uploaded recording. Its methods are CPU-bound: call them on an executor."""

    audio: Audio
    blocks: list[Floats] | None  # the decoded samples; None for a long recording, which is decoded as it is read
    condition: Condition | None  # the client's override of the channel condition
    field: str | None  # the form field to name in errors, if the request has several

    def extract_voiceprint(self, extractor: Extractor) -> Voiceprint:
        """Run voice activity detection and `extractor` on the recording."""
        with _prefix_error_with_field(self.field):
            voiceprint = extractor.extract_from_audio(self.audio, self.blocks).with_condition(self.condition)
        raise_if_canceled()
        return voiceprint

    def extract_with_digest(self, extractor: Extractor) -> tuple[Voiceprint, str]:
        """Like `extract_voiceprint`, with the digest that an enrollment of the recording has."""
        voiceprint, digest = extract_with_digest(extractor, self.audio, self.condition, self.blocks)
        raise_if_canceled()
        return voiceprint, digest

    def extract_enrollment_sample(self, extractor: Extractor) -> EnrollmentSample:
        """Return the voiceprint from `extractor`, with the digest of the samples that identifies a duplicate."""
        return EnrollmentSample.from_audio(extractor, self.audio, self.condition, self.blocks)


class _DurationExceededError(Exception):
    """A recording is too long for the executor that began to decode it."""


@dataclass(frozen=True)
class AudioInput:
    """A request's audio parameters, and its body, which has not been read yet."""

    request: Request
    decode_options: DecodeOptions
    condition: Condition | None
    voice_options: VoiceOptions
    start: float  # seconds
    end: float | None

    async def create_diarizer(self) -> Diarizer:
        """Return the speaker extractor that applies `voice_options`."""
        service: Service = self.request.app.state.service
        if self.voice_options.has_exclusions:
            return await service.executors.store.run(self.voice_options.create_diarizer, service.speakers)
        return self.voice_options.create_diarizer(service.speakers)

    async def decode_and_run[*Ts, T](self, pipeline: Callable[[UploadedRecording, *Ts], T], *args: *Ts) -> T:
        """Receive and decode the audio, then call `pipeline(recording, *args)` once, on an executor.

        For a short recording, all steps share one executor call, because each extra thread handoff adds about 2% to
        the CPU time of a fast verification.
        """
        return await self._dispatch({"audio": self.decode_options}, pipeline, args)

    async def decode_pair_and_run[*Ts, T](
        self,
        options_by_field: Mapping[str, DecodeOptions],
        pipeline: Callable[[UploadedRecording, UploadedRecording, *Ts], T],
        *args: *Ts,
    ) -> T:
        """Like `decode_and_run`, for the two form fields in `options_by_field`."""
        return await self._dispatch(options_by_field, pipeline, args)

    async def _dispatch[T](
        self, options_by_field: Mapping[str, DecodeOptions], pipeline: Callable[..., T], args: tuple[object, ...]
    ) -> T:
        """Receive the body, then try the executors in order of duration, unless the body is large."""
        service: Service = self.request.app.state.service
        executors, limits = service.executors, service.settings.audio_limits
        self.request.state.max_body_bytes = limits.max_bytes
        is_large = int(self.request.headers.get("content-length", 0)) > MAX_MEDIUM_BYTES
        state = self.request.app.state
        upload_limiter: UploadLimiter = state.large_upload_limiter if is_large else state.upload_limiter
        lanes: list[tuple[BoundedExecutor, float]] = (
            [] if is_large else [(executors.short, MAX_SHORT_SECONDS), (executors.medium, MAX_MEDIUM_SECONDS)]
        )

        def decode_and_run_pipeline(uploads: list[Upload], max_seconds: float | None) -> T:
            return pipeline(*self._decode_uploads(uploads, options_by_field, limits, max_seconds), *args)

        (executors.long if is_large else executors.short).require_free_slot()  # report overload before the transfer
        async with AsyncExitStack() as stack:
            async with upload_limiter.acquire_slot(self.request):
                uploads = await stack.enter_async_context(receive_uploads(self.request, list(options_by_field)))
            await stack.enter_async_context(cancel_on_disconnect(self.request))
            for executor, max_seconds in lanes:
                with suppress(_DurationExceededError):
                    return await executor.run_cancelable(decode_and_run_pipeline, uploads, max_seconds)
            return await executors.long.run_cancelable(decode_and_run_pipeline, uploads, None)

    def _decode_uploads(
        self,
        uploads: list[Upload],
        options_by_field: Mapping[str, DecodeOptions],
        limits: AudioLimits,
        max_seconds: float | None,
    ) -> list[UploadedRecording]:
        """Decode recordings of up to `max_seconds` into memory. If that is None, open them without decoding.

        Neither the file size nor the header gives a reliable duration, so a recording is within `max_seconds` only
        once it has been decoded to its end. Raises _DurationExceededError for a longer one.
        """
        is_lane_limited = max_seconds is not None and max_seconds < limits.max_seconds
        if max_seconds and is_lane_limited:
            limits = replace(limits, max_seconds=max_seconds)
        recordings = []
        for upload, (field, options) in zip(uploads, options_by_field.items(), strict=True):
            error_field = field if len(uploads) > 1 else None
            try:
                with _prefix_error_with_field(error_field):
                    audio = decode_audio(upload.file, options, upload.filename, limits)
                    audio = audio.select_segment(self.start, self.end)
                    blocks = list(audio.blocks) if max_seconds else None
            except AudioError as error:
                if is_lane_limited and error.code == "audio_too_long":
                    raise _DurationExceededError from error
                raise
            recordings.append(UploadedRecording(audio, blocks, self.condition, error_field))
        return recordings


@contextmanager
def _prefix_error_with_field(field: str | None) -> Iterator[None]:
    try:
        yield
    except AudioError as error:
        if field is None:
            raise
        raise AudioError(f"`{field}`: {error}", error.code) from error


async def _parse_audio_parameters(
    request: Request,
    channel: Annotated[int | None, Query(ge=0, description="Index of the audio channel to use, from 0.")] = None,
    encoding: Annotated[Encoding | None, Query(description="For audio without a header.")] = None,
    sample_rate: Annotated[int | None, Query(ge=1, le=10**7, description="For audio without a header, in Hz.")] = None,
    condition: Annotated[
        Condition | None, Query(description="The type of channel. Default: inferred from the bandwidth.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Query(description="Leave out these enrolled voices, such as agents: comma-separated ids.")
    ] = None,
    exclude_group: Annotated[
        list[str] | None, Query(description="Leave out the voices of these groups' speakers: comma-separated.")
    ] = None,
    speaker_index: Annotated[
        int | None, Query(ge=0, description="Use only this voice, numbered as by `/v1/diarize`. In compare, of `a`.")
    ] = None,
    start: Annotated[float, Query(ge=0, le=MAX_OFFSET_SECONDS, description="Use the audio from this second.")] = 0,
    end: Annotated[
        float | None, Query(gt=0, le=MAX_OFFSET_SECONDS, description="Use the audio up to this second.")
    ] = None,
) -> AudioInput:
    if end is not None and end <= start:
        raise InvalidRequestError(f"start is {start:g} and end is {end:g}. Give seconds, with start < end.")
    voice_options = VoiceOptions.parse(exclude, exclude_group, speaker_index)
    return AudioInput(request, DecodeOptions(channel, encoding, sample_rate), condition, voice_options, start, end)


type AudioInputDep = Annotated[AudioInput, Depends(_parse_audio_parameters)]
