"""API-key authentication, with a cache that saves a database query on most requests."""

import asyncio
import math
import time

from eigenvox.app.errors import UnauthorizedError
from eigenvox.app.executors import BoundedExecutor
from eigenvox.app.scopes import Scope
from eigenvox.app.settings import Settings
from eigenvox.app.store.keys import ENVIRONMENT_KEY_NAME, KEY_CACHE_TTL_SECONDS, ApiKey, ApiKeyRepository, hash_secret


class ApiKeyAuthenticator:
    def __init__(self, settings: Settings, keys: ApiKeyRepository, executor: BoundedExecutor) -> None:
        self._keys, self._executor = keys, executor
        self._static_keys: dict[str, ApiKey] = {}
        if settings.api_key and (secret := settings.api_key.get_secret_value().strip()):
            self._static_keys[hash_secret(secret)] = ApiKey(
                ENVIRONMENT_KEY_NAME, hash_secret(secret), frozenset([Scope.ADMIN])
            )
        self._cached_keys: dict[str, ApiKey] = {}
        self._refreshed_at = -math.inf
        self._refresh_lock = asyncio.Lock()

    async def authenticate(self, secret: str) -> ApiKey:
        """Return the key of `secret`, or raise `UnauthorizedError`. Lookup is by digest, so timing leaks no secret."""
        if not secret:
            raise UnauthorizedError("The request has no key. Send the header `Authorization: Bearer KEY`.")
        digest, requested_at = hash_secret(secret), time.monotonic()
        if digest in self._static_keys:
            return self._static_keys[digest]
        if digest not in self._cached_keys or requested_at - self._refreshed_at >= KEY_CACHE_TTL_SECONDS:
            await self._refresh_cache(requested_at)
        if digest not in self._cached_keys:
            raise UnauthorizedError("The key is unknown or revoked. `eigenvox keys create` makes a new one.")
        return self._cached_keys[digest]

    async def _refresh_cache(self, requested_at: float) -> None:
        """Reload the keys unless that happened after `requested_at`, so that at most one query is in flight."""
        with self._executor.acquire_slot():
            async with self._refresh_lock:
                if self._refreshed_at <= requested_at:
                    started_at = time.monotonic()
                    keys = await self._executor.execute(self._keys.list_keys)
                    self._cached_keys, self._refreshed_at = (
                        {key.digest: key for key in keys if not key.revoked_at},
                        started_at,
                    )
