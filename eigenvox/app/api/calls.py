"""Endpoints that read and delete the result of a streamed call."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query

from eigenvox.app.api.dependencies import RequireAdminScope, RequireScoreScope, ServiceDep
from eigenvox.app.api.parameters import PathIdentifier
from eigenvox.app.streaming.results import CallResult

router = APIRouter(tags=["calls"])


@router.get("/v1/calls/{call_id}", operation_id="get_call")
async def get_call(
    _: RequireScoreScope,
    service: ServiceDep,
    call_id: PathIdentifier,
    wait: Annotated[float, Query(ge=0, le=120, description="Seconds to wait for the final result.")] = 0,
    since: Annotated[datetime | None, Query(description="Ignore a stream that started before this time.")] = None,
) -> CallResult:
    """Return the latest result of a streamed call, from any replica."""
    if since and not since.tzinfo:
        since = since.replace(tzinfo=UTC)
    return await service.calls.get_result(call_id, wait, since)


@router.delete("/v1/calls/{call_id}", operation_id="delete_call", status_code=204)
async def delete_call(actor: RequireAdminScope, service: ServiceDep, call_id: PathIdentifier) -> None:
    """Erase the call's result and voiceprint before they expire, and end its stream."""
    await service.executors.store.run(service.calls.repository.delete_call, call_id, actor)
