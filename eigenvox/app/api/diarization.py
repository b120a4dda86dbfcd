"""The endpoint that lists the voices of a recording."""

from fastapi import APIRouter

from eigenvox.app.api.audio_input import AUDIO_BODY_SCHEMA, AudioInputDep, UploadedRecording
from eigenvox.app.api.dependencies import RequireScoreScope, ServiceDep
from eigenvox.app.speakers.service import SpeakerService
from eigenvox.app.store.audit import Actor
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.diarization.selection import VoiceSelection
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.diarization_results import DiarizationResult

router = APIRouter(tags=["scoring"])


@router.post("/v1/diarize", operation_id="diarize", openapi_extra=AUDIO_BODY_SCHEMA)
async def diarize_recording(actor: RequireScoreScope, service: ServiceDep, source: AudioInputDep) -> DiarizationResult:
    """Find who speaks when. Stores no voiceprint. Each voice that is not excluded is looked up as by identify."""
    return await source.decode_and_run(_diarize_recording, await source.create_diarizer(), service.speakers, actor)


def _diarize_recording(
    recording: UploadedRecording, diarizer: Diarizer, speakers: SpeakerService, actor: Actor
) -> DiarizationResult:
    index_selection = VoiceSelection(speaker_index=diarizer.selection.speaker_index)
    voiceprint = recording.extract_voiceprint(Diarizer(diarizer.system, index_selection))
    result = diarizer.diarize(voiceprint)
    for speaker, voice in zip(result.speakers, voiceprint.voices, strict=True):
        if not speaker.excluded:
            speaker.speaker_id = speakers.identify(voice.voiceprint, Costs(), actor, top_k=1).speaker_id
    return result
