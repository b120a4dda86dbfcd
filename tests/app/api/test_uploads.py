"""Uploads that are slow, abandoned, or interrupted by a shutdown."""

import asyncio
import threading

import httpx
import pytest

from eigenvox.app.api import upload_limiter
from eigenvox.app.application import Application
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from eigenvox.engine.cancellation import cancel_event
from eigenvox.engine.extractors.online_extractor import OnlineExtractor
from tests.support.api import ANN_WAV, get_error
from tests.support.server import KEY
from tests.support.voices import synthesize_wav

QUEUE_SIZE = 2
UPLOAD_SLOT_COUNT = 2 * QUEUE_SIZE


@pytest.fixture
def service(tmp_path, speaker_bundle):
    options = {"language_bundle": "none", "api_key": KEY, "threads": 1, "queue": QUEUE_SIZE}
    with Service.open(Settings(data_dir=tmp_path, speaker_bundle=str(speaker_bundle), **options)) as service:
        yield service


@pytest.fixture
def blocked_extraction(monkeypatch):
    """Blocks each extraction in its first block of samples until it is canceled. Returns a semaphore and the blocks."""
    started, blocks = threading.Semaphore(0), []

    def wait_for_cancellation(_, samples):
        blocks.append(samples)
        started.release()
        assert cancel_event.get().wait(30)

    monkeypatch.setattr(OnlineExtractor, "accept_waveform", wait_for_cancellation)
    return started, blocks


def create_client(app):
    headers = {"Authorization": f"Bearer {KEY}"}
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost", headers=headers)


async def start_slow_upload(client, resume_event, first_byte_count=1):
    started = asyncio.Event()

    async def iter_body():
        yield ANN_WAV[:first_byte_count]
        started.set()
        await resume_event.wait()
        yield ANN_WAV[first_byte_count:]

    task = asyncio.create_task(client.post("/v1/identify", content=iter_body()))
    await started.wait()
    return task


def test_slow_uploads_hold_no_queue_slot_and_the_slowest_is_evicted(service, monkeypatch):
    monkeypatch.setattr(upload_limiter, "MIN_BYTES_PER_SECOND", 1)
    monkeypatch.setattr(upload_limiter, "GRACE_SECONDS", 0)

    async def run_scenario():
        client, events = create_client(Application(service)), [asyncio.Event() for _ in range(UPLOAD_SLOT_COUNT)]
        tasks = [await start_slow_upload(client, event, 1000) for event in events[1:]]
        slowest = await start_slow_upload(client, events[0], 0)
        assert (await client.post("/v1/identify", content=ANN_WAV)).status_code == 200
        assert get_error(await slowest) == (503, "overloaded")
        for event, task in zip(events[1:], tasks, strict=True):
            event.set()
            assert (await task).status_code == 200

    asyncio.run(run_scenario())


def test_upload_is_rejected_if_every_slot_has_a_fast_transfer(service, monkeypatch):
    monkeypatch.setattr(upload_limiter, "MIN_BYTES_PER_SECOND", 1)

    async def run_scenario():
        client = create_client(Application(service))
        tasks = [await start_slow_upload(client, asyncio.Event(), 1000) for _ in range(UPLOAD_SLOT_COUNT)]
        assert get_error(await client.post("/v1/identify", content=ANN_WAV)) == (503, "overloaded")
        assert not any(task.done() for task in tasks)

    asyncio.run(run_scenario())


@pytest.mark.parametrize("audio", [synthesize_wav("ann", 1), synthesize_wav("ann", 20)], ids=["one block", "several"])
def test_disconnect_stops_the_running_and_the_queued_request(service, blocked_extraction, audio):
    started, blocks = blocked_extraction

    async def run_scenario():
        app, responses = Application(service), []
        scope = {"type": "http", "method": "POST", "path": "/v1/identify", "query_string": b""}
        scope["headers"] = [(b"authorization", f"Bearer {KEY}".encode())]

        async def save_message(message):
            responses.append(message)

        running, queued = asyncio.Queue(), asyncio.Queue()
        running.put_nowait({"type": "http.request", "body": audio})
        running_task = asyncio.create_task(app(dict(scope), running.get, save_message))
        assert await asyncio.to_thread(started.acquire, timeout=30)
        queued.put_nowait({"type": "http.request", "body": audio})
        queued.put_nowait({"type": "http.disconnect"})
        await app(dict(scope), queued.get, save_message)
        running.put_nowait({"type": "http.disconnect"})
        await running_task
        assert responses == []

    asyncio.run(run_scenario())
    assert len(blocks) == 1
    assert service.audit.list_events(9, action="identify") == []


def test_request_that_is_canceled_at_shutdown_gets_503(service, blocked_extraction):
    started, _ = blocked_extraction

    async def run_scenario():
        task = asyncio.create_task(create_client(Application(service)).post("/v1/identify", content=ANN_WAV))
        assert await asyncio.to_thread(started.acquire, timeout=30)
        task.cancel()  # as uvicorn does
        return await task

    assert get_error(asyncio.run(run_scenario())) == (503, "shutting_down")
