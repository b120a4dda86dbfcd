"""The endpoint that exports a speaker's data, and the dependencies of endpoints that enroll and erase."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from eigenvox.app.api.dependencies import RequireAdminScope, ServiceDep
from eigenvox.app.api.parameters import PathIdentifier
from eigenvox.app.errors import UnavailableError
from eigenvox.app.privacy import speaker_export
from eigenvox.app.privacy.results import SpeakerExport
from eigenvox.app.store.consent import Consent
from eigenvox.app.store.speaker_tables import MAX_CONSENT_REFERENCE_LENGTH

router = APIRouter(tags=["speakers"])


async def _parse_consent(
    service: ServiceDep,
    consent_reference: Annotated[
        str | None,
        Query(min_length=1, max_length=MAX_CONSENT_REFERENCE_LENGTH, description="Your record of the consent."),
    ] = None,
) -> Consent:
    consent = Consent(consent_reference, service.settings.require_consent)
    consent.require_reference()  # before any voiceprint is computed
    return consent


async def _sync_erasure_log(service: ServiceDep) -> AsyncIterator[None]:
    yield
    with suppress(UnavailableError):  # the erasure is committed, and the periodic sync retries
        await service.executors.store.execute(service.erasure_log.sync)


type ConsentDep = Annotated[Consent, Depends(_parse_consent)]

SYNC_ERASURE_LOG = Depends(_sync_erasure_log, scope="function")  # runs after the handler and before the response


@router.get("/v1/speakers/{speaker_id}/export", operation_id="export_speaker")
async def export_speaker(
    actor: RequireAdminScope, service: ServiceDep, speaker_id: PathIdentifier, response: Response
) -> SpeakerExport:
    """Return all that is stored about this id, voiceprints included. It also works for a deleted speaker."""
    response.headers["Cache-Control"] = "no-store"
    return await service.executors.store.run(speaker_export.export_speaker, service.database, speaker_id, actor)
