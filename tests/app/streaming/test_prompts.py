"""A stream that opens with a prompt in the router's `prompt_language`."""

import json

import numpy as np
import pytest

from eigenvox.app.streaming.options import StreamOptions
from eigenvox.app.streaming.protocols import TwilioProtocol
from tests.support.streams import stream_samples
from tests.support.voices import synthesize_speech


def test_stream_is_routed_by_the_caller_and_not_by_the_prompt(server):
    prompt, caller = synthesize_speech("prompt", 6, language="en"), synthesize_speech("caller", 8, language="es")
    samples = np.r_[prompt, caller]
    routes = [result["language"]["route"] for result in stream_samples(server, samples, router="desk")]
    assert (routes[-1], "english" in routes) == ("spanish", False)
    assert stream_samples(server, samples, router="desk", prompt="false")[-1]["language"]["route"] == "english"


def test_caller_in_the_prompt_language_is_routed_after_the_longest_prompt(server):
    router = {"routes": {"en": "english", "es": "spanish"}, "prompt_seconds": 3}
    server.client.put("/v1/routers/short-prompt", json=router).raise_for_status()
    final = stream_samples(server, synthesize_speech("prompt", 14, language="en"), router="short-prompt")[-1]
    assert (final["ended"], final["language"]["route"]) == ("decided", "english")
    assert 5 <= final["speech_seconds"] < 8


@pytest.mark.parametrize("options", [{"exclude": "greeting"}, {"speaker_index": 0}, {"start": 5}, {"early": False}])
def test_stream_with_a_hint_does_not_wait_for_a_prompt(options):
    assert not StreamOptions.from_mapping(options).waits_for_prompt


@pytest.mark.parametrize(("track", "expected"), [("inbound", False), ("outbound", True)])
def test_only_the_outbound_track_of_twilio_waits_for_a_prompt(track, expected):
    event = TwilioProtocol().parse_frame(json.dumps({"event": "start", "start": {"callSid": "CA1", "tracks": [track]}}))
    assert StreamOptions.from_mapping(event.options).waits_for_prompt == expected
