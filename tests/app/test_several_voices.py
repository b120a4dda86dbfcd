"""Mono calls through the REST API, streams and the client."""

import pytest

import eigenvox
from tests.support.conversations import mix_conversation, read_clip_bytes
from tests.support.server import Server
from tests.support.streams import stream_samples
from tests.support.voices import encode_wav

SAMPLES = mix_conversation(("ann", 5), ("bob", 4), ("ann", 3), ("bob", 4))  # the agent, then the caller
CALL = encode_wav(SAMPLES)
PROMPTED_SAMPLES = mix_conversation(("ann", 8), ("bob", 5))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    arguments = ("--speaker-bundle", "speaker-fast", "--language-bundle", "language-gmm")
    with Server(tmp_path_factory.mktemp("store"), *arguments) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with eigenvox.Client(server.url, server.key) as client:
        client.enroll("agent", read_clip_bytes("ann"), group="agents")
        client.enroll("caller", read_clip_bytes("bob"))
        yield client


def test_enrollment_with_two_voices_is_rejected_with_their_turns(server, client):
    response = server.client.post("/v1/speakers/mixed/enrollments", content=CALL, params={"force": True})
    problem = response.json()
    assert (response.status_code, problem["code"]) == (422, "multiple_speakers")
    assert [speaker["index"] for speaker in problem["speakers"]] == [0, 1]
    assert [turn["index"] for turn in problem["turns"]] == [0, 1, 0, 1]
    assert server.client.get("/v1/speakers/mixed").json().keys().isdisjoint({"speakers", "turns", "speaker_id"})


@pytest.mark.parametrize(
    "options", [{"speaker_index": 1}, {"exclude": ["agent"]}, {"exclude_group": "agents"}, {"start": 5.2, "end": 9.8}]
)
def test_each_selection_enrolls_the_caller_alone(client, options):
    assert client.enroll("new", CALL, **options).speech_seconds == pytest.approx(4 if "end" in options else 8, rel=0.2)
    client.delete_speaker("new")
    caller, agent = (client.verify(speaker_id, CALL, **options) for speaker_id in ("caller", "agent"))
    assert caller.quality.speaker_count == 1
    assert caller.llr > agent.llr + 3


def test_verify_and_identify_agree_on_two_voices(client):
    result = client.verify("caller", CALL)
    assert (result.decision, result.quality.speaker_count) == ("accept", 2)
    llrs = {candidate.speaker_id: candidate.llr for candidate in client.identify(CALL).candidates}
    assert llrs["caller"] == pytest.approx(result.llr, abs=1e-3)


def test_compare_needs_one_voice_in_a_only(client):
    with pytest.raises(eigenvox.InvalidRequestError, match="`a` has 2 voices"):
        client.compare(CALL, CALL)
    assert client.compare(CALL, CALL, speaker_index=1).quality.speaker_count == 2


def test_diarize_marks_excluded_voices_and_counts_from_the_start_of_the_file(client):
    result = client.diarize(CALL, exclude="agent", start=5.2)
    assert [(speaker.speaker_id, speaker.excluded) for speaker in result.speakers] == [
        ("caller", False),
        ("agent", True),
    ]
    assert [turn.start for turn in result.turns] == pytest.approx([5.5, 10, 13.5], abs=0.5)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"speaker_index": 2}, "no_such_speaker_index"),
        ({"exclude": "nobody"}, "speaker_not_found"),
        ({"exclude_group": "nobody"}, "speaker_not_found"),
        ({"start": 3, "end": 2}, "invalid_request"),
        ({"start": 100}, "bad_audio"),
    ],
)
def test_invalid_selection_is_an_error(client, options, code):
    with pytest.raises(eigenvox.ServiceError) as raised:
        client.verify("caller", CALL, **options)
    assert raised.value.code == code


@pytest.mark.parametrize("options", [{"exclude": "agent"}, {"speaker_index": 1}, {"start": 5.2, "end": 9.8}])
def test_stream_decides_only_on_the_selected_voice(server, client, options):
    results = stream_samples(server, SAMPLES, speaker_id="caller", **options)
    assert all(result["speaker"]["llr"] is None for result in results if result["audio_seconds"] < 5.5)
    assert results[-1]["speaker"]["decision"] == "accept"


def test_call_id_keeps_the_voices_apart(server, client):
    stream_samples(server, SAMPLES, call_id="mono")
    with pytest.raises(eigenvox.InvalidRequestError, match="2 voices"):
        client.enroll("from-call", call_id="mono")
    expected = client.verify("caller", CALL, exclude="agent").llr
    assert client.verify("caller", call_id="mono", exclude="agent").llr == pytest.approx(expected, abs=0.05)
    with pytest.raises(eigenvox.InvalidRequestError, match="start and end"):
        client.verify("caller", call_id="mono", start=1)


def test_language_is_identified_without_the_excluded_voice(server, client):
    audio = encode_wav(PROMPTED_SAMPLES)
    assert client.identify_language(audio).speech_seconds == pytest.approx(13, rel=0.2)
    assert client.identify_language(audio, exclude="agent").speech_seconds == pytest.approx(5, rel=0.2)
    final = stream_samples(server, PROMPTED_SAMPLES, language="true", early="false", exclude="agent")[-1]
    assert final["language"]["speech_seconds"] == pytest.approx(5, rel=0.2)
