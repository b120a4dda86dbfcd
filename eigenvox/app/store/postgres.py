"""PostgreSQL's URLs, and connections that detect a server that has stopped responding.

A frozen server's kernel still acknowledges packets, so TCP timeouts never expire, and `statement_timeout` is enforced
by the frozen process. A fixed client-side timeout would abort long statements. A connection that gets no reply
therefore probes its host on a second connection, and continues to wait only while that one is answered.
"""

import math
import re
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, Engine, event, exc, make_url

PROBE_INTERVAL_SECONDS = 1
RESPONSE_TIMEOUT_SECONDS = 3
DEFAULT_PARAMETERS = {
    "connect_timeout": str(RESPONSE_TIMEOUT_SECONDS),
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}
MULTI_HOST_URL = re.compile(r"(?P<prefix>[\w+]+://(?:[^@]*@)?+)(?P<hosts>[^/?,]*,[^/?]*)(?P<suffix>.*)")
NO_RESPONSE_MESSAGE = "the server does not respond"


def parse_postgres_url(text: str) -> URL:
    """Parse a URL that may list several hosts, as in libpq. Raises ValueError or ArgumentError if it is malformed."""
    parameters: dict[str, Any] = dict(DEFAULT_PARAMETERS)
    if match := MULTI_HOST_URL.fullmatch(text):  # SQLAlchemy takes a list of hosts only in the query
        try:
            parameters |= conninfo_to_dict(f"postgresql://{match['hosts']}")
        except psycopg.ProgrammingError as error:
            raise ValueError(f"invalid host list: {match['hosts']}") from error
        text = match["prefix"] + match["suffix"]
    url = make_url(text)
    url = url.set(drivername="postgresql+psycopg", query=parameters | dict(url.query))
    _, connect_parameters = url.get_dialect()().create_connect_args(url)
    if "," in connect_parameters.get("host", ""):  # libpq's default would select a read-only standby
        url = url.set(query={"target_session_attrs": "read-write", **url.query})
    return url


class _MonitoredConnection(psycopg.Connection[Any]):
    """A connection that calls `is_server_responsive` for each PROBE_INTERVAL_SECONDS without a reply."""

    is_server_responsive: Callable[[_MonitoredConnection], bool] = staticmethod(lambda _: True)
    _deadline = math.inf

    def ping(self) -> None:
        """Run an empty statement. Raises OperationalError if it has no reply within RESPONSE_TIMEOUT_SECONDS."""
        self._deadline = time.monotonic() + RESPONSE_TIMEOUT_SECONDS
        self.execute(";")
        self._deadline = math.inf

    def wait[T](self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._monitor_operation(gen), *args, **kwargs)

    def _monitor_operation[T](self, operation: PQGen[T]) -> PQGen[T]:
        """Delegate to `operation`. psycopg resumes it every 0.1 s, with no events if the socket is not ready."""
        active_at = time.monotonic()
        try:
            request = next(operation)
            while True:
                if events := (yield request):
                    active_at = time.monotonic()
                elif time.monotonic() - active_at > PROBE_INTERVAL_SECONDS:
                    if time.monotonic() > self._deadline or not self.is_server_responsive(self):
                        self.close()
                        raise psycopg.errors.ConnectionTimeout(NO_RESPONSE_MESSAGE)
                    active_at = time.monotonic()
                request = operation.send(events)
        except StopIteration as stop:
            result: T = stop.value
            return result


class CircuitBreaker:
    """Opens the connections of `engine`. After a timeout, every checkout fails at once until the server responds."""

    def __init__(self, engine: Engine) -> None:
        _, self._parameters = engine.dialect.create_connect_args(engine.url)
        self._open_lock = threading.Lock()  # held while the circuit is open
        self._probe_lock = threading.Lock()
        self._responded_at = -math.inf
        self._stop_event = threading.Event()
        event.listen(engine, "do_connect", self._create_pooled_connection)
        event.listen(engine, "checkout", self._ping_pooled_connection)
        event.listen(engine, "engine_disposed", lambda _: self._stop_event.set())

    def _create_pooled_connection(self, *_: object) -> _MonitoredConnection:
        self._require_closed_circuit()
        started_at = time.monotonic()
        try:
            connection = self._connect()
        except psycopg.OperationalError:
            if _has_timed_out(started_at):
                self._open_circuit()
            raise
        connection.is_server_responsive = self._check_host
        return connection

    def _ping_pooled_connection(self, connection: _MonitoredConnection, *_: object) -> None:
        try:
            self._require_closed_circuit()
            connection.ping()
        except psycopg.Error as error:
            raise exc.InvalidatePoolError(str(error)) from error  # the pool reconnects

    def _require_closed_circuit(self) -> None:
        if self._open_lock.locked():
            raise psycopg.errors.ConnectionTimeout(NO_RESPONSE_MESSAGE)

    def _connect(self, **overrides: Any) -> _MonitoredConnection:
        # Prepared statements belong to a session, which a pooler in transaction mode does not preserve.
        parameters = {**self._parameters, **overrides, "autocommit": True, "prepare_threshold": None}
        return _MonitoredConnection.connect(**parameters)

    def _check_host(self, connection: _MonitoredConnection) -> bool:
        """Return whether the host of `connection` responds, and open the circuit if not. Callers share one probe."""
        with self._probe_lock:
            if not self._open_lock.locked() and time.monotonic() - self._responded_at > PROBE_INTERVAL_SECONDS:
                info = connection.info
                if self._probe_server(host=info.host, hostaddr=info.hostaddr, port=info.port):
                    self._responded_at = time.monotonic()
                else:
                    self._open_circuit()
                    return False
            return not self._open_lock.locked()

    def _probe_server(self, **overrides: Any) -> bool:
        """Return False on a timeout. An immediate error, such as for too many connections, counts as a response."""
        started_at = time.monotonic()
        with suppress(psycopg.Error), closing(self._connect(**overrides)) as connection:
            connection.ping()  # a pooler accepts connections without its server
            return True
        return not _has_timed_out(started_at)

    def _open_circuit(self) -> None:
        if self._open_lock.acquire(blocking=False):
            threading.Thread(target=self._close_circuit_on_response, daemon=True).start()

    def _close_circuit_on_response(self) -> None:
        while not (self._probe_server() or self._stop_event.is_set()):
            continue  # each failed probe has waited for its timeout
        self._open_lock.release()


def _has_timed_out(started_at: float) -> bool:
    """Classify a failure by its duration: with several hosts, the exception describes only the last one."""
    return time.monotonic() - started_at > PROBE_INTERVAL_SECONDS
