"""Endpoints that enroll, list and delete speakers, and manage their groups and opt-outs."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from eigenvox.app import metrics
from eigenvox.app.api.call_input import AudioOrCallDep
from eigenvox.app.api.dependencies import RequireAdminScope, RequireAnyScope, RequireEnrollScope, ServiceDep
from eigenvox.app.api.enrollment_input import ForceDep, build_route_options, read_enrollment_sample
from eigenvox.app.api.parameters import PageSize, PathIdentifier, QueryIdentifier
from eigenvox.app.api.privacy import SYNC_ERASURE_LOG, ConsentDep
from eigenvox.app.identifiers import restore_plus_signs, validate_identifier
from eigenvox.app.speakers.results import EnrollmentResult, OptOutPage, Speaker, SpeakerPage

router = APIRouter(tags=["speakers"])


@router.post("/v1/speakers/{speaker_id}/enrollments", operation_id="enroll", **build_route_options(EnrollmentResult))
async def enroll_speaker(
    actor: RequireEnrollScope,
    service: ServiceDep,
    speaker_id: PathIdentifier,
    force: ForceDep,
    consent: ConsentDep,
    source: AudioOrCallDep,
    response: Response,
    group: Annotated[list[str] | None, Query(max_length=100, description="Also join this group; repeatable.")] = None,
    watchlist: QueryIdentifier = None,
) -> EnrollmentResult:
    """Create the speaker, or add a recording to them. The response is sent after the commit.

    With `watchlist`, a recording that has a high risk is refused.
    """
    groups = [validate_identifier(restore_plus_signs(name), "group name") for name in group or ()]
    sample = await read_enrollment_sample(source, speaker_id)
    screening = None
    if watchlist:
        stream_id = sample.audio_digest if sample.is_live else None
        screening = await service.executors.short.run(service.screener.screen, watchlist, sample.voiceprint, stream_id)
    result = await service.executors.store.run(
        service.speakers.writer.enroll,
        speaker_id,
        sample,
        actor,
        groups,
        force=force,
        consent=consent,
        screening=screening,
    )
    metrics.OUTCOMES.labels("enroll", "duplicate" if result.duplicate else result.status).inc()
    response.status_code = 200 if result.duplicate else 201
    return result


@router.get("/v1/speakers", operation_id="list_speakers")
async def list_speakers(
    _: RequireAdminScope,
    service: ServiceDep,
    limit: PageSize = 100,
    after: QueryIdentifier = None,
    group: QueryIdentifier = None,
    needs_reenrolling: Annotated[bool, Query(description="List only speakers who need re-enrolling.")] = False,
) -> SpeakerPage:
    """List speakers, sorted by id."""
    return await service.executors.store.run(
        service.speakers.reader.list_speakers, limit, after, group, needs_reenrolling
    )


@router.get("/v1/speakers/{speaker_id}", operation_id="get_speaker")
async def get_speaker(_: RequireAnyScope, service: ServiceDep, speaker_id: PathIdentifier) -> Speaker:
    """Return the speaker, with their groups and enrollments."""
    return await service.executors.store.run(service.speakers.reader.get_speaker, speaker_id)


@router.delete(
    "/v1/speakers/{speaker_id}", operation_id="delete_speaker", status_code=204, dependencies=[SYNC_ERASURE_LOG]
)
async def delete_speaker(
    actor: RequireAdminScope,
    service: ServiceDep,
    speaker_id: PathIdentifier,
    opt_out: Annotated[bool, Query(description="Also block this id from being enrolled.")] = False,
    erase_id: Annotated[bool, Query(description="Also remove this id from the audit trail and all else.")] = False,
) -> None:
    """Erase all the speaker's voiceprints."""
    await service.executors.store.run(
        service.speakers.writer.delete_speaker, speaker_id, actor, opt_out=opt_out, erase_id=erase_id
    )


@router.delete(
    "/v1/speakers/{speaker_id}/enrollments/{enrollment_id}",
    operation_id="delete_enrollment",
    status_code=204,
    dependencies=[SYNC_ERASURE_LOG],
)
async def delete_enrollment(
    actor: RequireAdminScope, service: ServiceDep, speaker_id: PathIdentifier, enrollment_id: PathIdentifier
) -> None:
    await service.executors.store.run(service.speakers.writer.delete_enrollment, speaker_id, enrollment_id, actor)


@router.put("/v1/speakers/{speaker_id}/groups/{group}", operation_id="join_group", status_code=204)
async def join_group(
    actor: RequireEnrollScope, service: ServiceDep, speaker_id: PathIdentifier, group: PathIdentifier
) -> None:
    await service.executors.store.run(service.speakers.writer.set_membership, speaker_id, group, actor, is_member=True)


@router.delete("/v1/speakers/{speaker_id}/groups/{group}", operation_id="leave_group", status_code=204)
async def leave_group(
    actor: RequireEnrollScope, service: ServiceDep, speaker_id: PathIdentifier, group: PathIdentifier
) -> None:
    await service.executors.store.run(service.speakers.writer.set_membership, speaker_id, group, actor, is_member=False)


@router.get("/v1/opt-outs", operation_id="list_opt_outs")
async def list_opt_outs(
    _: RequireAdminScope, service: ServiceDep, limit: PageSize = 100, after: QueryIdentifier = None
) -> OptOutPage:
    return await service.executors.store.run(service.speakers.reader.list_opt_outs, limit, after)


@router.delete(
    "/v1/opt-outs/{speaker_id}", operation_id="lift_opt_out", status_code=204, dependencies=[SYNC_ERASURE_LOG]
)
async def delete_opt_out(actor: RequireAdminScope, service: ServiceDep, speaker_id: PathIdentifier) -> None:
    """Allow this id to be enrolled again."""
    await service.executors.store.run(service.speakers.writer.delete_opt_out, speaker_id, actor)
