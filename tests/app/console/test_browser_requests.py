"""Slow, canceled, superseded and conflicting requests do what the console says that they do."""

import pytest
from playwright.sync_api import expect

from eigenvox import demo
from tests.support.console import Gate, choose_clip, get_button, get_heading, navigate_to, tab_to

pytestmark = pytest.mark.external


def count_enrollments(server):
    speakers = server.client.get("/v1/speakers").json()["speakers"]
    return {speaker["speaker_id"]: len(speaker["enrollments"]) for speaker in speakers}


def put_router(server, name, **settings):
    return server.client.put(f"/v1/routers/{name}", json=settings).raise_for_status().json()


@pytest.mark.usefixtures("enrolled_speakers")
def test_force_applies_only_to_the_id_in_the_warning(server, page):
    speaker_id = page.get_by_label("Speaker id")
    speaker_id.fill("john")
    gate = Gate(page, "**/enrollments?*")
    choose_clip(page, "ljspeech")
    gate.wait_for_request()
    expect(speaker_id).to_be_disabled()
    gate.release()
    expect(get_button(page, "Add it anyway")).to_be_visible()
    speaker_id.fill("ljspeech")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(get_button(page, "Add it anyway")).to_have_count(0)
    assert count_enrollments(server) == {"john": 1, "ljspeech": 1}


def test_file_chosen_during_an_enrollment_is_kept(server, page):
    page.get_by_label("Speaker id").fill("john")
    gate = Gate(page, "**/enrollments?*")
    choose_clip(page, "john", "enrol")
    gate.wait_for_request()
    choose_clip(page, "john", "test")
    expect(page.get_by_text("john-test.wav has not been sent")).to_be_visible()
    expect(get_button(page, "Send it")).to_be_disabled()
    gate.release()
    result = page.get_by_label("Result")
    expect(result).to_contain_text("john-enrol.wav as john")
    expect(result).to_contain_text("A new speaker was created")
    get_button(page, "Send it").click()
    expect(result).to_contain_text("added to the existing speaker")
    expect(result).to_contain_text("john-test.wav as john")
    assert count_enrollments(server) == {"john": 2}


@pytest.mark.usefixtures("enrolled_speakers")
def test_result_belongs_to_the_latest_file_and_fields(page):
    navigate_to(page, "Verify")
    result = page.get_by_label("Result")
    page.get_by_label("Speaker id").fill("john")
    gate = Gate(page, "**/verify?*")
    choose_clip(page, "john")
    gate.wait_for_request()
    with page.expect_event("requestfailed"):
        choose_clip(page, "ljspeech")
    expect(get_heading(page, "Rejected")).to_be_visible()
    expect(result).to_contain_text("ljspeech-test.wav against john")

    page.get_by_label("Speaker id").fill("ljspeech")
    expect(get_heading(page, "No result yet")).to_be_visible()
    gate = Gate(page, "**/verify?*")
    page.keyboard.press("Enter")
    gate.wait_for_request()
    tab_to(page, get_button(page, "Cancel"))
    with page.expect_event("requestfailed"):
        page.keyboard.press("Enter")
    expect(get_heading(page, "No result yet")).to_be_visible()
    tab_to(page, get_button(page, "Send this audio"))
    page.keyboard.press("Enter")
    expect(get_heading(page, "Accepted")).to_be_visible()
    expect(result).to_contain_text("ljspeech-test.wav against ljspeech")


@pytest.mark.usefixtures("enrolled_speakers")
@pytest.mark.parametrize("dismissal", ["button", "key"])
def test_sent_deletion_is_not_presented_as_canceled(server, page, dismissal):
    navigate_to(page, "Speakers")
    gate, dialog = Gate(page, "**/v1/speakers/john?*", "DELETE"), page.get_by_role("dialog")
    get_button(page, "Delete john").click()
    get_button(dialog, "Delete").click()
    expect(get_button(dialog, "Cancel")).to_have_count(0)
    if dismissal == "button":
        get_button(dialog, "Stop waiting").click()
    else:
        page.keyboard.press("Escape")
    expect(page.get_by_role("status")).to_contain_text("may still be made")
    gate.release()
    expect(page.get_by_role("status")).to_have_text("Deleted john.")
    expect(page.locator(".name")).to_have_text(["ljspeech"])
    assert count_enrollments(server) == {"ljspeech": 1}


