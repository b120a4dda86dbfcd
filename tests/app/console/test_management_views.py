"""The views of watchlists, groups, opt-outs, enrolled languages, the audit trail and models."""

import json
import math
import re

import pytest
from playwright.sync_api import expect

from eigenvox import demo
from tests.support import conversations
from tests.support.api import wait_until
from tests.support.console import MARKUP, get_button, get_heading, navigate_to, sign_in, tab_to, wait_for_speech
from tests.support.stores import TEST_ACTOR
from tests.support.streams import stream_samples

pytestmark = pytest.mark.external

LONG_NAME = 128 * "w"


def read_clip(voice, role="enrol"):
    return demo.get_clip_path(voice, role).read_bytes()


def get_link(page, name):
    return page.get_by_role("main").get_by_role("link", name=name, exact=True)


def activate_by_keyboard(page, target):
    expect(target).to_be_visible()
    tab_to(page, target)
    page.keyboard.press("Enter")


def confirm_dialog(page, label, expected_text):
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(expected_text)
    activate_by_keyboard(page, get_button(dialog, label))
    expect(dialog).to_have_count(0)


def expect_field_error(page, label, text):
    expect(page.get_by_label(label)).to_have_accessible_error_message(re.compile(re.escape(text)))


def list_entries(server, path, key):
    return [entry[key] for entry in server.client.get(f"/v1/{path}").json()[path.rpartition("/")[2].replace("-", "_")]]


def test_watchlist_is_created_filled_and_deleted_by_keyboard(server, page):
    navigate_to(page, "Watchlists")
    activate_by_keyboard(page, get_link(page, "New watchlist"))
    page.get_by_label("Name").fill("fraud")
    page.get_by_label("False alarm rate").fill("60")
    page.keyboard.press("Enter")
    expect_field_error(page, "False alarm rate", "from 0.0001 to 20")
    page.get_by_label("False alarm rate").fill("7")
    page.keyboard.press("Enter")
    activate_by_keyboard(page, get_link(page, "Add a voice"))
    assert server.client.get("/v1/watchlists/fraud").json()["false_alarm_rate"] == 0.07

    page.get_by_label("Member id").fill("case-17")
    activate_by_keyboard(page, get_button(page, "john"))
    expect(get_heading(page, "case-17 is on fraud")).to_be_visible()
    assert list_entries(server, "watchlists/fraud/members", "member_id") == ["case-17"]
    assert list_entries(server, "speakers", "speaker_id") == []
    activate_by_keyboard(page, get_link(page, "Show the members"))
    activate_by_keyboard(page, get_button(page, "Delete case-17"))
    confirm_dialog(page, "Delete", "fraud no longer flags them")
    expect(get_heading(page, "No members yet")).to_be_visible()
    assert list_entries(server, "watchlists/fraud/members", "member_id") == []

    navigate_to(page, "Watchlists")
    expect(page.get_by_text("0 members · aims at 7% false alarms")).to_be_visible()
    activate_by_keyboard(page, get_button(page, "Delete fraud"))
    confirm_dialog(page, "Delete", "all its members")
    assert list_entries(server, "watchlists", "name") == []


def test_watchlist_form_neither_overwrites_nor_recreates_a_list(server, page):
    server.client.put("/v1/watchlists/fraud", json={"false_alarm_rate": 0.01})
    page.goto("/#watchlists?new")
    page.get_by_label("Name").fill("fraud")
    page.keyboard.press("Enter")
    expect_field_error(page, "Name", "already has this name")
    page.goto("/#watchlists?edit=fraud")
    expect(page.get_by_label("False alarm rate")).to_have_value("1")
    server.client.delete("/v1/watchlists/fraud")
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("fraud was deleted after you opened it")
    assert list_entries(server, "watchlists", "name") == []


@pytest.mark.usefixtures("enrolled_speakers")
def test_verify_shows_a_watchlist_hit_beside_the_decision(server, page):
    server.client.put("/v1/watchlists/fraud")
    server.client.post("/v1/watchlists/fraud/members/case-17/enrollments", content=read_clip("ljspeech"))
    result, hit = page.get_by_label("Result"), "Watchlist hitThis sounds like case-17, who is on the list fraud."
    navigate_to(page, "Verify")
    page.get_by_label("Speaker id").fill("ljspeech")
    page.get_by_label("Watchlist").select_option("fraud")
    get_button(page, "ljspeech").click()
    expect(get_heading(page, "Accepted")).to_be_visible()
    expect(result.get_by_role("alert")).to_contain_text(hit)
    get_button(page, "john").click()
    expect(result).to_contain_text("No hit on fraud, among 1 member.")

    get_button(page, "Record").click()
    expect(result.get_by_role("alert")).to_contain_text(hit)
    wait_for_speech(page, 1)
    get_button(page, "Stop").click()
    expect(result.locator(".explanation")).to_be_visible()
    expect(result.get_by_role("alert")).to_contain_text(hit)

    server.client.delete("/v1/watchlists/fraud")
    get_button(page, "Record").click()
    expect_field_error(page, "Watchlist", "does not exist")


