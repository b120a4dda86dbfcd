"""Multiple worker processes, graceful shutdown, and a database outage."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from sqlalchemy import make_url

from eigenvox.app.settings import Settings
from eigenvox.app.store.audit import AuditTrail
from eigenvox.app.store.database import Database
from tests.support.api import ANN_SECOND_WAV, ANN_WAV, wait_until
from tests.support.proxy import run_tcp_proxy
from tests.support.server import Server, find_free_port


def test_two_workers_share_the_gallery_and_sum_their_metrics(tmp_path, database_url, speaker_bundle):
    options = ("--workers", 2, "--database-url", database_url, "--speaker-bundle", speaker_bundle)
    with Server(tmp_path, *options, key=None) as server, ThreadPoolExecutor(8) as pool:

        def identify_on_new_connections():
            def identify_speaker(_):
                response = server.client.post("/v1/identify", content=ANN_SECOND_WAV, headers={"Connection": "close"})
                return response.json()["speaker_id"]

            return set(pool.map(identify_speaker, range(16)))

        for _ in range(2):
            server.client.post("/v1/speakers/ann/enrollments", content=ANN_WAV).raise_for_status()
            assert identify_on_new_connections() == {"ann"}
            server.client.delete("/v1/speakers/ann").raise_for_status()
            assert identify_on_new_connections() == {None}
        assert (
            'eigenvox_outcomes_total{action="identify",outcome="identified"} 32.0' in server.client.get("/metrics").text
        )


@pytest.mark.skipif(os.name != "posix", reason="Windows terminates a process without a signal")
def test_shutdown_finishes_the_request_in_flight_and_writes_its_audit_event(tmp_path, speaker_bundle):
    with Server(tmp_path, "--speaker-bundle", speaker_bundle) as server:
        server.client.post("/v1/speakers/ann/enrollments", content=ANN_WAV).raise_for_status()

        def is_port_closed():
            with socket.socket() as client_socket:
                return client_socket.connect_ex(("127.0.0.1", server.port)) != 0

        def iter_body_during_shutdown():
            yield ANN_SECOND_WAV[:1000]
            wait_until(lambda: 'eigenvox_queued{lane="upload"} 1.0' in server.client.get("/metrics").text)
            server.process.terminate()
            wait_until(is_port_closed)
            yield ANN_SECOND_WAV[1000:]

        assert (
            server.client.post("/v1/speakers/ann/verify", content=iter_body_during_shutdown()).json()["decision"]
            == "accept"
        )
        assert server.process.wait(30) == 0
    with Database.open(Settings(data_dir=tmp_path)) as database:
        assert [event.action for event in AuditTrail(database).list_events(9)] == ["verify", "enroll"]


@pytest.mark.external
def test_requests_get_503_during_a_database_outage_and_then_recover(tmp_path, postgres_url, speaker_bundle):
    url, port = make_url(postgres_url), find_free_port()
    upstream = (url.host, url.port or 5432)
    proxy_url = url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)

    def get_statuses():
        requests = ("/v1/speakers/ann/verify", "/v1/identify", "/v1/speakers/ann/enrollments")
        post_statuses = [server.client.post(path, content=ANN_WAV).status_code for path in requests]
        return [*post_statuses, server.client.get("/readyz").status_code, server.client.get("/healthz").status_code]

    with ExitStack() as stack:
        with run_tcp_proxy(port, upstream):
            server = stack.enter_context(
                Server(tmp_path, "--database-url", proxy_url, "--speaker-bundle", speaker_bundle)
            )
            server.client.post("/v1/speakers/ann/enrollments", content=ANN_WAV).raise_for_status()
            assert get_statuses() == [200] * 5
        assert get_statuses() == [503, 503, 503, 503, 200]
        with run_tcp_proxy(port, upstream):
            assert get_statuses() == [200] * 5
            assert len(server.client.get("/v1/audit?action=verify").json()["events"]) == 2
