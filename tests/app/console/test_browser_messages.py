"""The console's results are not misleading, and its errors use the form's wording, at the field."""

import json
import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from eigenvox import demo
from tests.support.console import choose_clip, get_button, get_heading, navigate_to, sign_in, tab_to
from tests.support.stores import TEST_ACTOR

pytestmark = pytest.mark.external


def expect_field_error(control, message):
    expect(control.locator("..").get_by_role("alert")).to_contain_text(message)
    expect(control).to_have_attribute("aria-invalid", "true")
    expect(control).to_be_focused()


def choose_bytes(page, name, media_type, content):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": media_type, "buffer": content})


def test_language_bars_include_none_of_these(server, page):
    server.client.put("/v1/routers/french", json={"routes": {"fr": "queue"}}).raise_for_status()
    languages = [{"language": "en", "probability": 0.95}, {"language": "es", "probability": 0.05}]
    update = json.dumps({"language": {"languages": languages, "other_probability": 0.8, "speech_seconds": 3}})
    page.route_web_socket("**/v1/stream", lambda socket: socket.on_message(lambda _: socket.send(update)))
    page.goto("/#language?router=french")
    page.reload()
    bars = page.get_by_role("listitem")
    get_button(page, "john").click()
    expect(get_heading(page, "Another language")).to_be_visible()
    expect(bars).to_contain_text(["None of these", "French"])
    expect(page.get_by_label("Result")).to_contain_text("john-test.wav with the router french")

    page.get_by_label("Candidates").select_option("")
    expect(get_heading(page, "English")).to_be_visible()
    percentages = [float(re.search(r"[\d.]+", text)[0]) for text in bars.locator("b").all_text_contents()]
    assert sum(percentages) == pytest.approx(100, abs=0.1 * len(percentages))

    get_button(page, "Record").click()
    expect(bars).to_have_text(["None of these 80.0%", "English en19.0%", "Spanish es1.0%"])


def test_route_to_a_deleted_language_is_marked(server, page):
    audio = demo.get_clip_path("john", "test").read_bytes()
    server.client.post("/v1/languages/en-XX/enrollments", content=audio).raise_for_status()
    server.client.put("/v1/routers/desk", json={"routes": {"en-XX": "dialect", "es": "spanish"}}).raise_for_status()
    server.client.delete("/v1/languages/en-XX").raise_for_status()
    navigate_to(page, "Routers")
    expect(page.get_by_role("definition")).to_have_text(["dialectNot used: language deleted", "spanish", "no route"])
    page.get_by_role("link", name="Edit desk").click()
    get_button(page, "Save").click()
    expect_field_error(page.get_by_label("Language", exact=True).first, "en-XX was deleted")


def test_router_errors_appear_at_their_fields(server, page):
    server.client.put("/v1/routers/desk", json={"routes": {"fr": "french"}}).raise_for_status()
    page.goto("/#routers?new")
    name, priors = page.get_by_label("Name"), page.get_by_label("Prior")
    get_button(page, "Save").click()
    expect_field_error(name, "Enter the name.")
    name.fill("desk")
    for row, code in enumerate(("en", "es")):
        page.get_by_label("Language", exact=True).nth(row).select_option(code)
        page.get_by_label("Destination").nth(row).fill(code)
    for prior, message in (("600", "from 0 to 100"), ("0", "more than 0"), ("100", "nothing for the blank ones")):
        priors.first.fill(prior)
        page.keyboard.press("Enter")
        expect_field_error(priors.first, message)
    priors.first.fill("60")
    page.keyboard.press("Enter")
    expect_field_error(name, "already a router named desk")
    name.fill("support")
    page.keyboard.press("Enter")
    expect(page.locator(".name")).to_have_text(["desk", "support"])
    assert server.client.get("/v1/routers/support").json()["priors"] == {"en": 0.6}


@pytest.mark.usefixtures("enrolled_speakers")
def test_identify_repeats_the_decision_when_the_confidence_changes(page):
    def fulfill_unsure(route):
        route.fulfill(json=route.fetch().json() | {"speaker_id": None, "reason": "unsure"})

    page.route("**/v1/identify?cost_false_accept=99", fulfill_unsure)
    navigate_to(page, "Identify")
    get_button(page, "john").click()
    expect(page.get_by_label("Result")).to_contain_text("a lower “Name someone when”")
    page.get_by_label("Name someone when").select_option("9")
    expect(get_heading(page, "john")).to_be_visible()


@pytest.mark.usefixtures("enrolled_speakers")
def test_replay_is_not_shown_as_a_probable_match(page):
    page.goto("/#verify?speaker=john")
    expect(get_heading(page, "Verify")).to_be_visible()
    choose_clip(page, "john", "enrol")
    expect(get_heading(page, "Replay detected")).to_be_visible()
    expect(page.get_by_label("Result")).not_to_contain_text(re.compile("Probability|as likely|Accept"))


