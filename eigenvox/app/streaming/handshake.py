"""The start of a stream: authentication, and options from the URL and the first frame."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from eigenvox.app.errors import ConflictError, ForbiddenError, NotFoundError, UnauthorizedError
from eigenvox.app.identifiers import is_identifier
from eigenvox.app.scopes import Scope
from eigenvox.app.service import Service
from eigenvox.app.speakers.voice_options import VoiceOptions
from eigenvox.app.store.audit import Actor
from eigenvox.app.store.group_commit import defer_commits
from eigenvox.app.store.keys import ApiKey
from eigenvox.app.streaming.options import StreamOptions, normalize_identifier
from eigenvox.app.streaming.processor import StreamProcessor
from eigenvox.app.streaming.protocols import MalformedFrameError, StartEvent, StreamEvent
from eigenvox.app.streaming.results import CallResult
from eigenvox.app.streaming.screening import ScreeningTask
from eigenvox.app.streaming.tasks import LanguageIdTask, VerificationTask
from eigenvox.app.streaming.transport import WebSocketTransport
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.extractors.online_extractor import Extractor

API_KEY_FIELDS = ("key", "api_key")
TASK_FIELDS = ("speaker_id", "watchlist", "router", "candidates", "language")
AUTH_TIMEOUT_SECONDS = 10
AUDIO_AFTER_METADATA_TIMEOUT_SECONDS = 2  # FreeSWITCH sends audio immediately after its free-text metadata


@dataclass(frozen=True)
class PreparedTasks:
    options: StreamOptions
    diarizer: Diarizer
    verification_task: VerificationTask | None
    language_task: LanguageIdTask | None
    screening_task: ScreeningTask | None


class StreamHandshake:
    """Collects the key and the options of the stream `stream_id`. The first frame's options override `query`."""

    def __init__(
        self,
        service: Service,
        transport: WebSocketTransport,
        stream_id: str,
        query: Mapping[str, Any],
        key: ApiKey | None,
    ) -> None:
        self._service = service
        self._transport = transport
        self._stream_id = stream_id
        self._key = key
        self._raw_options = dict(query)
        self._metadata_names: set[str] = set()  # the names in `_raw_options` that need not be options
        self._tasks: PreparedTasks | None = None
        self.has_first_frame = False
        self.pending_event: StreamEvent = None  # audio or a stop event that was received during the handshake

    @property
    def actor(self) -> Actor:
        """The client, as the audit trail names it."""
        call_id = self.get_identifiers().get("call_id", self._stream_id)
        return Actor(self._key.name if self._key else "", self._stream_id, str(call_id), self._stream_id)

    async def authenticate(self) -> None:
        """Take the API key from the first frame, unless a header has supplied it. Raises UnauthorizedError."""
        if self._key:
            return
        with self._service.calls.unauthenticated_limiter.acquire_slot():
            try:
                await asyncio.wait_for(self.receive_first_frame(), AUTH_TIMEOUT_SECONDS)
            except TimeoutError:
                raise UnauthorizedError(f"No key arrived within {AUTH_TIMEOUT_SECONDS} s.") from None
            secret = next((self._raw_options.pop(name) for name in API_KEY_FIELDS if name in self._raw_options), None)
            if not (isinstance(secret, str) and secret.isprintable() and secret.strip()):
                raise UnauthorizedError(
                    'Send the key as a Bearer token, as a Basic password, or in the first frame as {"key": "KEY"}.'
                )
            self._key = await self._service.authenticator.authenticate(secret.strip())

    def check_scope(self) -> None:
        """Require the `score` scope. `enroll` is enough for a stream without a task, which only collects speech."""
        has_task = not self._raw_options.keys().isdisjoint(TASK_FIELDS)
        scopes = (Scope.SCORE,) if has_task else (Scope.SCORE, Scope.ENROLL)
        if not (self._key and self._key.has_any_scope(*scopes)):
            raise ForbiddenError(f"This stream needs a key with the scope {' or '.join(scopes)}.")

    def get_identifiers(self) -> dict[str, object]:
        """Return those of the options `call_id` and `speaker_id` that are present and valid."""
        values = {field: normalize_identifier(self._raw_options.get(field)) for field in ("call_id", "speaker_id")}
        return {field: value for field, value in values.items() if is_identifier(value)}

    async def receive_first_frame(self) -> None:
        """Merge the options of a start event, or save any other event in `pending_event`."""
        event = await self._receive_next_event()
        self.has_first_frame = True
        if not isinstance(event, StartEvent):
            self.pending_event = event
            return
        self._metadata_names = {*API_KEY_FIELDS, *(event.options if event.has_metadata else ())}
        self._metadata_names -= self._raw_options.keys()
        self._raw_options |= {name: value for name, value in event.options.items() if value is not None}
        if event.platform_call_id:
            self._raw_options.setdefault("call_id", event.platform_call_id)
        if event.is_free_text and self._key:
            try:
                async with asyncio.timeout(AUDIO_AFTER_METADATA_TIMEOUT_SECONDS):
                    self.pending_event = await self._receive_next_event()
            except TimeoutError:
                raise MalformedFrameError("The first frame was neither a JSON object nor followed by audio.") from None

    def parse_options(self) -> StreamOptions:
        """Validate the options so far."""
        return StreamOptions.from_mapping(self._raw_options, self._metadata_names)

    async def prepare_tasks(self) -> PreparedTasks:
        """Validate the options so far and load the models that they name. Cached until the options change."""
        options = self.parse_options()
        if not self._tasks or self._tasks.options != options:
            verification_task = await self._create_verification_task(options)
            diarizer = await self._create_diarizer(options)
            language_task = await self._create_language_task(options)
            screening_task = await self._create_screening_task(options)
            self._tasks = PreparedTasks(options, diarizer, verification_task, language_task, screening_task)
        return self._tasks

    async def create_processor(self, initial_result: CallResult) -> StreamProcessor:
        """Return the processor for the final options. Its results take their ids from `initial_result`."""
        tasks, settings = await self.prepare_tasks(), self._service.settings
        if tasks.verification_task or tasks.screening_task or tasks.diarizer.selection or not tasks.language_task:
            _require_streaming_support(tasks.diarizer, "speaker")
        return StreamProcessor(
            initial_result,
            tasks.options,
            tasks.options.resolve_sample_rate(settings.audio_limits),
            tasks.options.resolve_max_seconds(settings.max_stream_minutes * 60),
            tasks.diarizer,
            tasks.verification_task,
            tasks.language_task,
            tasks.screening_task,
        )

    async def _receive_next_event(self) -> StreamEvent:
        while (event := await self._transport.receive_event()) is None:
            pass
        return event

    async def _create_diarizer(self, options: StreamOptions) -> Diarizer:
        voice_options = VoiceOptions.parse(options.exclude, options.exclude_group, options.speaker_index)
        return await self._service.executors.store.execute(voice_options.create_diarizer, self._service.speakers)

    async def _create_verification_task(self, options: StreamOptions) -> VerificationTask | None:
        if options.speaker_id is None:
            return None
        speakers = self._service.speakers
        try:
            claimed = await self._service.executors.store.execute(speakers.load_claimed_speaker, options.speaker_id)
        except NotFoundError as error:
            event = self.actor.create_speaker_event("verify", options.speaker_id, error.code)
            async with defer_commits():
                self._service.audit.commit_events(event)
            raise
        return VerificationTask(speakers, claimed, options.costs)

    async def _create_screening_task(self, options: StreamOptions) -> ScreeningTask | None:
        if options.watchlist is None:
            return None
        await self._service.executors.store.execute(self._service.watchlists.get_watchlist, options.watchlist)
        return ScreeningTask(self._service.speakers, self._service.screener, options.watchlist, self._stream_id)

    async def _create_language_task(self, options: StreamOptions) -> LanguageIdTask | None:
        if not options.has_language_task:
            return None
        languages = self._service.require_languages()
        _require_streaming_support((await languages.loader.wait_for_system()).extractor, "language")
        query = await self._service.executors.store.execute(
            languages.create_query, options.language_codes, options.router
        )
        return LanguageIdTask(query, options.waits_for_prompt)


def _require_streaming_support(extractor: Extractor, task_name: str) -> None:
    if not extractor.can_stream:
        raise ConflictError(
            f"The {task_name} bundle needs whole recordings. Upload the audio, or serve a starter bundle.",
            "cannot_stream",
        )
