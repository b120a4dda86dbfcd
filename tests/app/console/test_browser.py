"""The console's main workflows in Chromium."""

import json
import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from eigenvox import demo
from eigenvox.app.console.sign_in import create_sign_in_link
from tests.support.console import (
    MARKUP,
    MEASUREMENT,
    get_button,
    get_heading,
    navigate_to,
    sign_in,
    tab_to,
    wait_for_speech,
)
from tests.support.stores import TEST_ACTOR

pytestmark = pytest.mark.external


def test_link_signs_in_once_and_is_removed_from_the_url(server, signed_out_page, keys):
    link = create_sign_in_link(keys, server.url)
    signed_out_page.goto(link)
    expect(get_heading(signed_out_page, "Enroll")).to_be_visible()
    assert signed_out_page.url == f"{server.url}/"
    get_button(signed_out_page, "Sign out").click()
    assert signed_out_page.evaluate("sessionStorage.length + localStorage.length") == 0
    signed_out_page.goto(link)
    expect(signed_out_page.get_by_role("alert")).to_contain_text("has been used")
    assert link.partition("=")[2] not in server.output


def test_invalid_underprivileged_and_revoked_keys_show_errors(signed_out_page, keys):
    signed_out_page.goto("/#speakers")
    for key, explanation in (("guess", "unknown or revoked"), ("“guess”", "not a key")):
        sign_in(signed_out_page, key)
        expect(signed_out_page.get_by_role("alert")).to_contain_text(explanation)
    sign_in(signed_out_page, f" {keys.create_key('desk', ['score'], TEST_ACTOR)} ")
    expect(signed_out_page.get_by_role("main")).to_contain_text("needs a key with the scope admin")
    keys.revoke_key("desk", TEST_ACTOR)
    signed_out_page.wait_for_timeout(1100)
    signed_out_page.get_by_role("link", name="Routers").click()
    expect(get_heading(signed_out_page, "Sign in")).to_be_visible()


def test_enrolling_from_the_microphone_by_keyboard(server, page):
    tab_to(page, page.get_by_label("Speaker id"))
    page.keyboard.type("+15551234567 ")
    tab_to(page, get_button(page, "Record"))
    page.keyboard.press("Space")
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", re.compile(r"^[1-9]\d$"))
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "100")
    settings = page.evaluate("track.getSettings()")
    assert [settings[name] for name in ("noiseSuppression", "echoCancellation", "autoGainControl")] == 3 * [False]
    page.wait_for_timeout(500)
    page.keyboard.press("Space")
    expect(get_heading(page, "+15551234567 is enrolled")).to_be_visible()
    assert page.evaluate("track.readyState") == "ended"

    def get_llr(voice):
        audio = demo.get_clip_path(voice, "enrol").read_bytes()
        return server.client.post("/v1/speakers/+15551234567/verify", content=audio).json()["llr"]

    assert get_llr("ljspeech") > 0 > get_llr("john")
    tab_to(page, page.get_by_role("link", name="Now verify"))
    page.keyboard.press("Enter")
    expect(get_heading(page, "Verify")).to_be_focused()
    expect(page.get_by_label("Speaker id")).to_have_value("+15551234567")


def test_navigation_releases_the_microphone_and_discards_the_recording(server, page):
    page.get_by_label("Speaker id").fill("ann")
    get_button(page, "Record").click()
    wait_for_speech(page, 2)
    navigate_to(page, "Speakers")
    expect(get_heading(page, "No speakers yet")).to_be_visible()
    assert page.evaluate("track.readyState") == "ended"
    page.wait_for_timeout(1500)
    assert server.client.get("/v1/speakers/ann").status_code == 404


@pytest.mark.usefixtures("enrolled_speakers")
def test_verify_draws_the_llr_against_its_threshold(server, page):
    navigate_to(page, "Verify")
    page.get_by_label("Speaker id").fill("john")
    page.get_by_label("Accept when").select_option("9")
    for voice, title, expected_sign in (("john", "Accepted", 1), ("ljspeech", "Rejected", -1)):
        page.locator("input[type=file]").set_input_files(demo.get_clip_path(voice, "test"))
        expect(get_heading(page, title)).to_be_visible()
        llr = server.client.post(
            "/v1/speakers/john/verify", content=demo.get_clip_path(voice, "test").read_bytes()
        ).json()["llr"]
        label = f"LLR {llr:+.1f}, against a threshold of +2.2".replace("-", "\N{MINUS SIGN}")
        expect(page.get_by_role("img", name=label)).to_be_visible()
        assert (
            np.sign(page.locator(".needle").bounding_box()["x"] - page.locator(".threshold").bounding_box()["x"])
            == expected_sign
        )
        expect(page.locator(".explanation")).to_contain_text(
            f"as likely from {'john' if expected_sign > 0 else 'someone else'} as"
        )

    page.get_by_label("Speaker id").fill("ljspeech")
    get_button(page, "Record").click()
    wait_for_speech(page, 5)
    expect(page.get_by_role("img", name="LLR +")).to_be_visible()
    get_button(page, "Stop").click()
    expect(get_heading(page, "Accepted")).to_be_visible()


