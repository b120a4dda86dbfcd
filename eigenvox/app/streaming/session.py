"""One streamed call, from accepting its WebSocket to closing it."""

import asyncio
import logging
import time
import uuid
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from starlette import status

from eigenvox.app import logs, metrics
from eigenvox.app.errors import InvalidRequestError, UnavailableError
from eigenvox.app.service import Service
from eigenvox.app.store.keys import ApiKey
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.streaming.admission import AdmissionTicket
from eigenvox.app.streaming.auditor import StreamAuditor
from eigenvox.app.streaming.handshake import StreamHandshake
from eigenvox.app.streaming.processor import MAX_BUFFER_SECONDS, StreamProcessor
from eigenvox.app.streaming.protocols import StopEvent, StreamEvent
from eigenvox.app.streaming.results import CallResult, EndReason
from eigenvox.app.streaming.transport import ClientDisconnectedError, WebSocketTransport
from eigenvox.engine.errors import EigenvoxError
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Voiceprint
from eigenvox.engine.quality import Quality

log = logging.getLogger(__name__)

REFUSED_FRAME_TIMEOUT_SECONDS = 0.1
PACE_CHECK_SECONDS = 0.25  # after the first frame, a stream is classified as a live call or a recording
MAX_LIVE_LEAD_SECONDS = 1  # a stream with more audio than this ahead of real time is a recording
MAX_READ_DELAY_SECONDS = 0.2  # for a live call's frames; it can delay a stop event, but no interim result
CALL_DELETED_DETAIL = "The call, or a speaker linked to it, has been deleted."
EMPTY_VOICEPRINT = Voiceprint(AccumulatedStats(), Quality(0, 0, 0, 0))


