"""What the console needs to reject a request before any audio is recorded."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

from eigenvox.app.api.dependencies import RequireAnyScope, RequireEnrollScope, ServiceDep
from eigenvox.app.api.parameters import PathIdentifier
from eigenvox.app.scopes import Scope

router = APIRouter(include_in_schema=False)


class Session(BaseModel):
    scopes: list[Scope]  # includes those that `admin` implies
    requires_consent: bool


@router.get("/v1/console/session")
async def get_session(_: RequireAnyScope, request: Request, service: ServiceDep) -> Session:
    return Session(
        scopes=[scope for scope in Scope if request.state.key.has_any_scope(scope)],
        requires_consent=service.settings.require_consent,
    )


@router.get("/v1/console/enrollable/{speaker_id}", status_code=204)
async def check_enrollable(_: RequireEnrollScope, service: ServiceDep, speaker_id: PathIdentifier) -> None:
    """Respond with the error that enrolling any new recording as `speaker_id` would give."""
    await service.executors.store.run(service.speakers.writer.require_enrollable, speaker_id)
