"""FastAPI dependencies that provide the service, and that authorize a request by the scopes of its API key."""

from typing import Annotated, Any

from fastapi import Depends, Request

from eigenvox.app import logs
from eigenvox.app.errors import ForbiddenError
from eigenvox.app.identifiers import restore_plus_signs
from eigenvox.app.scopes import Scope
from eigenvox.app.service import Service
from eigenvox.app.store.audit import Actor
from eigenvox.app.store.keys import ApiKey


async def _get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _require_scope(*scopes: Scope) -> Any:
    """Return a dependency that yields the audit actor if the request's key has any of `scopes`."""

    async def authorize_request(request: Request) -> Actor:
        key: ApiKey = request.state.key
        if not key.has_any_scope(*scopes):
            raise ForbiddenError(
                f"This endpoint needs a key with the scope {' or '.join(scopes)}. "
                f"`eigenvox keys create NAME --scope {scopes[0]}` creates one."
            )
        return Actor(
            key.name, logs.request_id.get(), restore_plus_signs(request.query_params.get("call_id", "")) or None
        )

    return Depends(authorize_request)


type ServiceDep = Annotated[Service, Depends(_get_service)]

type RequireScoreScope = Annotated[Actor, _require_scope(Scope.SCORE)]
type RequireEnrollScope = Annotated[Actor, _require_scope(Scope.ENROLL)]
type RequireAdminScope = Annotated[Actor, _require_scope(Scope.ADMIN)]
type RequireAnyScope = Annotated[Actor, _require_scope(*Scope)]