@pytest.mark.usefixtures("enrolled_speakers")
def test_speaker_joins_and_leaves_a_group(server, page):
    navigate_to(page, "Groups")
    activate_by_keyboard(page, get_link(page, "Add a speaker to a group"))
    page.get_by_label("Group name").fill("agents")
    for speaker_id, message in ((MARKUP, MARKUP), ("John", "Nobody is enrolled")):
        page.get_by_label("Speaker id").fill(speaker_id)
        page.keyboard.press("Enter")
        expect_field_error(page, "Speaker id", message)
    page.get_by_label("Speaker id").fill("john")
    page.keyboard.press("Enter")
    expect(page.locator(".name")).to_have_text(["john"])
    assert server.client.get("/v1/speakers/john").json()["groups"] == ["agents"]
    get_link(page, "All groups").click()
    expect(page.get_by_role("article")).to_contain_text("agents1 speaker")
    activate_by_keyboard(page, get_link(page, "Speakers in agents"))
    activate_by_keyboard(page, get_button(page, "Remove john"))
    confirm_dialog(page, "Remove", "They stay enrolled")
    expect(get_heading(page, "agents has no speakers")).to_be_visible()
    assert server.client.get("/v1/speakers/john").json()["groups"] == []


@pytest.mark.usefixtures("enrolled_speakers")
def test_opt_out_states_its_erasure_and_can_be_removed(server, page):
    navigate_to(page, "Opt-outs")
    activate_by_keyboard(page, get_link(page, "Record an opt-out"))
    page.get_by_label("Speaker id").fill("john")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert list_entries(server, "speakers", "speaker_id") == ["john", "ljspeech"]
    confirm_dialog(page, "Erase and block", "john is enrolled, with 1 recording")
    expect(page.locator(".name")).to_have_text(["john"])
    assert list_entries(server, "speakers", "speaker_id") == ["ljspeech"]

    get_link(page, "Record an opt-out").click()
    page.get_by_label("Speaker id").fill("ann")
    page.get_by_label("Also erase the id").check()
    get_button(page, "Continue").click()
    confirm_dialog(page, "Erase and block", "Nobody is enrolled as ann")
    activate_by_keyboard(page, page.get_by_role("button", name="Remove the opt-out of erased id"))
    confirm_dialog(page, "Remove", "consent")
    expect(page.locator(".name")).to_have_text(["john"])
    assert list_entries(server, "opt-outs", "speaker_id") == ["john"]


def test_language_is_enrolled_and_deleted_with_its_last_recording(server, page):
    navigate_to(page, "Enrolled languages")
    activate_by_keyboard(page, get_link(page, "Enroll a language"))
    page.get_by_label("Language code").fill("EN")
    get_button(page, "Record").click()
    expect_field_error(page, "Language code", "English is built in")
    page.get_by_label("Language code").fill("en-north")
    get_button(page, "john").click()
    expect(get_heading(page, "en-north needs more speech")).to_be_visible()
    get_link(page, "All enrolled languages").click()
    activate_by_keyboard(page, page.get_by_text("1 recording"))
    activate_by_keyboard(page, page.get_by_role("button", name="Delete en-north's recording"))
    confirm_dialog(page, "Delete", "en-north is deleted too")
    expect(get_heading(page, "No enrolled languages yet")).to_be_visible()
    assert "en-north" not in list_entries(server, "languages", "language")


def test_audit_trail_is_filtered_and_a_speaker_is_exported(server, page):
    url = "/v1/speakers/audited"
    server.client.post(f"{url}/enrollments", content=read_clip("john"), params={"consent_reference": MARKUP})
    headers = {"X-Request-ID": "request-1"}
    llr = server.client.post(f"{url}/verify", content=read_clip("john", "test"), headers=headers).json()["llr"]
    navigate_to(page, "Speakers")
    activate_by_keyboard(page, get_link(page, "Audit trail and export of audited"))
    expect(page.locator(".name")).to_have_text(["verify", "enroll"])
    expect(page.get_by_role("article").first).to_contain_text(f"request request-1SpeakerauditedLLR{llr:+.1f}")
    with page.expect_download() as download:
        activate_by_keyboard(page, get_button(page, "Export as JSON"))
    tables = json.loads(download.value.path().read_text())["tables"]
    assert download.value.suggested_filename == "speaker-audited.json"
    assert tables["enrollments"] == server.client.get(f"{url}/export").json()["tables"]["enrollments"]

    stream_samples(server, conversations.read_clip("ann", "test")[:24000], speaker_id="audited", call_id="call-9")
    page.get_by_label("Speaker id").fill("")
    page.get_by_label("Call id").fill("call-9")
    page.keyboard.press("Enter")
    expect(get_button(page, "Export as JSON")).to_have_count(0)
    expect(page.get_by_role("article").first).to_contain_text("SpeakerauditedCallcall-9")
    expect(page.get_by_role("article").filter(has_not_text="call-9")).to_have_count(0)

    page.goto("/#audit?speaker=nobody")
    expect(get_heading(page, "No events")).to_be_visible()
    get_button(page, "Export as JSON").click()
    expect(page.get_by_role("alert")).to_have_text("Nothing is stored about nobody.")