@pytest.mark.usefixtures("enrolled_speakers")
def test_a_dropped_file_is_identified(page):
    navigate_to(page, "Identify")
    page.get_by_label("Name someone when").select_option("9")
    files = page.evaluate_handle("""async () => {
        const files = new DataTransfer();
        files.items.add(new File([await (await fetch("console/demo/john-test.wav")).blob()], "call.wav"));
        return files;
    }""")
    with page.expect_request("**/v1/identify?cost_false_accept=9"):
        page.locator(".recorder").dispatch_event("drop", {"dataTransfer": files})
    expect(get_heading(page, "john")).to_be_visible()
    expect(page.get_by_role("listitem")).to_contain_text(["john LLR", "ljspeech LLR"])


def test_language_probabilities_update_during_recording(page):
    sent_frames = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent_frames.append(frame)))
    navigate_to(page, "Language")
    get_button(page, "Record").click()
    ranking = page.get_by_role("list", name="Languages")
    expect(ranking).to_contain_text("%")
    expect(ranking).not_to_have_text(ranking.text_content())
    wait_for_speech(page, 5)
    assert json.loads(sent_frames[0])["frequent_scores"]
    get_button(page, "Stop").click()
    expect(get_heading(page, "English")).to_be_visible()


def test_recording_is_uploaded_after_stream_failure(page):
    page.route_web_socket("**/v1/stream", lambda socket: socket.on_message(lambda _: socket.close()))
    page.reload()
    page.get_by_label("Speaker id").fill("ann")
    get_button(page, "Record").click()
    expect(page.get_by_text("The audio is sent when you stop")).to_be_visible()
    expect(page.get_by_text(re.compile(r"Recording · ([3-9]|\d\d)\."))).to_be_visible()
    get_button(page, "Stop").click()
    expect(page.get_by_role("heading", name=re.compile("ann (needs more speech|is enrolled)"))).to_be_visible()


def test_errors_are_shown_and_audio_is_retained_for_retry(page, tmp_path):
    alert, retry_button = page.get_by_role("alert"), get_button(page, "Send this audio")
    john, rate = soundfile.read(demo.get_clip_path("john", "enrol"))
    ljspeech = np.resize(soundfile.read(demo.get_clip_path("ljspeech", "enrol"))[0], len(john))
    soundfile.write(tmp_path / "stereo.wav", np.stack([ljspeech, john], axis=1), rate)
    page.locator("input[type=file]").set_input_files(tmp_path / "stereo.wav")
    expect(alert).to_contain_text("Enter the speaker id.")
    for speaker_id, explanation in ((MARKUP, f"“{MARKUP}” cannot be used"), ("john", "channels differ")):
        page.get_by_label("Speaker id").fill(speaker_id)
        retry_button.click()
        expect(alert).to_contain_text(explanation)
    get_button(page, "Channel 1").click()
    expect(get_heading(page, "john is enrolled")).to_be_visible()

    get_button(page, "ljspeech").click()  # a mono file, to which channel 1 must not apply
    expect(alert).to_contain_text("clearly not the one enrolled")
    get_button(page, "Add it anyway").click()
    expect(get_heading(page, "john is enrolled")).to_be_visible()

    page.locator("input[type=file]").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"hello"})
    expect(alert).to_contain_text("not audio")
    page.context.clear_permissions()
    get_button(page, "Record").click()
    expect(alert).to_contain_text("microphone")


