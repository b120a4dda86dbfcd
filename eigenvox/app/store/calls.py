"""SQL for streamed calls. Replicas share each call's latest result and voiceprint through the `calls` table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from eigenvox.app.errors import NotFoundError
from eigenvox.app.store.audit import Actor, record_events
from eigenvox.app.store.call_tables import calls, has_link, insert_link
from eigenvox.app.store.database import Database
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.webhook_outbox import enqueue_call_message

HEARTBEAT_TIMEOUT = timedelta(seconds=30)  # an unfinished call whose row is not written for this long is lost


class CallNotFoundError(NotFoundError):
    code = "call_not_found"

    def __init__(self, call_id: str) -> None:
        super().__init__(
            f"There is no call {call_id}. Its stream has not started, or its result has expired or been deleted."
        )


class SerializableResult(Protocol):
    """The part of a `CallResult` that the repository uses."""

    stream_id: str
    call_id: str
    speaker_id: str | None
    final: bool

    def model_dump_json(self) -> str: ...


@dataclass(frozen=True)
class CallRecord:
    result_json: str
    is_lost: bool  # the call is unfinished, and its worker process has stopped sending heartbeats
    answered_request_number: int  # the latest voiceprint request that has a response


class CallRepository:
    """Reads and writes calls. Every method blocks on the database.

    Args:
        extractor_fingerprint: Identifies this process's speaker extractor. Voiceprints of other extractors are ignored.
        retention: How long a final result is stored.
    """

    def __init__(self, database: Database, extractor_fingerprint: str, retention: timedelta) -> None:
        self._database = database
        self._extractor_fingerprint = extractor_fingerprint
        self._retention = retention

    def insert_call(self, result: SerializableResult) -> None:
        """Store the first `result` of a stream. Any earlier stream with the same call id has its id cleared."""
        has_call_id, has_stream_id = calls.c.call_id == result.call_id, calls.c.stream_id == result.stream_id
        row = self._build_result_columns(result) | {
            "stream_id": result.stream_id,
            "call_id": result.call_id,
            "extractor": self._extractor_fingerprint,
            "asked": 0,
            "answered": 0,
        }
        with self._database.begin_write() as connection:
            connection.execute(delete(calls).where((has_call_id & calls.c.final) | has_stream_id))
            connection.execute(update(calls).where(has_call_id).values(call_id=None, superseded_call_id=result.call_id))
            connection.execute(insert(calls), row)
            if result.speaker_id:
                insert_link(connection, result.stream_id, result.speaker_id)

    def update_results(self, results: Sequence[SerializableResult]) -> None:
        """Store `results` in one transaction, and renew their heartbeats. A final result is never overwritten."""
        statement = update(calls).where(calls.c.stream_id == bindparam("id"), ~calls.c.final)
        rows = [{"id": result.stream_id, **self._build_result_columns(result)} for result in results]
        with self._database.begin_write() as connection:
            for result in results:
                if result.final:
                    self._finish_call(connection, result, None)
            connection.execute(statement, rows)

    def store_final_result(self, result: SerializableResult, voiceprint: bytes | None) -> bool:
        """Store `result` with the serialized `voiceprint`. Return False if the call has been deleted."""
        with self._database.begin_write() as connection:
            return self._finish_call(connection, result, voiceprint)

    def get_calls(self, call_ids: Collection[str]) -> dict[str, CallRecord]:
        """Return the record of each of `call_ids` that exists and has not expired."""
        timestamp = get_utc_now()
        query = select(calls.c.call_id, calls.c.result, calls.c.final, calls.c.alive_at, calls.c.answered).where(
            calls.c.call_id.in_(call_ids), calls.c.expires_at > timestamp
        )
        with self._database.connect() as connection:
            return {
                call_id: CallRecord(result_json, not final and timestamp - alive_at > HEARTBEAT_TIMEOUT, answered)
                for call_id, result_json, final, alive_at, answered in connection.execute(query)
            }

    def request_voiceprint(self, stream_id: str) -> int:
        """Ask the process that serves `stream_id` to store its current voiceprint. Return the request number."""
        statement = update(calls).where(calls.c.stream_id == stream_id).values(asked=calls.c.asked + 1)
        with self._database.begin_write() as connection:
            return connection.scalar(statement.returning(calls.c.asked)) or 0

    def list_pending_requests(self, stream_ids: Collection[str]) -> dict[str, int]:
        """Map each of `stream_ids` to its unanswered request number, or to 0. Deleted calls are left out."""
        query = select(calls.c.stream_id, calls.c.asked, calls.c.answered).where(calls.c.stream_id.in_(stream_ids))
        with self._database.connect() as connection:
            rows = connection.execute(query).all()
        return {stream_id: asked if asked > answered else 0 for stream_id, asked, answered in rows}

    def store_voiceprint_response(self, stream_id: str, request_number: int, voiceprint: bytes | None) -> None:
        """Answer `request_number` with `voiceprint`, unless the call has ended or a later request has a response."""
        statement = update(calls).where(
            calls.c.stream_id == stream_id, ~calls.c.final, calls.c.answered < request_number
        )
        with self._database.begin_write() as connection:
            connection.execute(statement, {"answered": request_number, "voiceprint": voiceprint})

    def get_voiceprint(self, stream_id: str) -> bytes | None:
        """Return the serialized voiceprint of `stream_id`, or None if there is none from this process's extractor."""
        query = select(calls.c.voiceprint).filter_by(stream_id=stream_id, extractor=self._extractor_fingerprint)
        with self._database.connect() as connection:
            voiceprint: bytes | None = connection.scalar(query)
        return voiceprint

    def link_speaker(self, stream_id: str, speaker_id: str) -> None:
        """Record that the call concerns `speaker_id`, so that deleting the speaker deletes the call."""
        with self._database.begin_write() as connection:
            insert_link(connection, stream_id, speaker_id)

    def is_speaker_linked(self, stream_id: str, speaker_id: str) -> bool:
        """Return whether the call has been linked to `speaker_id`."""
        with self._database.connect() as connection:
            return has_link(connection, stream_id, speaker_id)

    def delete_call(self, call_id: str, actor: Actor) -> None:
        """Erase every stream of `call_id`, and audit the deletion as done by `actor`. Raises CallNotFoundError."""
        has_call_id = (calls.c.call_id == call_id) | (calls.c.superseded_call_id == call_id)
        with self._database.begin_secure_delete() as connection:
            if not connection.execute(delete(calls).where(has_call_id)).rowcount:
                raise CallNotFoundError(call_id)
            record_events(connection, actor.create_event("delete_call", call_id, "deleted", call_id=call_id))

    def delete_expired_calls(self) -> None:
        """Erase the calls that are past their retention. Takes the write lock only if there are any."""
        is_expired = calls.c.expires_at <= get_utc_now()
        with self._database.connect() as connection:
            if connection.scalar(select(calls.c.stream_id).where(is_expired).limit(1)) is None:
                return
        with self._database.begin_secure_delete() as connection:
            connection.execute(delete(calls).where(is_expired))

    def _finish_call(self, connection: Connection, result: SerializableResult, voiceprint: bytes | None) -> bool:
        """Store the final `result` with its webhook message. Return False if the call is deleted or final already."""
        statement = update(calls).where(calls.c.stream_id == result.stream_id, ~calls.c.final)
        if not connection.execute(statement, self._build_result_columns(result) | {"voiceprint": voiceprint}).rowcount:
            return False
        enqueue_call_message(connection, result.model_dump_json())
        return True

    def _build_result_columns(self, result: SerializableResult) -> dict[str, object]:
        timestamp = get_utc_now()
        return {
            "final": result.final,
            "result": result.model_dump_json(),
            "alive_at": timestamp,
            "expires_at": timestamp + self._retention + (timedelta() if result.final else HEARTBEAT_TIMEOUT),
        }
