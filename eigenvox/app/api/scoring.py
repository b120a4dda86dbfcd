"""Endpoints that score speakers: verify, identify and compare."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query

from eigenvox.app.api.audio_input import AudioInput, AudioInputDep, UploadedRecording
from eigenvox.app.api.call_input import OPTIONAL_AUDIO_BODY_SCHEMA, AudioOrCallDep
from eigenvox.app.api.dependencies import RequireScoreScope, ServiceDep
from eigenvox.app.api.parameters import CostsDep, PathIdentifier, QueryIdentifier
from eigenvox.app.api.uploads import build_request_body_schema
from eigenvox.app.identifiers import parse_identifier_list
from eigenvox.app.service import Service
from eigenvox.app.store.audit import Actor
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.early_stopping import SpeakerStoppingRule
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.diarization_results import require_one_voice
from eigenvox.engine.speaker.results import IdentificationResult, VerificationResult, WatchlistResult
from eigenvox.engine.speaker.verification import compare_voiceprints

router = APIRouter(tags=["scoring"])

MIN_LINK_PROBABILITY = 0.1  # deleting a candidate with at least this posterior also deletes the identified call


@router.post("/v1/speakers/{speaker_id}/verify", operation_id="verify", openapi_extra=OPTIONAL_AUDIO_BODY_SCHEMA)
async def verify_speaker(
    actor: RequireScoreScope,
    service: ServiceDep,
    speaker_id: PathIdentifier,
    source: AudioOrCallDep,
    costs: CostsDep,
    watchlist: QueryIdentifier = None,
) -> VerificationResult:
    """Decide whether the caller is this speaker, and screen them against any `watchlist`."""
    speakers = service.speakers

    def verify_voiceprint(voiceprint: Voiceprint, digest: str | None, is_repeated: bool = False) -> VerificationResult:
        screening = _screen_voiceprint(service, watchlist, voiceprint, actor, is_repeated)
        result = speakers.verify(speaker_id, voiceprint, _adjust_costs(costs, is_repeated), actor, screening)
        if speakers.migrator and digest:
            speakers.migrator.migrate_speaker(speaker_id, voiceprint, digest, result, actor)
        return result

    def verify_recording(recording: UploadedRecording, diarizer: Diarizer) -> VerificationResult:
        if not (watchlist or diarizer.selection.excluded):
            diarizer = replace(diarizer, system=speakers.select_system(speaker_id))
        if speakers.migrator:
            return verify_voiceprint(*recording.extract_with_digest(diarizer))
        return verify_voiceprint(recording.extract_voiceprint(diarizer), None)

    if isinstance(source, AudioInput):
        return await source.decode_and_run(verify_recording, await source.create_diarizer())

    is_repeated = await source.is_repeated_attempt(speaker_id)
    stream_id, voiceprint = await source.fetch_voiceprint(speaker_id)
    actor = replace(actor, stream_id=stream_id)
    return await service.executors.short.run(verify_voiceprint, voiceprint, stream_id, is_repeated)


@router.post("/v1/identify", operation_id="identify", openapi_extra=OPTIONAL_AUDIO_BODY_SCHEMA)
async def identify_speaker(
    actor: RequireScoreScope,
    service: ServiceDep,
    source: AudioOrCallDep,
    costs: CostsDep,
    top_k: Annotated[int, Query(ge=1, le=1000)] = 5,
    group: QueryIdentifier = None,
    speaker_ids: Annotated[
        list[str] | None, Query(description="Search only these speakers: comma-separated, or the parameter repeated.")
    ] = None,
    watchlist: QueryIdentifier = None,
) -> IdentificationResult:
    """Find which enrolled speaker, if any, the caller is, and screen them against any `watchlist`."""
    if speaker_ids is not None:
        speaker_ids = parse_identifier_list(",".join(speaker_ids), "speaker id")

    def identify_voiceprint(voiceprint: Voiceprint, is_repeated: bool = False) -> IdentificationResult:
        if group:
            service.speakers.reader.require_group(group)
        screening = _screen_voiceprint(service, watchlist, voiceprint, actor, is_repeated)
        adjusted_costs = _adjust_costs(costs, is_repeated)
        return service.speakers.identify(voiceprint, adjusted_costs, actor, top_k, group, speaker_ids, screening)

    def identify_recording(recording: UploadedRecording, diarizer: Diarizer) -> IdentificationResult:
        return identify_voiceprint(recording.extract_voiceprint(diarizer))

    if isinstance(source, AudioInput):
        return await source.decode_and_run(identify_recording, await source.create_diarizer())

    is_repeated = await source.is_repeated_identification()
    stream_id, voiceprint = await source.fetch_voiceprint()
    actor = replace(actor, stream_id=stream_id)
    result = await service.executors.short.run(identify_voiceprint, voiceprint, is_repeated)
    for candidate in result.candidates:
        if candidate.speaker_id == result.speaker_id or candidate.probability >= MIN_LINK_PROBABILITY:
            await service.calls.link_speaker(stream_id, candidate.speaker_id)
    return result


@router.post("/v1/compare", operation_id="compare", openapi_extra=build_request_body_schema("a", "b"))
async def compare_recordings(
    _: RequireScoreScope,
    source: AudioInputDep,
    costs: CostsDep,
    channel_a: Annotated[int | None, Query(ge=0, description="Overrides `channel` for `a`.")] = None,
    channel_b: Annotated[int | None, Query(ge=0, description="Overrides `channel` for `b`.")] = None,
) -> VerificationResult:
    """Decide whether two recordings have the same speaker. Stores nothing."""
    options_by_field = {
        field: source.decode_options if channel is None else replace(source.decode_options, channel=channel)
        for field, channel in (("a", channel_a), ("b", channel_b))
    }
    return await source.decode_pair_and_run(options_by_field, _compare_pair, await source.create_diarizer(), costs)


def _screen_voiceprint(
    service: Service, watchlist: str | None, voiceprint: Voiceprint, actor: Actor, is_repeated: bool
) -> WatchlistResult | None:
    if watchlist is None:
        return None
    return service.screener.screen(watchlist, voiceprint, actor.stream_id, is_interim=is_repeated)


def _adjust_costs(costs: Costs, is_repeated: bool) -> Costs:
    """Repeated tests of one call raise the false accept rate, so they use a stream's interim threshold."""
    return SpeakerStoppingRule().get_interim_costs(costs) if is_repeated else costs


def _compare_pair(
    recording_a: UploadedRecording, recording_b: UploadedRecording, diarizer: Diarizer, costs: Costs
) -> VerificationResult:
    voiceprint_a = recording_a.extract_voiceprint(diarizer)
    require_one_voice(voiceprint_a, "`a`")
    voiceprint_b = recording_b.extract_voiceprint(
        Diarizer(diarizer.system, replace(diarizer.selection, speaker_index=None))
    )
    return compare_voiceprints(diarizer.system, voiceprint_a, voiceprint_b, costs)