class StreamSession:
    """Owns the state of one call. The handshake and the processor return values to it; the call manager reads it.

    Args:
        query: The stream options in the URL.
        key: The authenticated API key, or None if the first frame must contain one.
    """

    def __init__(
        self, service: Service, transport: WebSocketTransport, query: Mapping[str, Any], key: ApiKey | None
    ) -> None:
        stream_id = uuid.uuid4().hex
        self._service = service
        self._transport = transport
        self._handshake = StreamHandshake(service, transport, stream_id, query, key)
        self._result = CallResult(call_id=stream_id, stream_id=stream_id, started_at=get_utc_now())
        self._auditor = StreamAuditor(service.audit)
        self._ticket = AdmissionTicket(service.calls.admission)
        self._processor: StreamProcessor | None = None
        self._final_voiceprint: Voiceprint | None = None
        self._is_registered = False
        self._connected_at = self._last_activity_at = time.monotonic()
        self._chunk_available = asyncio.Event()
        self._chunk_processed = asyncio.Event()
        self._deleted = asyncio.Event()

    @property
    def result(self) -> CallResult:
        """The latest result."""
        return self._result

    def compute_voiceprint(self) -> Voiceprint | None:
        """Return the speaker voiceprint of the audio so far. CPU-bound and thread-safe."""
        return self._processor.compute_voiceprint() if self._processor else EMPTY_VOICEPRINT

    def notify_deleted(self) -> None:
        """End the stream with the error `call_deleted`."""
        self._deleted.set()

    async def run(self) -> None:
        """Serve the stream until it ends, store its final result, and close the socket."""
        logs.request_id.set(self._result.stream_id)
        close_code = status.WS_1000_NORMAL_CLOSURE
        await self._transport.accept()
        try:
            await self._handshake.authenticate()
            await self._register_named_call()
            with self._service.calls.stream_limiter.acquire_slot(), closing(self._ticket):
                self._processor = await self._complete_handshake()
                end_reason = await self._process_audio(self._processor)
                await self._finalize_result(self._processor, end_reason)
                await self._migrate_speaker()
        except ClientDisconnectedError:
            self._fail("no_audio", "The stream closed before any audio arrived.")
        except EigenvoxError as error:
            self._fail(error.code, str(error))
            is_temporary = isinstance(error, UnavailableError)
            close_code = status.WS_1013_TRY_AGAIN_LATER if is_temporary else status.WS_1008_POLICY_VIOLATION
        except Exception:
            log.exception("stream failed")
            self._fail("internal_error", "Internal server error. The server log has the cause, under this stream_id.")
            close_code = status.WS_1011_INTERNAL_ERROR
        if self._processor:
            try:
                await self._auditor.commit_result(self._handshake.actor, self._result)
            except UnavailableError as error:
                self._fail(error.code, str(error))
                close_code = status.WS_1013_TRY_AGAIN_LATER
        # Store before closing: a client may request the result as soon as the socket closes.
        if self._is_registered and not await self._service.calls.finish_call(self._result, self._final_voiceprint):
            self._fail("call_deleted", CALL_DELETED_DETAIL)
            close_code = status.WS_1008_POLICY_VIOLATION
        self._record_outcome()
        await self._transport.close(self._result, close_code)

    async def _register_named_call(self) -> None:
        """Check the key's scope, and publish the call if the client has given a call id.

        This precedes validation and admission, so that a rejected stream also replaces the result of an earlier call
        with the same id. Rejecting any other stream costs no database write.
        """
        self._handshake.check_scope()
        if "call_id" in self._handshake.get_identifiers():
            await self._register_call()

    async def _register_call(self) -> None:
        """Publish the call under the ids known so far."""
        result = self._result.model_copy(update=self._handshake.get_identifiers())
        if not self._is_registered or result != self._result:
            self._result = result
            await self._service.calls.register_call(self)
            self._is_registered = True

    async def _complete_handshake(self) -> StreamProcessor:
        handshake, timeout_seconds = self._handshake, self._service.settings.stream_idle_seconds
        try:
            async with asyncio.timeout(timeout_seconds):
                if not handshake.has_first_frame:
                    if handshake.parse_options().has_task:
                        await self._admit_before_first_frame()
                    await handshake.prepare_tasks()  # reports an error in the URL without waiting for a frame
                    await handshake.receive_first_frame()
                    await self._register_named_call()
                await self._admit_call()
                return await handshake.create_processor(self._result)
        except TimeoutError:
            raise InvalidRequestError(f"No audio arrived within {timeout_seconds:g} s.", "idle") from None

    async def _admit_before_first_frame(self) -> None:
        """Like `_admit_call`. A refused stream waits briefly for its first frame, which may have the call id."""
        try:
            await self._admit_call()
        except UnavailableError:
            with suppress(TimeoutError, ClientDisconnectedError):
                await asyncio.wait_for(self._handshake.receive_first_frame(), REFUSED_FRAME_TIMEOUT_SECONDS)
                await self._register_named_call()
            raise

    async def _admit_call(self) -> None:
        """Reserve capacity for the options so far and publish the call. Raises UnavailableError."""
        options = self._handshake.parse_options()
        extractors: list[Extractor] = [self._service.speakers.system.extractor]
        if options.has_language_task:
            extractors.append((await self._service.require_languages().loader.wait_for_system()).extractor)
        await self._ticket.admit(options, extractors)
        await self._register_call()

    async def _process_audio(self, processor: StreamProcessor) -> EndReason:
        """Receive and score audio concurrently, until the first task returns a reason to end or raises."""
        self._last_activity_at = time.monotonic()
        tasks = [  # in order of precedence, if several finish together
            asyncio.create_task(self._raise_when_deleted()),
            asyncio.create_task(self._receive_audio(processor)),
            asyncio.create_task(self._send_interim_results(processor)),
            asyncio.create_task(self._enforce_limits(processor)),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return next(task for task in tasks if task in done).result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _receive_audio(self, processor: StreamProcessor) -> EndReason:
        event: StreamEvent = self._handshake.pending_event
        try:
            while not isinstance(event, StopEvent):
                if event and isinstance(event, bytes):
                    processor.append_audio(event)
                    self._last_activity_at = time.monotonic()
                    if processor.has_chunk:
                        self._chunk_available.set()
                        await self._drain_buffer(processor, MAX_BUFFER_SECONDS)
                    if processor.has_reached_limit:
                        break
                event = await self._transport.receive_event(self._compute_read_delay(processor))
        except ClientDisconnectedError as error:
            return "shutdown" if error.is_server_shutdown else "disconnected"
        # Audio sent faster than real time gets every interim result that a live call would get.
        if self._is_ahead_of_real_time(processor):
            await self._drain_buffer(processor, 0)
        return "stopped" if isinstance(event, StopEvent) else "time_limit"

    def _is_ahead_of_real_time(self, processor: StreamProcessor) -> bool:
        return processor.received_seconds > time.monotonic() - self._connected_at + MAX_LIVE_LEAD_SECONDS

    def _compute_read_delay(self, processor: StreamProcessor) -> float:
        if not self._ticket.is_live or self._is_ahead_of_real_time(processor):
            return 0
        seconds_to_chunk = processor.seconds_to_next_chunk
        return seconds_to_chunk if 0 < seconds_to_chunk < MAX_READ_DELAY_SECONDS else MAX_READ_DELAY_SECONDS

    async def _drain_buffer(self, processor: StreamProcessor, max_seconds: float) -> None:
        """Wait until the processor's buffer holds at most `max_seconds` of audio, or less than one chunk."""
        while processor.has_chunk and processor.buffered_seconds > max_seconds:
            self._chunk_processed.clear()
            await self._chunk_processed.wait()

    async def _send_interim_results(self, processor: StreamProcessor) -> EndReason:
        """Process one chunk at a time, so that overload makes results less frequent instead of queuing them."""
        while True:
            await self._chunk_available.wait()
            self._chunk_available.clear()
            while processor.has_chunk:
                result = await self._ticket.run_job(processor.process_chunk, processor.get_processed_seconds)
                if processor.is_decided:
                    return "decided"
                if result:
                    await self._auditor.commit_result(self._handshake.actor, result)
                    self._result = result
                    self._service.calls.request_sync()
                    await self._transport.send_result(result)
                self._last_activity_at = time.monotonic()
                self._chunk_processed.set()
            self._chunk_processed.set()

    async def _enforce_limits(self, processor: StreamProcessor) -> EndReason:
        """Raise UnavailableError for a live call that could not stay on time. Otherwise wait for a timeout."""
        await asyncio.sleep(PACE_CHECK_SECONDS)
        if not self._is_ahead_of_real_time(processor):
            self._ticket.admit_live()
        return await self._wait_for_timeout(processor.deadline)

    async def _wait_for_timeout(self, deadline: float) -> EndReason:
        idle_seconds = self._service.settings.stream_idle_seconds
        while (timestamp := time.monotonic()) < (idle_deadline := self._last_activity_at + idle_seconds):
            if timestamp >= deadline:
                return "time_limit"
            await asyncio.sleep(min(idle_deadline, deadline) - timestamp)
        return "idle"

    async def _raise_when_deleted(self) -> EndReason:
        await self._deleted.wait()
        raise InvalidRequestError(CALL_DELETED_DETAIL, "call_deleted")

    async def _finalize_result(self, processor: StreamProcessor, end_reason: EndReason) -> None:
        result, self._final_voiceprint = await self._ticket.run_job(
            processor.finalize, processor.get_processed_seconds, is_final=True
        )
        end_reason = "decided" if processor.is_decided else end_reason
        self._result = result.model_copy(update={"final": True, "ended": end_reason})

    async def _migrate_speaker(self) -> None:
        """Offer the voiceprint to the migrator if the speaker was accepted, and matched no watchlist member."""
        service, result, voiceprint = self._service, self._result, self._final_voiceprint
        is_accepted = result.speaker is not None and result.speaker.decision == "accept"
        has_hit = result.watchlist is not None and result.watchlist.risk == "high"
        if service.speakers.migrator and result.speaker_id and voiceprint and is_accepted and not has_hit:
            costs, actor = self._handshake.parse_options().costs, self._handshake.actor
            await service.executors.short.execute(
                service.speakers.migrate_from_stream, result.speaker_id, voiceprint, costs, actor
            )

    def _fail(self, code: str, detail: str) -> None:
        self._result = self._result.with_error(code, detail)

    def _record_outcome(self) -> None:
        """Write the metrics and the log record of the finished stream."""
        result, actor = self._result, self._handshake.actor
        outcome = result.error.code if result.error else str(result.ended)
        if result.language:
            metrics.OUTCOMES.labels("identify_language", result.language.reason or "decided").inc()
        metrics.OUTCOMES.labels("stream", outcome).inc()
        fields = {"ended": outcome, "audio_seconds": result.audio_seconds, "key_name": actor.name or None}
        log.info("stream", extra=fields)
