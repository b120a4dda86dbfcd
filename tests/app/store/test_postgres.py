"""PostgreSQL behind PgBouncer, with several hosts, and frozen."""

import os
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import make_url, text

from eigenvox.app.errors import SetupError, UnavailableError
from eigenvox.app.readiness import check_readiness, probe_failed_database
from eigenvox.app.settings import Settings
from eigenvox.app.store import postgres
from eigenvox.app.store.database import Database
from eigenvox.app.store.transfer import export_store
from tests.support.api import ANN_SECOND_WAV, ANN_WAV, get_error, wait_until
from tests.support.proxy import run_tcp_proxy
from tests.support.server import Server, find_free_port
from tests.support.stores import TEST_ACTOR, enroll, identify, verify

PGBOUNCER_CONFIG = """
[databases]
* = host={url.host} port={port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen_port}
unix_socket_dir =
auth_type = trust
auth_file = {directory}/users.txt
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
; Discard all session state after each transaction, so that any reliance on it fails.
server_reset_query_always = 1
"""


def get_address(url):
    return make_url(url).host, make_url(url).port or 5432


def replace_hosts(url, *ports):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    url = make_url(url)._replace(host="HOSTS", port=None)
    return url.render_as_string(hide_password=False).replace("HOSTS", hosts)


def is_available(database):
    try:
        with database.connect() as connection:
            return connection.scalar(text("SELECT true"))
    except UnavailableError:
        return False


@contextmanager
def run_pgbouncer(upstream_url):
    """Yield the URL of the database of `upstream_url` through PgBouncer in transaction mode."""
    if not (executable := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    url, listen_port = make_url(upstream_url), find_free_port()

    def is_listening():
        with socket.socket() as client_socket:
            return client_socket.connect_ex(("127.0.0.1", listen_port)) == 0

    with tempfile.TemporaryDirectory() as name:
        directory, user = Path(name), "nobody" if os.geteuid() == 0 else None  # PgBouncer refuses to run as root
        if user:
            shutil.chown(directory, user)
        (directory / "users.txt").write_text(f'"{url.username}" "{url.password or ""}"\n')
        config = PGBOUNCER_CONFIG.format(url=url, port=url.port or 5432, listen_port=listen_port, directory=directory)
        (directory / "pgbouncer.ini").write_text(config)
        with subprocess.Popen([executable, "-q", directory / "pgbouncer.ini"], user=user) as process:
            try:
                wait_until(is_listening)
                yield replace_hosts(upstream_url, listen_port)
            finally:
                process.kill()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:p%40ss,word@one:5432,two:5433/store?sslmode=require",
        "postgresql://me:pass,word@one/store",
        "postgres://one,two/store?target_session_attrs=any",
        "postgresql://me@[::1]:5432,two/store",
        "postgresql:///store?host=one,two&port=1,2",
    ],
)
def test_url_is_parsed_as_by_libpq(url):
    parsed_url, expected = postgres.parse_postgres_url(url), conninfo_to_dict(url)
    _, parameters = parsed_url.get_dialect()().create_connect_args(parsed_url)
    assert {name: parameters[name] for name in expected} == expected
    if "," in expected["host"]:
        assert parameters["target_session_attrs"] == expected.get("target_session_attrs", "read-write")


def test_open_error_names_every_host_and_hides_the_password():
    ports = find_free_port(), find_free_port()
    with pytest.raises(SetupError, match=f"{ports[0]},{ports[1]}") as error:
        Database.open(Settings(database_url=replace_hosts("postgresql://me:hunter2@host/store", *ports)))
    assert "hunter2" not in str(error.value)