@pytest.mark.usefixtures("enrolled_speakers")
def test_speakers_are_found_and_deleted(server, page):
    navigate_to(page, "Speakers")
    get_button(page, "Delete john").click()
    page.keyboard.press("Escape")
    get_button(page, "Delete ljspeech").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_role("status")).to_have_text("Deleted ljspeech.")
    expect(page.locator(".name")).to_have_text(["john"])
    assert [speaker["speaker_id"] for speaker in server.client.get("/v1/speakers").json()["speakers"]] == ["john"]
    page.get_by_role("searchbox").fill("John")
    page.keyboard.press("Enter")
    expect(get_heading(page, "No such speaker")).to_be_visible()


def test_router_is_created_edited_used_and_deleted(server, page):
    navigate_to(page, "Routers")
    page.get_by_role("link", name="New router").click()
    page.get_by_label("Name").fill("support")
    languages = page.get_by_label("Language", exact=True)
    for row, destination in enumerate((MARKUP, "queue-spanish")):
        languages.nth(row).select_option("en")
        page.get_by_label("Destination").nth(row).fill(destination)
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("English has two routes")
    languages.last.select_option("es")
    get_button(page, "Save").click()
    page.get_by_role("link", name="Edit support").click()
    saved_router = server.client.get("/v1/routers/support").json()
    assert saved_router["routes"] == {"en": MARKUP, "es": "queue-spanish"}
    page.get_by_label("Prior").first.fill("70")
    page.get_by_label("Fallback").fill("menu")
    get_button(page, "Save").click()
    expect(page.get_by_text(MARKUP, exact=True)).to_be_visible()
    edited_router = server.client.get("/v1/routers/support").json()
    assert edited_router == saved_router | {"priors": {"en": 0.7}, "fallback": "menu", "etag": edited_router["etag"]}

    page.get_by_role("link", name="Try").click()
    get_button(page, "john").click()
    expect(page.get_by_label("Result")).to_contain_text(f"The call goes to {MARKUP}")
    navigate_to(page, "Routers")
    get_button(page, "Delete support").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(get_heading(page, "No routers yet")).to_be_visible()


@pytest.mark.usefixtures("enrolled_speakers")
def test_margin_is_applied_to_the_gauge_and_the_explanation(page):
    def override_result(route):
        overrides = {"llr": 6.0, "margin": 3.0, "threshold": 7.6, "decision": "inconclusive"}
        route.fulfill(json=route.fetch().json() | overrides)

    page.route("**/v1/speakers/john/verify?*", override_result)
    navigate_to(page, "Verify")
    page.get_by_label("Speaker id").fill("john")
    get_button(page, "john").click()
    expect(page.get_by_role("img", name="LLR +6.0, against a threshold of +7.6")).to_be_visible()
    expect(page.locator(".explanation")).to_contain_text("about 20 times")  # exp(6 - 3)
    expect(page.locator(".detail-list")).to_contain_text("Margin3.0")


@pytest.mark.usefixtures("enrolled_speakers")
def test_gauge_axis_does_not_shrink_during_a_recording(page):
    def send_updates(socket):
        for llr in (8.4, 7.9):  # the axis grows for an LLR over 8
            socket.send(json.dumps({"speaker": {"llr": llr, "margin": 0, "speech_seconds": 3}}))

    page.route_web_socket("**/v1/stream", send_updates)
    page.goto("/#verify?speaker=john")
    page.reload()
    get_button(page, "Record").click()
    expect(page.locator(".needle")).to_have_text("LLR +7.9")
    expect(page.locator(".ticks")).to_contain_text("+15")


def test_models_shows_the_measured_error(page):
    navigate_to(page, "Models")
    table = page.get_by_label("Measured error of speaker-fast")
    expect(table.locator("th, td")).to_have_text(["Test", "EER", "Cllr", MEASUREMENT.data, "10 s", "1.25%", "0.500"])


def test_every_view_fits_a_phone(server, page):
    long_name = 128 * "w"
    server.client.post(
        f"/v1/speakers/{long_name}/enrollments", content=demo.get_clip_path("john", "enrol").read_bytes()
    )
    server.client.put(f"/v1/routers/{long_name}", json={"routes": {"en": long_name}}).raise_for_status()
    page.set_viewport_size({"width": 320, "height": 640})
    for view in ("Verify", "Identify", "Language", "Speakers", "Routers", "Models", "Enroll"):
        navigate_to(page, view)
        expect(page.get_by_text("Loading…")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 320, view
    page.get_by_label("Speaker id").fill("ann")
    get_button(page, "Record").click()
    expect(page.get_by_role("progressbar")).to_be_in_viewport()
    expect(get_button(page, "Stop")).to_be_in_viewport()
