"""What the enrollment endpoints of speakers and of watchlist members share."""

from typing import Annotated, Any

from fastapi import Depends, Query, Request

from eigenvox.app.api.audio_input import AudioInput, UploadedRecording
from eigenvox.app.api.call_input import OPTIONAL_AUDIO_BODY_SCHEMA, CallInput
from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.errors import ForbiddenError
from eigenvox.app.scopes import Scope


def build_route_options(result_type: type) -> dict[str, Any]:
    """Return the arguments of the route decorator for an endpoint that returns `result_type`."""
    return {
        "status_code": 201,
        "responses": {200: {"model": result_type, "description": "This audio was enrolled before."}},
        "openapi_extra": OPTIONAL_AUDIO_BODY_SCHEMA,
    }


async def read_enrollment_sample(source: AudioInput | CallInput, speaker_id: str) -> EnrollmentSample:
    """Extract the upload, or fetch the call and link it to `speaker_id`."""
    if isinstance(source, CallInput):
        return await source.fetch_enrollment_sample(speaker_id)
    return await source.decode_and_run(UploadedRecording.extract_enrollment_sample, await source.create_diarizer())


async def _authorize_force(
    request: Request,
    force: Annotated[
        bool, Query(description="Add the recording even if verify would reject it. Needs the scope `admin`.")
    ] = False,
) -> bool:
    if force and not request.state.key.has_any_scope(Scope.ADMIN):
        raise ForbiddenError("force=true needs a key with the scope admin.")
    return force


type ForceDep = Annotated[bool, Depends(_authorize_force)]
