"""The endpoint that lists audit events."""

from fastapi import APIRouter

from eigenvox.app.api.dependencies import RequireAdminScope, ServiceDep
from eigenvox.app.api.parameters import PageSize, QueryIdentifier
from eigenvox.app.results import Action, AuditPage

router = APIRouter(tags=["operations"])


@router.get("/v1/audit", operation_id="read_audit_trail")
async def list_audit_events(
    _: RequireAdminScope,
    service: ServiceDep,
    limit: PageSize = 100,
    before: QueryIdentifier = None,
    speaker_id: QueryIdentifier = None,
    call_id: QueryIdentifier = None,
    candidate_speaker_id: QueryIdentifier = None,
    watchlist_member_id: QueryIdentifier = None,
    subject: QueryIdentifier = None,
    actor: QueryIdentifier = None,
    action: Action | None = None,
) -> AuditPage:
    """List audit events, newest first."""
    events = await service.executors.store.run(
        service.audit.list_events,
        limit + 1,
        before,
        speaker_id=speaker_id,
        call_id=call_id,
        candidate_speaker_id=candidate_speaker_id,
        watchlist_member_id=watchlist_member_id,
        subject=subject,
        actor=actor,
        action=action,
    )
    return AuditPage(events=events[:limit], next=events[limit - 1].id if events[limit:] else None)
