"""Endpoints that manage watchlists and their members."""

from fastapi import APIRouter, Response

from eigenvox.app.api.call_input import AudioOrCallDep
from eigenvox.app.api.dependencies import RequireAdminScope, RequireAnyScope, RequireEnrollScope, ServiceDep
from eigenvox.app.api.enrollment_input import ForceDep, build_route_options, read_enrollment_sample
from eigenvox.app.api.parameters import PageSize, PathIdentifier, QueryIdentifier
from eigenvox.app.api.privacy import SYNC_ERASURE_LOG
from eigenvox.app.identifiers import build_member_key
from eigenvox.app.watchlists.results import (
    Member,
    MemberEnrollmentResult,
    MemberPage,
    Watchlist,
    WatchlistList,
    WatchlistSettings,
)

router = APIRouter(tags=["watchlists"])


@router.get("/v1/watchlists", operation_id="list_watchlists")
async def list_watchlists(_: RequireAnyScope, service: ServiceDep) -> WatchlistList:
    """List the watchlists, sorted by name."""
    return WatchlistList(watchlists=await service.executors.store.run(service.watchlists.list_watchlists))


@router.put("/v1/watchlists/{name}", operation_id="put_watchlist")
async def put_watchlist(
    actor: RequireAdminScope, service: ServiceDep, name: PathIdentifier, body: WatchlistSettings | None = None
) -> Watchlist:
    """Create the watchlist, or change its settings. Its members stay."""
    rate = body.false_alarm_rate if body else None
    return await service.executors.store.run(service.watchlists.put_watchlist, name, rate, actor)


@router.get("/v1/watchlists/{name}", operation_id="get_watchlist")
async def get_watchlist(_: RequireAnyScope, service: ServiceDep, name: PathIdentifier) -> Watchlist:
    return await service.executors.store.run(service.watchlists.get_watchlist, name)


@router.delete(
    "/v1/watchlists/{name}", operation_id="delete_watchlist", status_code=204, dependencies=[SYNC_ERASURE_LOG]
)
async def delete_watchlist(actor: RequireAdminScope, service: ServiceDep, name: PathIdentifier) -> None:
    """Delete the watchlist, and erase its members' voiceprints."""
    await service.executors.store.run(service.watchlists.delete_watchlist, name, actor)


@router.post(
    "/v1/watchlists/{name}/members/{member_id}/enrollments",
    operation_id="enroll_member",
    **build_route_options(MemberEnrollmentResult),
)
async def enroll_member(
    actor: RequireEnrollScope,
    service: ServiceDep,
    name: PathIdentifier,
    member_id: PathIdentifier,
    force: ForceDep,
    source: AudioOrCallDep,
    response: Response,
) -> MemberEnrollmentResult:
    """Create the member, or add a recording to them. The response is sent after the commit."""
    sample = await read_enrollment_sample(source, build_member_key(name, member_id))
    result = await service.executors.store.run(
        service.watchlists.enroll_member, name, member_id, sample, actor, force=force
    )
    response.status_code = 200 if result.duplicate else 201
    return result


@router.get("/v1/watchlists/{name}/members", operation_id="list_members")
async def list_members(
    _: RequireAdminScope,
    service: ServiceDep,
    name: PathIdentifier,
    limit: PageSize = 100,
    after: QueryIdentifier = None,
) -> MemberPage:
    """List the members, sorted by id."""
    return await service.executors.store.run(service.watchlists.list_members, name, limit, after)


@router.get("/v1/watchlists/{name}/members/{member_id}", operation_id="get_member")
async def get_member(
    _: RequireAnyScope, service: ServiceDep, name: PathIdentifier, member_id: PathIdentifier
) -> Member:
    return await service.executors.store.run(service.watchlists.get_member, name, member_id)


@router.delete(
    "/v1/watchlists/{name}/members/{member_id}",
    operation_id="delete_member",
    status_code=204,
    dependencies=[SYNC_ERASURE_LOG],
)
async def delete_member(
    actor: RequireAdminScope, service: ServiceDep, name: PathIdentifier, member_id: PathIdentifier
) -> None:
    """Erase all the member's voiceprints."""
    await service.executors.store.run(service.watchlists.delete_member, name, member_id, actor)


@router.delete(
    "/v1/watchlists/{name}/members/{member_id}/enrollments/{enrollment_id}",
    operation_id="delete_member_enrollment",
    status_code=204,
    dependencies=[SYNC_ERASURE_LOG],
)
async def delete_member_enrollment(
    actor: RequireAdminScope,
    service: ServiceDep,
    name: PathIdentifier,
    member_id: PathIdentifier,
    enrollment_id: PathIdentifier,
) -> None:
    await service.executors.store.run(service.watchlists.delete_enrollment, name, member_id, enrollment_id, actor)
