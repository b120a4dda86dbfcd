"""Endpoints that identify, list, enroll and delete languages, and manage routers."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Response
from pydantic import ConfigDict, Field

from eigenvox.app import metrics
from eigenvox.app.api.audio_input import AUDIO_BODY_SCHEMA, AudioInputDep, UploadedRecording
from eigenvox.app.api.dependencies import (
    RequireAdminScope,
    RequireAnyScope,
    RequireEnrollScope,
    RequireScoreScope,
    ServiceDep,
)
from eigenvox.app.api.parameters import PathIdentifier, QueryIdentifier
from eigenvox.app.languages.results import LanguageEnrollment, LanguageEnrollmentResult, LanguageList, RouterList
from eigenvox.app.languages.service import LanguageService
from eigenvox.app.preconditions import Preconditions
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.diarization.voice_filter import filter_voices
from eigenvox.engine.language.results import LanguageResult
from eigenvox.engine.language.routing import NamedRouter, Router, parse_candidates

router = APIRouter(tags=["languages"])


async def _get_language_service(service: ServiceDep) -> LanguageService:
    return service.require_languages()


type LanguageServiceDep = Annotated[LanguageService, Depends(_get_language_service)]


async def _parse_preconditions(
    if_match: Annotated[
        list[str] | None, Header(alias="If-Match", description="Write only if the router has this ETag.")
    ] = None,
    if_none_match: Annotated[
        list[str] | None, Header(alias="If-None-Match", description="`*`: write only if the router does not exist.")
    ] = None,
) -> Preconditions:
    return Preconditions.from_headers(if_match, if_none_match)


type PreconditionsDep = Annotated[Preconditions, Depends(_parse_preconditions)]


class RouterBody(Router, defer_build=False):  # FastAPI warns if the schema of a body model is deferred
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"routes": {"en": "queue-english", "es": "queue-spanish"}, "fallback": "desk"}]}
    )

    name: str | None = Field(None, description="Ignored, so that a router can be read, changed and put back.")
    etag: str | None = Field(None, description="Ignored. For a conditional write, send it as `If-Match`.")


@router.post("/v1/languages/identify", operation_id="identify_language", openapi_extra=AUDIO_BODY_SCHEMA)
async def identify_language(
    _: RequireScoreScope,
    languages: LanguageServiceDep,
    source: AudioInputDep,
    candidates: Annotated[list[str] | None, Query(description="Codes, comma-separated. Default: all known.")] = None,
    router: QueryIdentifier = None,
) -> LanguageResult:
    """Identify the spoken language and, with a router, the destination of the call."""
    codes = None if candidates is None else parse_candidates(candidates)
    await languages.loader.wait_for_system()
    result = await source.decode_and_run(_identify_recording, await source.create_diarizer(), languages, codes, router)
    metrics.OUTCOMES.labels("identify_language", result.reason or "decided").inc()
    return result


def _identify_recording(
    recording: UploadedRecording,
    diarizer: Diarizer,
    languages: LanguageService,
    codes: list[str] | None,
    router_name: str | None,
) -> LanguageResult:
    query = languages.create_query(codes, router_name)  # validated before the costly extraction
    voiceprint = recording.extract_voiceprint(filter_voices(query.system.extractor, diarizer))
    return query.identify_language(voiceprint)


@router.get("/v1/languages", operation_id="list_languages")
async def list_languages(_: RequireAnyScope, service: ServiceDep, languages: LanguageServiceDep) -> LanguageList:
    await languages.loader.wait_for_system()
    return await service.executors.store.run(languages.list_languages)


@router.post(
    "/v1/languages/{code}/enrollments",
    operation_id="enroll_language",
    status_code=201,
    responses={200: {"model": LanguageEnrollmentResult, "description": "This audio was enrolled before."}},
    openapi_extra=AUDIO_BODY_SCHEMA,
)
async def enroll_language(
    actor: RequireEnrollScope,
    service: ServiceDep,
    languages: LanguageServiceDep,
    code: PathIdentifier,
    source: AudioInputDep,
    response: Response,
) -> LanguageEnrollmentResult:
    """Enroll a language or dialect under a new code, one speaker per recording. It is a candidate immediately."""
    languages.reject_built_in_code(code)
    system = await languages.loader.wait_for_system()
    extractor = filter_voices(system.enrollment_extractor, await source.create_diarizer())
    sample = await source.decode_and_run(UploadedRecording.extract_enrollment_sample, extractor)
    result = await service.executors.store.run(languages.enroll_language, actor, code, sample)
    response.status_code = 200 if result.duplicate else 201
    return result


@router.get("/v1/languages/{code}/enrollments", operation_id="list_language_enrollments")
async def list_language_enrollments(
    _: RequireAnyScope, service: ServiceDep, languages: LanguageServiceDep, code: PathIdentifier
) -> list[LanguageEnrollment]:
    return await service.executors.store.run(languages.enrolled.list_enrollments, code)


@router.delete(
    "/v1/languages/{code}/enrollments/{enrollment_id}", operation_id="delete_language_enrollment", status_code=204
)
async def delete_language_enrollment(
    actor: RequireAdminScope,
    service: ServiceDep,
    languages: LanguageServiceDep,
    code: PathIdentifier,
    enrollment_id: PathIdentifier,
) -> None:
    await service.executors.store.run(languages.enrolled.delete_enrollment, actor, code, enrollment_id)


@router.delete("/v1/languages/{code}", operation_id="delete_language", status_code=204)
async def delete_language(
    actor: RequireAdminScope, service: ServiceDep, languages: LanguageServiceDep, code: PathIdentifier
) -> None:
    """Erase an enrolled language's voiceprints. Routers that list it keep their other languages."""
    await service.executors.store.run(languages.delete_language, actor, code)


@router.get("/v1/routers", operation_id="list_routers")
async def list_routers(_: RequireAnyScope, service: ServiceDep, languages: LanguageServiceDep) -> RouterList:
    return RouterList(routers=await service.executors.store.run(languages.routers.list_routers))


@router.put("/v1/routers/{name}", operation_id="put_router")
async def put_router(
    actor: RequireAdminScope,
    service: ServiceDep,
    languages: LanguageServiceDep,
    name: PathIdentifier,
    body: RouterBody,
    preconditions: PreconditionsDep,
    response: Response,
) -> NamedRouter:
    """Create or replace the router."""
    requested = NamedRouter(**dict(body) | {"name": name})
    stored = await service.executors.store.run(languages.put_router, actor, requested, preconditions)
    response.headers["ETag"] = str(stored.etag)
    return stored


@router.get("/v1/routers/{name}", operation_id="get_router")
async def get_router(
    _: RequireAnyScope, service: ServiceDep, languages: LanguageServiceDep, name: PathIdentifier, response: Response
) -> NamedRouter:
    stored = await service.executors.store.run(languages.routers.get_router, name)
    response.headers["ETag"] = str(stored.etag)
    return stored


@router.delete("/v1/routers/{name}", operation_id="delete_router", status_code=204)
async def delete_router(
    actor: RequireAdminScope,
    service: ServiceDep,
    languages: LanguageServiceDep,
    name: PathIdentifier,
    preconditions: PreconditionsDep,
) -> None:
    await service.executors.store.run(languages.routers.delete_router, actor, name, preconditions)
