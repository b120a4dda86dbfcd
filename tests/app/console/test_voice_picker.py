"""Choosing the voice to enroll from a recording that has several."""

import pytest
import soundfile
from playwright.sync_api import expect

from tests.support.console import get_button, get_heading, tab_to
from tests.support.conversations import mix_conversation, read_clip_bytes

pytestmark = pytest.mark.external

IS_AT_POSITION_SCRIPT = "seconds => Math.abs(document.querySelector('audio').currentTime - seconds) < 0.01"


@pytest.fixture
def call_path(tmp_path):
    """A mono call in GSM, which Chromium cannot decode. `ann` speaks from 0 and 8 s, and `bob` from 3.5 and 11.5 s."""
    samples = mix_conversation(("ann", 3), ("bob", 4), ("ann", 3), ("bob", 4))
    soundfile.write(tmp_path / "call.wav", samples, 8000, "GSM610")
    return tmp_path / "call.wav"


def test_turns_are_drawn_and_played_and_the_chosen_voice_is_enrolled(server, page, call_path):
    turns = server.client.post("/v1/diarize", content=call_path.read_bytes()).json()["turns"]
    voice_turns = [turn for turn in turns if turn["index"] == 1]
    turn_starts = [turn["start"] for turn in voice_turns]
    page.get_by_label("Speaker id").fill("bob")
    page.locator("input[type=file]").set_input_files(call_path)
    expect(get_heading(page, "This recording has 2 voices")).to_be_visible()
    turn_marks = page.get_by_role("img", name="Turns of voice 2").locator("i")
    expect(turn_marks).to_have_count(2)
    waveform_box = page.locator(".timeline").bounding_box()
    fractions = [(mark.bounding_box()["x"] - waveform_box["x"]) / waveform_box["width"] for mark in turn_marks.all()]
    assert fractions == pytest.approx([start / soundfile.info(call_path).duration for start in turn_starts], abs=0.01)
    assert server.client.get("/v1/speakers/bob").status_code == 404

    player, play_button = page.locator("audio"), get_button(page, "Play voice 2")
    player.evaluate("audio => audio.playbackRate = 0")  # the test advances the time
    tab_to(page, play_button)
    page.keyboard.press("Enter")
    for turn in voice_turns:
        expect(play_button).to_have_attribute("aria-pressed", "true")
        page.wait_for_function(IS_AT_POSITION_SCRIPT, arg=turn["start"])
        player.evaluate("(audio, seconds) => audio.currentTime = seconds", turn["end"] + 0.1)
    expect(play_button).to_have_attribute("aria-pressed", "false")

    tab_to(page, get_button(page, "Enroll voice 2"))
    page.keyboard.press("Enter")
    expect(get_heading(page, "bob is enrolled")).to_be_visible()
    expect(page.locator(".caption")).to_have_text("call.wav, voice 2, as bob")
    ann_llr, bob_llr = (
        server.client.post("/v1/speakers/bob/verify", content=read_clip_bytes(speaker)).json()["llr"]
        for speaker in ("ann", "bob")
    )
    assert ann_llr < 0 < bob_llr


def test_choice_of_voice_is_reset_by_a_new_id_and_kept_by_a_forced_retry(server, page, call_path):
    page.set_viewport_size({"width": 320, "height": 640})
    page.get_by_label("Speaker id").fill("bob")
    page.locator("input[type=file]").set_input_files(call_path)
    expect(get_button(page, "Enroll voice 1")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.get_by_label("Speaker id").fill("ann")
    expect(get_button(page, "Enroll voice 1")).to_have_count(0)
    get_button(page, "Send this audio").click()
    get_button(page, "Enroll voice 1").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    assert [speaker["speaker_id"] for speaker in server.client.get("/v1/speakers").json()["speakers"]] == ["ann"]

    server.client.post("/v1/speakers/ann/enrollments", content=read_clip_bytes("ann")).raise_for_status()
    page.locator("input[type=file]").set_input_files(call_path)
    get_button(page, "Enroll voice 2").click()
    with page.expect_request("**/speakers/ann/enrollments?speaker_index=1&force=true"):
        get_button(page, "Add it anyway").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