@pytest.mark.usefixtures("enrolled_speakers")
def test_known_refusals_come_before_the_microphone_opens(server, page, keys):
    server.client.delete("/v1/speakers/ljspeech?opt_out=true").raise_for_status()
    [enrollment] = server.client.get("/v1/speakers/john").json()["enrollments"]
    server.client.delete(f"/v1/speakers/john/enrollments/{enrollment['enrollment_id']}").raise_for_status()
    for view, label, value, message in (
        ("Enroll", "Speaker id", "ljspeech", "This person has opted out"),
        ("Verify", "Speaker id", "nobody", "Nobody is enrolled with this id"),
        ("Verify", "Speaker id", "john", "cannot be verified yet"),
        ("Identify", "Group to search", "staff", "There is no group with this name"),
    ):
        navigate_to(page, view)
        page.get_by_label(label).fill(value)
        get_button(page, "Record").click()
        expect_field_error(page.get_by_label(label), message)
    assert page.evaluate("window.track") is None

    get_button(page, "Sign out").click()
    sign_in(page, keys.create_key("enroller", ["enroll"], TEST_ACTOR))
    expect(page.get_by_role("main")).to_contain_text("needs a key with the scope score")
    expect(get_button(page, "Record")).to_have_count(0)


@pytest.mark.usefixtures("enrolled_speakers")
def test_force_is_not_offered_without_the_admin_scope(page, keys):
    get_button(page, "Sign out").click()
    sign_in(page, keys.create_key("clerk", ["enroll"], TEST_ACTOR))
    page.get_by_label("Speaker id").fill("john")
    choose_clip(page, "ljspeech")
    expect(page.get_by_role("alert")).to_contain_text("Only a key with the scope admin")
    expect(page.get_by_role("alert")).not_to_contain_text("force")
    expect(get_button(page, "Add it anyway")).to_have_count(0)


def test_consent_reference_is_required_stored_and_not_reused(server, page):
    overrides = {"requires_consent": True}
    page.route("**/v1/console/session?*", lambda route: route.fulfill(json=route.fetch().json() | overrides))
    page.reload()
    consent = page.get_by_label("Consent reference")
    page.get_by_label("Speaker id").fill("john")
    get_button(page, "john").click()
    expect_field_error(consent, "Enter the consent reference.")
    consent.fill("form 17")
    page.keyboard.press("Enter")
    expect(get_heading(page, "john is enrolled")).to_be_visible()
    assert server.client.get("/v1/speakers/john").json()["enrollments"][0]["consent_reference"] == "form 17"
    page.get_by_label("Speaker id").fill("ann")
    expect(consent).to_have_value("")


@pytest.mark.usefixtures("enrolled_speakers")
def test_unusable_audio_gets_advice_that_fits_it(page, tmp_path):
    navigate_to(page, "Verify")
    page.get_by_label("Speaker id").fill("john")
    alert, raw_option = page.get_by_role("alert"), page.get_by_text("It is raw telephone audio")
    choose_bytes(page, "photo.png", "image/png", b"\x89PNG\r\n\x1a\n" + bytes(64))
    expect(alert).to_have_text("This file is not audio in any known format. Choose a recording.")

    samples, sample_rate = soundfile.read(demo.get_clip_path("john", "test"), dtype="int16")
    choose_bytes(page, "call.bin", "application/octet-stream", samples.tobytes())
    raw_option.click()
    page.get_by_label("Encoding").select_option("pcm16")
    page.get_by_label("Sample rate").select_option(str(sample_rate))
    get_button(page, "Send in this format").click()
    expect(get_heading(page, "Accepted")).to_be_visible()

    soundfile.write(tmp_path / "silence.wav", np.zeros(16000), 8000)
    page.locator("input[type=file]").set_input_files(tmp_path / "silence.wav")
    expect(get_heading(page, "No speech found")).to_be_visible()


def test_stopped_service_is_not_blamed_on_a_proxy(page):
    page.route_web_socket("**/v1/stream", lambda socket: socket.on_message(lambda _: socket.close()))
    page.reload()
    page.get_by_label("Speaker id").fill("ann")
    page.route("**/v1/console/session?*", lambda route: route.abort("connectionrefused"))
    get_button(page, "Record").click()
    expect(page.locator(".notice")).to_contain_text("The service cannot be reached")
    page.route("**/enrollments?*", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    get_button(page, "Stop").click()
    expect(page.get_by_role("alert")).to_contain_text("The service cannot be reached")
    expect(get_button(page, "Send this audio")).to_be_visible()


def test_phone_menu_works_by_keyboard_and_tables_keep_their_row_labels(page):
    page.set_viewport_size({"width": 320, "height": 640})
    get_button(page, "More").focus()
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("link", name="Models"))
    page.keyboard.press("Enter")
    table = page.get_by_label("Measured error of language-whisper-base")
    label = table.locator("th[scope=row]").first
    label.scroll_into_view_if_needed()
    left = label.bounding_box()["x"]
    assert table.evaluate("table => { table.scrollLeft = table.scrollWidth; return table.scrollLeft; }") > 0
    assert label.bounding_box()["x"] == pytest.approx(left, abs=1)
