"""Schemathesis: no generated request gets a 500, or a response that violates the OpenAPI document."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.server import UNREACHABLE_URL, Server
from tests.support.voices import synthesize_wav

EXAMPLE_COUNT = int(os.environ.get("EIGENVOX_TEST_EXAMPLES", 8))
CHECKS = [status_code_conformance, content_type_conformance, response_schema_conformance]  # 500 is not a listed status
AUDIO = [synthesize_wav("ann", 6), synthesize_wav("bob", 2), synthesize_wav("ann", 0.3)]


@pytest.fixture
def server(tmp_path, database_url, speaker_bundle):
    with Server(tmp_path, "--database-url", database_url, "--speaker-bundle", speaker_bundle) as server:
        yield server


def test_every_response_conforms_to_the_schema(server):
    schema = schemathesis.openapi.from_dict(server.client.get("/openapi.json").json())
    statuses = set()
    for parsed_operation in schema.get_all_operations():
        server.client.post("/v1/speakers/ann/enrollments", content=AUDIO[0])
        statuses |= fuzz_operation(server, parsed_operation.ok())
    assert {200, 201, 204, 404, 422} <= statuses


def fuzz_operation(server, operation):
    statuses = set()
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @settings(
        max_examples=EXAMPLE_COUNT,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.sampled_from([*AUDIO, None]), st.booleans())
    def check_response(case, audio, use_enrolled_speaker):
        # Random bytes are never audio and random ids never exist, so substitute valid ones to reach 2xx responses.
        if audio and case.media_type == "application/octet-stream":
            case.body = audio
        elif audio and case.media_type == "multipart/form-data" and isinstance(case.body, dict):
            case.body = dict.fromkeys(case.body, audio)
        if use_enrolled_speaker and "speaker_id" in (case.path_parameters or {}):
            case.path_parameters["speaker_id"] = "ann"
        if isinstance(case.body, dict) and "url" in case.body:  # the service would send webhooks to a generated host
            case.body["url"] = UNREACHABLE_URL
        if "wait" in (case.query or {}):  # the call never exists, so the long poll would last the whole timeout
            case.query["wait"] = 0.01
        headers = {"Authorization": f"Bearer {server.key}"}
        statuses.add(case.call_and_validate(base_url=server.url, headers=headers, checks=CHECKS).status_code)

    check_response()
    return statuses