def test_missing_scope_is_refused_before_any_form(server, signed_out_page, keys):
    page = signed_out_page
    server.client.put("/v1/watchlists/fraud")
    page.goto("/#watchlists")
    sign_in(page, keys.create_key("scorer", ["score"], TEST_ACTOR))
    expect(get_link(page, "Try fraud")).to_be_visible()
    expect(page.get_by_role("main").locator("a, button")).to_have_count(1)
    for fragment, scope in (
        ("watchlists?new", "admin"),
        ("watchlists?enroll=fraud", "enroll"),
        ("opt-outs", "admin"),
        ("groups?add", "enroll"),
        ("audit", "admin"),
        ("languages?enroll", "enroll"),
    ):
        page.goto(f"/#{fragment}")
        expect(page.get_by_text(f"It needs a key with the scope {scope}.")).to_be_visible()


@pytest.mark.usefixtures("enrolled_speakers")
def test_models_plots_impostor_scores_and_credits_networks(server, page):
    body = {}

    def has_both_speakers():
        body.update(server.client.get("/v1/models").json())
        return body["models"][0]["impostor_trials"] == 2

    wait_until(has_both_speakers)
    page.route("**/v1/models?*", lambda route: route.fulfill(json=body))  # the margins are updated asynchronously
    measured_count = len(body["models"][1]["measured_languages"])
    navigate_to(page, "Models")
    expect(page.get_by_role("img", name="2 impostor trials")).to_be_visible()
    language_card = page.get_by_role("region", name="language-whisper-base")
    expect(language_card.get_by_text("Whisper base (Radford")).to_be_visible()
    expect(language_card.locator("dl div").filter(has_text=f"{measured_count} measured")).to_contain_text("English")
    expect(language_card.locator("details").filter(has_text="not measured")).not_to_contain_text("English")


def test_plot_positions_bins_against_the_threshold_and_the_margin(page):
    threshold = math.log(99)

    def override_models(route):
        body = route.fetch().json()
        histogram = {"threshold": threshold, "start": threshold - 1, "bin_width": 0.5, "counts": [990, 0, 9, 0, 1]}
        rates = {"false_accept_rate_without_margin": 0.01, "false_accept_rate": 0.001}
        body["models"][0] |= {"impostor_histogram": histogram, "impostor_trials": 1000, "margin": 1, "max_margin": 2}
        body["models"][0] |= rates
        body["models"].append(body["models"][0] | {"active": False, "dependent_count": 3, "impostor_histogram": None})
        route.fulfill(json=body)

    page.route("**/v1/models?*", override_models)
    navigate_to(page, "Models")
    expect(page.locator("figcaption")).to_contain_text("10 (1%) reach the threshold, and 1 (0.1%) reach it with")
    expect(page.get_by_text("An earlier bundle. It still scores 3 voices")).to_be_visible()
    plot = page.get_by_role("img", name="1,000 impostor trials")
    below, at_threshold, at_margin = (mark.bounding_box() for mark in plot.locator(".bin").all())
    margin_box = plot.locator(".mean-margin").bounding_box()
    assert below["x"] < at_threshold["x"] == pytest.approx(plot.locator(".threshold-line").bounding_box()["x"], abs=1)
    assert at_margin["x"] == pytest.approx(margin_box["x"] + margin_box["width"], abs=1)
    assert below["height"] > at_threshold["height"] > at_margin["height"] > 5


def test_views_fit_a_phone_with_the_longest_names(server, page):
    client, audio = server.client, read_clip("john")
    client.post(f"/v1/speakers/{LONG_NAME}/enrollments?group={LONG_NAME}", content=audio).raise_for_status()
    client.put(f"/v1/watchlists/{LONG_NAME}").raise_for_status()
    client.post(f"/v1/watchlists/{LONG_NAME}/members/{LONG_NAME}/enrollments", content=audio).raise_for_status()
    client.delete(f"/v1/speakers/{128 * 'm'}?opt_out=true").raise_for_status()
    page.set_viewport_size({"width": 320, "height": 640})
    for view in ("Groups", "Opt-outs", "Watchlists", "Audit trail"):
        navigate_to(page, view)
        expect(page.get_by_role("article").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 320, view
    for fragment in ("groups?name", "watchlists?name", "watchlists?enroll", "audit?speaker"):
        page.goto(f"/#{fragment}={LONG_NAME}")
        page.reload()
        expect(page.locator("article, .recorder").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 320, fragment
