"""The console's static files and its single-use sign-in link."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin, urlsplit

import httpx
import pytest

from eigenvox.app.console import sign_in
from eigenvox.app.console.page import STATIC_DIRECTORY
from eigenvox.app.errors import ConflictError, UnauthorizedError
from eigenvox.app.scopes import Scope
from eigenvox.app.speakers import enrollment_writer
from eigenvox.app.store.keys import hash_secret
from tests.support.api import get_error
from tests.support.server import Server, run_eigenvox


@pytest.fixture(scope="module")
def server(tmp_path_factory, speaker_bundle):
    directory, env = tmp_path_factory.mktemp("console"), {"EIGENVOX_REQUIRE_CONSENT": "true"}
    with Server(directory, "--speaker-bundle", speaker_bundle, key=None, env=env) as server:
        yield server


def test_every_static_file_is_linked_and_served_without_a_key(server):
    pending_urls, visited_urls = ["/"], set()
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        while pending_urls:
            visited_urls.add(url := pending_urls.pop())
            response = client.get(url).raise_for_status()
            assert "default-src 'none'" in response.headers["content-security-policy"]
            assert response.headers["content-type"].startswith("text/javascript") == url.endswith(".js")
            links = re.findall(r'(?:href=|src=|from |new URL\()"([^" ]+\.(?:js|css|svg))"', response.text)
            pending_urls += {urljoin(url, link) for link in links} - visited_urls
    files = {f"/console/{file.relative_to(STATIC_DIRECTORY).as_posix()}" for file in STATIC_DIRECTORY.rglob("*.*")}
    assert visited_urls - {"/"} == files - {"/console/index.html"}


@pytest.mark.parametrize("name", ["", "%2E%2E/page.py", "demo/make_clips.py", "views"])
def test_other_files_are_not_served(server, name):
    assert server.client.get(f"/console/{name}").status_code == 404


def test_sign_in_link_is_not_logged(server):
    assert "Made an admin key" in server.output
    assert "evx_" not in server.output


def create_token(service):
    digest = hash_secret(sign_in.create_sign_in_link(service.keys, "").partition("=")[2])
    return next(key for key in service.keys.list_keys() if key.digest == digest)


def test_concurrent_token_exchanges_succeed_once(open_service):
    replicas = [open_service(), open_service()]
    token = create_token(replicas[0])
    with ThreadPoolExecutor(8) as pool:
        exchanges = [pool.submit(sign_in.exchange_token, replica.keys, token) for replica in replicas * 4]
    assert sorted(type(exchange.exception()).__name__ for exchange in exchanges) == ["NoneType"] + 7 * [
        "UnauthorizedError"
    ]
    assert [key.scopes for key in replicas[1].keys.list_keys() if not key.revoked_at] == [{Scope.ADMIN}]


def test_token_expires(open_service, monkeypatch):
    service = open_service()
    token = create_token(service)
    monkeypatch.setattr(sign_in, "get_utc_now", lambda: token.created_at + 1.01 * sign_in.TOKEN_LIFETIME)
    with pytest.raises(UnauthorizedError, match="expired"):
        sign_in.exchange_token(service.keys, token)


def test_scoped_key_cannot_be_exchanged(server):
    process = run_eigenvox("keys", "create", "link-1", "--scope", "score", "--data-dir", server.data_dir)
    headers = {"Authorization": f"Bearer {process.stdout.strip()}"}
    assert server.client.post("/v1/console/sign-in", headers=headers).status_code == 401
    assert server.client.get("/v1/models", headers=headers).status_code == 200
    assert server.client.get("/v1/console/session", headers=headers).json()["scopes"] == ["score"]
    assert server.client.get("/v1/console/enrollable/ann", headers=headers).status_code == 403


def test_session_has_the_implied_scopes_and_the_consent_setting(server):
    session = server.client.get("/v1/console/session").json()
    assert (set(session["scopes"]), session["requires_consent"]) == ({"score", "enroll", "admin"}, True)


def test_id_is_not_enrollable_after_an_opt_out(server):
    assert server.client.get("/v1/console/enrollable/ann").status_code == 204
    server.client.delete("/v1/speakers/ann?opt_out=true").raise_for_status()
    assert get_error(server.client.get("/v1/console/enrollable/ann")) == (409, "opted_out")


def test_id_is_not_enrollable_at_the_enrollment_limit(open_service, monkeypatch):
    monkeypatch.setattr(enrollment_writer, "MAX_ENROLLMENTS", 0)
    with pytest.raises(ConflictError, match="which is the limit"):
        open_service().speakers.writer.require_enrollable("bob")


def test_first_start_on_a_terminal_prints_a_single_use_link(tmp_path, speaker_bundle):
    reader_fd, terminal_fd = pytest.importorskip("pty").openpty()
    options = ("--speaker-bundle", speaker_bundle, "--workers", 2)
    with (
        Server(tmp_path, *options, key=None, env={"EIGENVOX_LOG_LEVEL": "debug"}, stdout=terminal_fd) as server,
        os.fdopen(reader_fd, "rb", buffering=0) as terminal_output,
        os.fdopen(terminal_fd),
    ):
        link = urlsplit(re.search(r"http\S+#\S+", terminal_output.read(65536).decode())[0])
        assert (link.port, link.path, link.query) == (server.port, "/", "")
        token = link.fragment.removeprefix("sign-in=")

        def send_request(method, path, key):
            headers = {"Authorization": f"Bearer {key}"}
            return httpx.request(method, f"{server.url}/v1/{path}", headers=headers, trust_env=False, timeout=60)

        assert send_request("GET", "models", token).status_code == 403
        with ThreadPoolExecutor(6) as pool:
            responses = list(pool.map(lambda _: send_request("POST", "console/sign-in", token), range(6)))
        assert sorted(response.status_code for response in responses) == [200] + 5 * [401]
        [key] = [response.json()["key"] for response in responses if response.is_success]
        assert send_request("GET", "speakers", key).status_code == 200
    assert "/v1/console/sign-in" in server.output
    assert "evx_" not in server.output