@pytest.mark.usefixtures("enrolled_speakers")
def test_reopened_list_reflects_a_late_deletion(page):
    navigate_to(page, "Speakers")
    gate, dialog = Gate(page, "**/v1/speakers/john?*", "DELETE"), page.get_by_role("dialog")
    get_button(page, "Delete john").click()
    get_button(dialog, "Delete").click()
    get_button(dialog, "Stop waiting").click()
    navigate_to(page, "Verify")
    navigate_to(page, "Speakers")
    expect(page.locator(".name")).to_have_text(["john", "ljspeech"])
    gate.release()
    expect(page.locator(".name")).to_have_text(["ljspeech"])


def test_reopened_list_reflects_a_late_save(server, page):
    put_router(server, "desk", routes={"en": "english"}, fallback="operator")
    page.goto("/#routers?edit=desk")
    gate = Gate(page, "**/v1/routers/desk?*", "PUT")
    page.get_by_label("Fallback").fill("menu")
    page.keyboard.press("Enter")
    navigate_to(page, "Routers")
    expect(page.get_by_role("article")).to_contain_text("operator")
    gate.release()
    expect(page.get_by_role("article")).to_contain_text("menu")


@pytest.mark.usefixtures("enrolled_speakers")
def test_deleting_the_only_recording_warns_that_no_voiceprint_remains(page):
    navigate_to(page, "Speakers")
    row = page.get_by_role("article").first
    row.get_by_text("1 recording").click()
    row.get_by_role("button", name="Delete john's recording").click()
    expect(page.get_by_role("dialog")).to_contain_text("no voiceprint")
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(row).to_contain_text("Needs more speech")
    expect(row.get_by_text("0 recordings")).to_be_focused()


def test_list_keeps_its_pages_position_and_focus_after_a_deletion(server, page):
    audio = demo.get_clip_path("john", "enrol").read_bytes()
    server.client.post("/v1/speakers/s70/enrollments", content=audio).raise_for_status()
    speaker = server.client.get("/v1/speakers/s70").json()

    def fulfill_page(route):
        start = 50 if "after=" in route.request.url else 0
        speakers = [speaker | {"speaker_id": f"s{index:02}"} for index in range(start, start + 50)]
        route.fulfill(json={"speakers": speakers, "next": None if start else "s49"})

    page.route("**/v1/speakers?*", fulfill_page)
    navigate_to(page, "Speakers")
    get_button(page, "Show more").click()
    get_button(page, "Delete s70").click()
    scroll_position = page.evaluate("scrollY")
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_role("article")).to_have_count(99)
    assert page.evaluate("scrollY") == scroll_position > 0
    expect(page.get_by_role("article").filter(has=page.get_by_text("s71"))).to_be_focused()


def test_router_is_not_overwritten_or_recreated(server, page):
    put_router(server, "desk", routes={"en": "english"})
    navigate_to(page, "Routers")
    edit_link = page.get_by_role("link", name="Edit desk")
    expect(edit_link).to_be_visible()
    put_router(server, "desk", routes={"en": "english", "es": "spanish"})
    edit_link.click()
    expect(page.get_by_label("Destination")).to_have_count(2)  # newer than the list

    settings = {"routes": {"en": "english", "es": "spanish", "fr": "french"}, "prompt_seconds": 3}
    settings["prompt_language"] = None
    stored = put_router(server, "desk", priors={"en": 2, "es": 1, "fr": 1}, **settings)
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("your change was not made")
    assert server.client.get("/v1/routers/desk").json() == stored
    get_button(page, "Load the current version").click()
    expect(page.get_by_label("Prior").last).to_have_value("25")
    get_button(page, "Save").click()
    expect(page.get_by_role("status")).to_have_text("Saved desk.")
    stored = server.client.get("/v1/routers/desk").json()
    assert stored == stored | settings | {"priors": {"en": 0.5, "es": 0.25, "fr": 0.25}}

    edit_link.click()
    expect(get_button(page, "Save")).to_be_visible()
    server.client.delete("/v1/routers/desk")
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("your change was not made")
    assert server.client.get("/v1/routers/desk").status_code == 404


def test_late_reply_to_save_leaves_the_next_form_open(server, page):
    put_router(server, "desk", routes={"en": "english"})
    navigate_to(page, "Routers")
    page.get_by_role("link", name="Edit desk").click()
    gate = Gate(page, "**/v1/routers/desk?*", "PUT")
    page.get_by_label("Fallback").fill("menu")
    page.keyboard.press("Enter")
    expect(get_button(page, "Save")).to_be_disabled()
    page.go_back()
    page.get_by_role("link", name="New router").click()
    page.get_by_label("Name").fill("next")
    gate.release()
    expect(page.get_by_role("status")).to_have_text("Saved desk.")
    expect(page.get_by_label("Name")).to_have_value("next")
    navigate_to(page, "Routers")
    expect(page.get_by_role("article")).to_contain_text("menu")
