"""The call manager on a real database, without sockets."""

import asyncio
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from eigenvox.app.errors import UnavailableError
from eigenvox.app.store.calls import HEARTBEAT_TIMEOUT, CallRepository
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.transfer import export_store
from eigenvox.app.streaming.results import CallResult
from tests.support.stores import TEST_ACTOR


@pytest.fixture
def result():
    return CallResult(call_id="call", stream_id="stream", started_at=datetime.now(UTC))


def test_call_without_heartbeat_is_reported_as_lost(open_service, monkeypatch, result):
    calls = open_service().calls
    calls.repository.insert_call(result)
    assert asyncio.run(calls.get_result("call")) == result

    later = datetime.now(UTC) + 1.1 * HEARTBEAT_TIMEOUT
    monkeypatch.setattr(f"{CallRepository.__module__}.{get_utc_now.__name__}", lambda: later)
    lost_result = asyncio.run(calls.get_result("call"))
    assert (lost_result.final, lost_result.error.code) == (True, "call_lost")


def test_final_result_is_stored_after_a_database_outage(open_service, monkeypatch, result):
    calls, call = open_service().calls, Mock(result=result)
    monkeypatch.setattr(calls.repository, "store_final_result", Mock(side_effect=UnavailableError("outage")))

    async def finish_during_outage():
        await calls.register_call(call)
        call.result = result.model_copy(update={"final": True, "ended": "stopped"})
        assert await calls.finish_call(call.result, None)
        return await calls.get_result("call", timeout_seconds=30)

    assert asyncio.run(finish_during_outage()).ended == "stopped"


def test_error_code_from_a_newer_replica_is_returned_unchanged(open_service, result):
    calls = open_service().calls
    calls.repository.insert_call(result.with_error("code_of_a_later_release", "Details."))
    assert asyncio.run(calls.get_result("call")).error.code == "code_of_a_later_release"


def test_calls_are_not_exported(open_service, tmp_path, result):
    service = open_service()
    service.calls.repository.insert_call(result)
    assert "calls" not in export_store(service.database, tmp_path / "export.db", TEST_ACTOR)
