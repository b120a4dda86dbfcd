"""The console in Chromium, on the starters, with a demo clip as the microphone."""

import pytest
import soundfile
from playwright.sync_api import expect

from eigenvox import demo
from eigenvox.app.settings import Settings
from eigenvox.app.store.database import Database
from eigenvox.app.store.keys import ApiKeyRepository
from eigenvox.engine.bundle import Bundle
from tests.support.browser import launch_chromium
from tests.support.console import MEASUREMENT, get_heading, sign_in
from tests.support.server import Server

TIMEOUT_MS = 60_000
MICROPHONE_SPY_SCRIPT = """
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (constraints) => {
        const stream = await open(constraints);
        window.track = stream.getAudioTracks()[0];
        return stream;
    };
"""


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("console")
    Bundle.load("speaker-fast").with_card(measured=[MEASUREMENT]).save(directory / "measured.eigenvox")
    bundles = ("--speaker-bundle", directory / "measured.eigenvox", "--language-bundle", "language-whisper-base")
    with Server(directory, *bundles) as server:
        yield server


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    microphone = tmp_path_factory.mktemp("microphone") / "ljspeech.wav"
    soundfile.write(microphone, *soundfile.read(demo.get_clip_path("ljspeech", "test")), "PCM_16")
    expect.set_options(timeout=TIMEOUT_MS)
    with launch_chromium(microphone) as browser:
        yield browser


@pytest.fixture
def signed_out_page(server, browser):
    """A signed-out page on an empty store. Fails on a script error or a request to another origin."""
    for speaker in server.client.get("/v1/speakers").json()["speakers"]:
        server.client.delete(f"/v1/speakers/{speaker['speaker_id']}")
    for router in server.client.get("/v1/routers").json()["routers"]:
        server.client.delete(f"/v1/routers/{router['name']}")
    for opt_out in server.client.get("/v1/opt-outs").json()["opt_outs"]:
        server.client.delete(f"/v1/opt-outs/{opt_out['speaker_id']}")
    for watchlist in server.client.get("/v1/watchlists").json()["watchlists"]:
        server.client.delete(f"/v1/watchlists/{watchlist['name']}")
    for language in server.client.get("/v1/languages").json()["languages"]:
        if language["status"] != "built_in":
            server.client.delete(f"/v1/languages/{language['language']}")
    errors, urls = [], []
    with browser.new_context(base_url=server.url, permissions=["microphone"]) as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.add_init_script(MICROPHONE_SPY_SCRIPT)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: urls.append(request.url.partition("#")[0]))
        page.on("websocket", lambda socket: urls.append(socket.url.replace("ws", "http", 1)))
        yield page
    assert not errors
    assert all(
        url.removeprefix("blob:").startswith(server.url) and "evx_" not in url and server.key not in url for url in urls
    )


@pytest.fixture
def page(server, signed_out_page):
    signed_out_page.goto("/")
    sign_in(signed_out_page, server.key)
    expect(get_heading(signed_out_page, "Enroll")).to_be_focused()
    return signed_out_page


@pytest.fixture
def enrolled_speakers(server, page):
    for voice in demo.VOICES:
        audio = demo.get_clip_path(voice, "enrol").read_bytes()
        server.client.post(f"/v1/speakers/{voice}/enrollments", content=audio).raise_for_status()


@pytest.fixture
def keys(server):
    with Database.open(Settings(data_dir=server.data_dir, database_url=None)) as database:
        yield ApiKeyRepository(database)
