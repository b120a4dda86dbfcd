"""API keys and scopes, through a real server."""

import http.client
import json
import os
import socket

import pytest

from eigenvox.app.scopes import Scope
from eigenvox.app.settings import Settings
from eigenvox.app.store.database import Database
from eigenvox.app.store.keys import ApiKeyRepository
from tests.support.api import ANN_WAV, get_error
from tests.support.server import run_eigenvox
from tests.support.stores import TEST_ACTOR


@pytest.mark.parametrize(("has_key", "length", "status"), [(False, 1000, 401), (True, 10**10, 413)])
def test_key_and_content_length_are_checked_before_the_body_is_read(server, has_key, length, status):
    key = server.key if has_key else "wrong"
    request_head = (
        f"POST /v1/identify HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(request_head.encode())
        with http.client.HTTPResponse(connection) as response:
            response.begin()
            assert response.status == status


def test_every_v1_operation_requires_and_documents_a_key(client):
    paths = client.get("/openapi.json").json()["paths"]
    operations = [(method, path) for path in paths if path.startswith("/v1") for method in paths[path]]
    assert len(operations) > 10
    for method, path in operations:
        assert paths[path][method]["security"] == [{"key": []}]
        assert get_error(client.request(method, path, headers={"Authorization": ""})) == (401, "unauthorized")
    assert client.get("/healthz", headers={"Authorization": ""}).status_code == 200


def test_key_is_limited_to_its_scope_and_can_be_revoked(server, client):
    with Database.open(Settings(data_dir=server.data_dir)) as database:
        score_key, enroll_key = (
            ApiKeyRepository(database).create_key(scope, [scope], TEST_ACTOR) for scope in (Scope.SCORE, Scope.ENROLL)
        )

    def get_statuses(key):
        headers = {"Authorization": f"Bearer {key}"}
        return [
            client.post("/v1/speakers/ann/verify", content=ANN_WAV, headers=headers).status_code,
            client.post("/v1/speakers/ann/enrollments", content=ANN_WAV, headers=headers).status_code,
            client.delete("/v1/speakers/ann", headers=headers).status_code,
            client.get("/v1/audit", headers=headers).status_code,
        ]

    assert (get_statuses(score_key), get_statuses(enroll_key)) == ([200, 403, 403, 403], [403, 200, 403, 403])
    assert run_eigenvox("keys", "revoke", "score", "--data-dir", server.data_dir).returncode == 0
    assert (get_statuses(score_key), get_statuses(enroll_key)[1]) == ([401] * 4, 200)
    events = client.get("/v1/audit?subject=score").json()["events"]
    assert [(event["actor"], event["action"], event["outcome"]) for event in events] == [
        ("command-line", "revoke_key", "revoked"),
        ("tester", "create_key", "score"),
    ]


def test_first_key_is_private_and_absent_from_the_log_and_the_database(server, client):
    client.post("/v1/speakers/ann/verify", content=ANN_WAV, headers={"X-Request-ID": "call-17"})
    metrics = client.get("/metrics").text
    assert 'route="/v1/speakers/{speaker_id}/verify",status="200"' in metrics
    key_file = server.data_dir / "api-key"
    assert os.name != "posix" or key_file.stat().st_mode & 0o777 == 0o600
    assert str(key_file) in next(line for line in server.output.splitlines() if "curl" in line)
    assert server.key not in server.output
    assert server.key.encode() not in b"".join(path.read_bytes() for path in server.data_dir.glob("*.db*"))
    entries = [json.loads(line) for line in server.output.splitlines() if line.startswith("{")]
    [entry] = [entry for entry in entries if entry.get("request_id") == "call-17"]
    assert (entry["status"], entry["key_name"], entry["route"]) == (200, "first", "/v1/speakers/{speaker_id}/verify")