@pytest.mark.external
@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_replicas_work_through_pgbouncer_in_transaction_mode(database_url, open_service, tmp_path):
    with run_pgbouncer(database_url) as url:
        first, second = open_service(url=url), open_service(url=url)
        enroll(first, "ann")
        with ThreadPoolExecutor(2) as pool:  # psycopg's default is to prepare a statement after 5 executions
            results = pool.map(verify, [first, second] * 8, ["ann"] * 16)
            assert {result.decision for result in results} == {"accept"}
        assert identify(second, "ann").speaker_id == "ann"
        assert export_store(first.database, tmp_path / "export.db", TEST_ACTOR)["speakers"] == 1

        def increment_counter(service):
            with service.database.begin_write() as connection:
                value = connection.scalar(text("SELECT value FROM counter"))
                connection.execute(text("UPDATE counter SET value = :value"), {"value": value + 1})

        with first.database.begin_write() as connection:
            connection.execute(text("CREATE TABLE counter AS SELECT 0 AS value"))
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(increment_counter, [first, second] * 20))
        with first.database.connect() as connection:
            assert connection.scalar(text("SELECT value FROM counter")) == 40


@pytest.mark.external
def test_frozen_server_gives_503_then_recovers_and_does_not_block_shutdown(tmp_path, postgres_url, speaker_bundle):
    port = find_free_port()
    options = ("--database-url", replace_hosts(postgres_url, port), "--speaker-bundle", speaker_bundle)
    with run_tcp_proxy(port, get_address(postgres_url)) as forwarding, Server(tmp_path, *options) as server:

        def post_audio(path, audio=ANN_SECOND_WAV):
            return server.client.post(path, content=audio)

        post_audio("/v1/speakers/ann/enrollments", ANN_WAV).raise_for_status()
        forwarding.clear()
        with ThreadPoolExecutor(12) as pool:
            responses = pool.map(post_audio, ["/v1/speakers/ann/verify", "/v1/speakers/bob/enrollments"] * 6)
            assert set(map(get_error, responses)) == {(503, "database_unavailable")}
        assert get_error(server.client.get("/readyz")) == (503, "database_unavailable")
        assert server.client.get("/healthz").status_code == 200

        forwarding.set()
        server.wait_until_ready()
        assert post_audio("/v1/speakers/ann/verify").json()["decision"] == "accept"
        forwarding.clear()
        server.process.terminate()
        assert server.process.wait(40) == 0


@pytest.mark.external
def test_slow_statement_completes_but_a_freeze_behind_pgbouncer_aborts_a_transaction(postgres_url):
    port = find_free_port()
    with (
        run_tcp_proxy(port, get_address(postgres_url)) as forwarding,
        run_pgbouncer(replace_hosts(postgres_url, port)) as url,
        Database.open(Settings(database_url=url)) as database,
    ):
        with database.connect() as connection:
            connection.execute(text(f"SELECT pg_sleep({postgres.RESPONSE_TIMEOUT_SECONDS + 2})"))
        with pytest.raises(UnavailableError), database.begin_write():
            forwarding.clear()  # before the COMMIT
        assert not is_available(database)
        forwarding.set()
        wait_until(lambda: is_available(database))


@pytest.mark.external
def test_second_host_takes_over_from_a_frozen_one(postgres_url):
    ports, upstream = (find_free_port(), find_free_port()), get_address(postgres_url)
    with (
        run_tcp_proxy(ports[0], upstream) as forwarding,
        run_tcp_proxy(ports[1], upstream),
        Database.open(Settings(database_url=replace_hosts(postgres_url, *ports))) as database,
    ):
        forwarding.clear()
        wait_until(lambda: is_available(database))
        with database.connect() as connection:
            assert connection.connection.dbapi_connection.info.port == ports[1]


@pytest.mark.external
@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_read_only_server_is_not_ready_until_it_takes_writes(database_url, open_service):
    service = open_service()

    def set_read_only(is_read_only):
        with service.database.connect() as connection:  # the pool's only connection
            connection.execute(text(f"SET default_transaction_read_only = {is_read_only}"))

    set_read_only(True)
    with pytest.raises(UnavailableError):
        enroll(service, "ann")
    with pytest.raises(UnavailableError):
        probe_failed_database(service.database)
    with pytest.raises(UnavailableError, match="read-only"):
        check_readiness(service.database, service.speakers.fingerprint)
    set_read_only(False)
    probe_failed_database(service.database)
    check_readiness(service.database, service.speakers.fingerprint)
    assert len(service.bundles.list_headers()) == 1
