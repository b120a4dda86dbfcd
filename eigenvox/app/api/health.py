"""Health checks and Prometheus metrics. They need no key, and expose no speaker data."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from eigenvox.app import metrics, readiness
from eigenvox.app.api.dependencies import ServiceDep
from eigenvox.app.results import Health

router = APIRouter(tags=["operations"])


@router.get("/healthz", operation_id="alive")
async def check_liveness() -> Health:
    """Succeeds while the process is running."""
    return Health(status="ok")


@router.get("/readyz", operation_id="ready")
async def check_readiness(service: ServiceDep) -> Health:
    """Succeeds when the speaker bundle is loaded and the store and the temporary directory can be written."""
    await service.executors.checks.run(readiness.check_readiness, service.database, service.speakers.fingerprint)
    return Health(status="ok")


@router.get("/metrics", operation_id="prometheus_metrics", response_class=PlainTextResponse)
async def get_metrics(service: ServiceDep) -> PlainTextResponse:
    return PlainTextResponse(await service.executors.checks.run(metrics.render_metrics), media_type=CONTENT_TYPE_LATEST)
