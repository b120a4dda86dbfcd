"""The single-use sign-in link.

Its token is a stored API key without scopes, so it can only be exchanged for an admin key. The exchange revokes it,
which succeeds in exactly one process. The token is in the URL fragment, which browsers do not send to servers.
"""

import secrets
from datetime import timedelta

from fastapi import APIRouter, Request, Response

from eigenvox.app import logs
from eigenvox.app.api.dependencies import ServiceDep
from eigenvox.app.errors import NotFoundError, UnauthorizedError
from eigenvox.app.scopes import Scope
from eigenvox.app.store.audit import COMMAND_LINE, Actor
from eigenvox.app.store.keys import ApiKey, ApiKeyRepository
from eigenvox.app.store.schema import get_utc_now

router = APIRouter(include_in_schema=False)

LINK_PREFIX = "link-"
KEY_PREFIX = "console-"
TOKEN_LIFETIME = timedelta(hours=1)


def create_sign_in_link(keys: ApiKeyRepository, url: str) -> str:
    """Create a token, and return the link that signs in to the console at `url`."""
    return f"{url}/#sign-in={keys.create_key(LINK_PREFIX + secrets.token_hex(4), (), COMMAND_LINE)}"


def exchange_token(keys: ApiKeyRepository, token: ApiKey) -> str:
    """Revoke `token`, and return the secret of a new admin key."""
    error = UnauthorizedError("This is not a sign-in link, or it has been used or has expired. Sign in with a key.")
    if token.scopes or not token.created_at or get_utc_now() - token.created_at > TOKEN_LIFETIME:
        raise error
    actor = Actor(token.name, logs.request_id.get())
    try:
        keys.revoke_key(token.name, actor)
    except NotFoundError:
        raise error from None
    return keys.create_key(KEY_PREFIX + token.name.removeprefix(LINK_PREFIX), [Scope.ADMIN], actor)


@router.post("/v1/console/sign-in")
async def sign_in(request: Request, response: Response, service: ServiceDep) -> dict[str, str]:
    response.headers["Cache-Control"] = "no-store"
    return {"key": await service.executors.store.run(exchange_token, service.keys, request.state.key)}
