"""Endpoints that register webhooks. Only an admin key can name a URL that the service calls."""

from typing import Annotated

from fastapi import APIRouter, Query

from eigenvox.app.api.dependencies import RequireAdminScope, ServiceDep
from eigenvox.app.api.parameters import PathIdentifier
from eigenvox.app.webhooks.results import Webhook, WebhookList, WebhookSettings

router = APIRouter(tags=["webhooks"])


@router.get("/v1/webhooks", operation_id="list_webhooks")
async def list_webhooks(_: RequireAdminScope, service: ServiceDep) -> WebhookList:
    return WebhookList(webhooks=await service.executors.store.run(service.webhooks.list_webhooks))


@router.put("/v1/webhooks/{name}", operation_id="put_webhook")
async def put_webhook(
    actor: RequireAdminScope,
    service: ServiceDep,
    name: PathIdentifier,
    body: WebhookSettings,
    rotate_secret: Annotated[bool, Query(description="Replace the secret of an existing webhook.")] = False,
) -> Webhook:
    """Create or update the webhook. Only the reply that creates or rotates the secret contains it."""
    return await service.executors.store.run(
        service.webhooks.put_webhook, actor, name, body, rotate_secret=rotate_secret
    )


@router.get("/v1/webhooks/{name}", operation_id="get_webhook")
async def get_webhook(_: RequireAdminScope, service: ServiceDep, name: PathIdentifier) -> Webhook:
    """Return the webhook's settings and the state of its deliveries."""
    return await service.executors.store.run(service.webhooks.get_webhook, name)


@router.delete("/v1/webhooks/{name}", operation_id="delete_webhook", status_code=204)
async def delete_webhook(actor: RequireAdminScope, service: ServiceDep, name: PathIdentifier) -> None:
    """Delete the webhook and its undelivered messages."""
    await service.executors.store.run(service.webhooks.delete_webhook, actor, name)
