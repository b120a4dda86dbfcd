"""The `call_id` parameter: a streamed call's voiceprint as the input of a request, instead of an upload."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends

from eigenvox.app.api.audio_input import AudioInput, AudioInputDep
from eigenvox.app.api.parameters import QueryIdentifier
from eigenvox.app.api.uploads import build_request_body_schema
from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.errors import InvalidRequestError
from eigenvox.app.service import Service
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.quality import Condition

OPTIONAL_AUDIO_BODY_SCHEMA = build_request_body_schema("audio", required=False)


@dataclass(frozen=True)
class CallInput:
    """A live or recently ended call that a request names."""

    service: Service
    diarizer: Diarizer
    call_id: str
    condition: Condition | None

    async def fetch_voiceprint(self, speaker_id: str | None = None) -> tuple[str, Voiceprint]:
        """Return the call's stream id and its voiceprint so far. Deleting `speaker_id` will then delete the call."""
        stream_id, voiceprint = await self.service.calls.fetch_voiceprint(self.call_id)
        if speaker_id:
            await self.service.calls.link_speaker(stream_id, speaker_id)
        voiceprint = voiceprint.with_condition(self.condition)
        if self.diarizer.selection:
            return stream_id, await self.service.executors.short.run(self.diarizer.select_voices, voiceprint)
        return stream_id, self.diarizer.select_voices(voiceprint)  # this only counts the voices

    async def fetch_enrollment_sample(self, speaker_id: str) -> EnrollmentSample:
        """Like `fetch_voiceprint`. The stream id is the digest, so a call that is enrolled twice counts once."""
        stream_id, voiceprint = await self.fetch_voiceprint(speaker_id)
        return EnrollmentSample(voiceprint, stream_id, is_live=True)

    async def is_repeated_attempt(self, speaker_id: str) -> bool:
        """Return whether the call is still in progress and has already been scored against `speaker_id`."""
        result = await self.service.calls.get_result(self.call_id)
        return not result.final and await self.service.calls.is_speaker_linked(result.stream_id, speaker_id)

    async def is_repeated_identification(self) -> bool:
        """Return whether the call is still in progress and has already been identified, on any replica."""
        service, result = self.service, await self.service.calls.get_result(self.call_id)
        if result.final:
            return False
        events = await service.executors.store.run(
            service.audit.list_events, 1, call_id=self.call_id, action="identify"
        )
        return any(event.at >= result.started_at for event in events)  # an earlier stream can have had the same id


async def _select_input(audio_input: AudioInputDep, call_id: QueryIdentifier = None) -> AudioInput | CallInput:
    if call_id is None:
        return audio_input
    async for chunk in audio_input.request.stream():
        if chunk:
            raise InvalidRequestError("Send audio or call_id, not both.")
    if audio_input.start or audio_input.end:
        raise InvalidRequestError("start and end need audio, which a call does not keep. Set them on the stream.")
    service = audio_input.request.app.state.service
    diarizer = await audio_input.create_diarizer()
    return CallInput(service, diarizer, call_id, audio_input.condition)


type AudioOrCallDep = Annotated[AudioInput | CallInput, Depends(_select_input)]
