"""The margin in the service, with a bundle whose calibration is shifted so that many impostors are accepted."""

import gc
import math
import time
import weakref
from itertools import product

import numpy as np
import pytest
from scipy.special import expit

from eigenvox.app.speakers import margin_tracker
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.early_stopping import SpeakerStoppingRule
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.margin import estimate_margins
from eigenvox.engine.speaker.margin_sample import SampleScorer
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from tests.support.server import Server
from tests.support.stores import CALIBRATION_SCALE, TEST_ACTOR, enroll, extract_sample, identify, verify
from tests.support.streams import connect_stream, send_audio, stream_samples
from tests.support.voices import SAMPLE_RATE, synthesize_speech, synthesize_wav

SPEAKER_IDS = [f"speaker-{index:02}" for index in range(24)]
BAYES_THRESHOLD = math.log(99)
LLR_SHIFT = 7
SYNC_TIMEOUT_SECONDS = 30


@pytest.fixture(scope="module")
def shifted_bundle(speaker_bundle, tmp_path_factory):
    bundle = Bundle.load(speaker_bundle)
    weights = bundle.arrays["calibration.weights"] / CALIBRATION_SCALE
    weights[-1, 0, 0] += LLR_SHIFT
    path = tmp_path_factory.mktemp("shifted") / "shifted.eigenvox"
    arrays = bundle.arrays | {"calibration.weights": weights}
    Bundle.create(SpeakerRecipe.from_bundle(bundle), arrays, bundle.header.card).save(path)
    return path


@pytest.fixture
def service(open_service, shifted_bundle):
    service = open_service(shifted_bundle)
    for speaker_id in SPEAKER_IDS:
        enroll(service, speaker_id)
    return service


@pytest.fixture(scope="module")
def server(tmp_path_factory, shifted_bundle):
    with Server(tmp_path_factory.mktemp("store"), "--speaker-bundle", shifted_bundle) as server:
        assert (get_bundle_info(server)["margin"], get_bundle_info(server)["impostor_trials"]) == (0, 0)
        for speaker_id in SPEAKER_IDS:
            url = f"/v1/speakers/{speaker_id}/enrollments"
            server.client.post(url, content=synthesize_wav(speaker_id)).raise_for_status()
        yield server


def get_bundle_info(server):
    return server.client.get("/v1/models").json()["models"][0]


def get_margins(service):
    candidates = identify(service, "outsider", top_k=1000).candidates
    return {candidate.speaker_id: candidate.margin for candidate in candidates}


def test_margin_limits_false_accepts_and_keeps_the_llr(service):
    system = service.speakers.system
    callers = [extract_sample(service, speaker_id, 9).voiceprint for speaker_id in SPEAKER_IDS]
    results = [
        service.speakers.verify(speaker_id, caller, Costs(), TEST_ACTOR)
        for speaker_id, caller in product(SPEAKER_IDS, callers)
    ]
    is_target = np.eye(len(SPEAKER_IDS), dtype=bool).ravel()
    llrs = np.array([result.llr for result in results])
    is_accepted = np.array([result.decision == "accept" for result in results])
    assert np.mean(llrs[~is_target] >= BAYES_THRESHOLD) > 0.05
    assert is_accepted[~is_target].mean() <= 0.01
    assert is_accepted[is_target].mean() > 0.3  # the tiny bundle separates speakers only weakly

    models = system.enroll([[extract_sample(service, speaker_id).voiceprint] for speaker_id in SPEAKER_IDS])
    assert llrs == pytest.approx(system.compute_llr(models, system.prepare_tests(callers)).ravel(), abs=0.01)


def test_identify_posteriors_use_the_llr_minus_the_margin(service):
    candidates = identify(service, SPEAKER_IDS[0], top_k=1000).candidates
    joint = np.exp([candidate.llr - candidate.margin for candidate in candidates]) / len(SPEAKER_IDS)
    assert len({candidate.margin for candidate in candidates}) > 10
    assert [candidate.probability for candidate in candidates] == pytest.approx(sorted(joint / (joint.sum() + 1))[::-1])


@pytest.mark.parametrize("sample_size", [16, 256])
def test_new_replica_agrees_with_one_that_applied_each_change(
    service, open_service, shifted_bundle, monkeypatch, sample_size
):
    monkeypatch.setattr(margin_tracker, "MAX_SAMPLE_SIZE", sample_size)
    tracker, writer = service.speakers.margin_tracker, service.speakers.writer
    tracker.sync()
    enrollment_id = enroll(service, SPEAKER_IDS[0], utterance_index=1, seconds=9).enrollment_id
    enroll(service, SPEAKER_IDS[1], utterance_index=1, seconds=3)
    enroll(service, "still-enrolling", seconds=2)
    tracker.sync()
    writer.delete_enrollment(SPEAKER_IDS[0], enrollment_id, TEST_ACTOR)
    writer.delete_speaker(SPEAKER_IDS[2], TEST_ACTOR)
    enroll(service, "late")
    assert len(tracker.sync().estimate.speaker_margins) == min(sample_size, len(SPEAKER_IDS))

    replica = open_service(shifted_bundle)
    first_result = verify(replica, "late")
    margins = get_margins(service)
    assert first_result.margin == pytest.approx(margins["late"], abs=0.011)
    assert get_margins(replica) == pytest.approx(margins, abs=0.011)
    assert np.median(list(margins.values())) > 1


def test_sample_tests_each_speaker_with_the_longest_enrollment(service):
    system = service.speakers.system
    voiceprints = {speaker_id: [extract_sample(service, speaker_id).voiceprint] for speaker_id in SPEAKER_IDS}
    for speaker_id, seconds in zip(SPEAKER_IDS[:6], [3, 9] * 3, strict=True):
        enroll(service, speaker_id, utterance_index=1, seconds=seconds)
        voiceprints[speaker_id].append(extract_sample(service, speaker_id, 1, seconds).voiceprint)
    tests = [max(group, key=lambda voiceprint: voiceprint.seconds) for group in voiceprints.values()]
    expected = estimate_margins(
        system.compute_llr(system.enroll(list(voiceprints.values())), system.prepare_tests(tests))
    )
    actual = service.speakers.margin_tracker.sync().estimate
    assert actual.speaker_margins == pytest.approx(expected.speaker_margins, abs=0.03)
    assert actual.impostor_trial_count == expected.impostor_trial_count


def test_sync_prepares_only_changed_speakers_and_releases_deleted_ones(service, monkeypatch):
    prepare_members, vector_references = SampleScorer.prepare_members, []

    def record_members(scorer, speakers):
        members = prepare_members(scorer, speakers)
        for speaker_id, model, test in members:
            vector_references.append((speaker_id, weakref.ref(model.vectors[0]), weakref.ref(test.vectors[0])))
            assert test.vectors[0].base is None
        return members

    monkeypatch.setattr(SampleScorer, "prepare_members", record_members)
    tracker = service.speakers.margin_tracker
    tracker.sync()
    enroll(service, "late")
    service.speakers.writer.delete_speaker(SPEAKER_IDS[0], TEST_ACTOR)
    tracker.sync()
    gc.collect()
    assert sorted(speaker_id for speaker_id, *_ in vector_references) == ["late", *SPEAKER_IDS]
    released_ids = [speaker_id for speaker_id, model, test in vector_references if model() is None and test() is None]
    assert released_ids == SPEAKER_IDS[:1]

    for speaker_id in SPEAKER_IDS[1:]:
        service.speakers.writer.delete_speaker(speaker_id, TEST_ACTOR)
    tracker.sync()
    assert verify(service, "late").margin == 0


def test_rest_and_stream_results_carry_the_margin(server):
    client, speaker_id = server.client, SPEAKER_IDS[0]
    deadline, speaker_count = time.monotonic() + SYNC_TIMEOUT_SECONDS, len(SPEAKER_IDS)
    while get_bundle_info(server)["impostor_trials"] <= (speaker_count - 1) * (speaker_count - 2):
        assert time.monotonic() < deadline
        time.sleep(0.05)

    info, audio = get_bundle_info(server), synthesize_wav(speaker_id, 8, 9)
    assert info["false_accept_rate"] <= 0.01 < 0.05 < info["false_accept_rate_without_margin"]
    assert sum(info["impostor_histogram"]["counts"]) == info["impostor_trials"]
    upload = client.post(f"/v1/speakers/{speaker_id}/verify", content=audio).json()
    margin = upload["margin"]
    assert 1 < info["margin"] < info["max_margin"]
    assert 1 < margin <= info["max_margin"]
    assert upload["threshold"] == pytest.approx(BAYES_THRESHOLD + margin)
    assert upload["probability"] == pytest.approx(expit(upload["llr"] - margin))

    candidate = client.post("/v1/identify", content=audio).json()["candidates"][0]
    assert (candidate["speaker_id"], candidate["margin"]) == (speaker_id, margin)
    comparison = client.post("/v1/compare", files={"a": synthesize_wav(speaker_id), "b": audio}).json()
    assert (comparison["margin"], comparison["threshold"]) == (0, pytest.approx(BAYES_THRESHOLD))

    interim_threshold = upload["threshold"] + SpeakerStoppingRule.accept_offset
    interim_results = []
    for caller in SPEAKER_IDS[:12]:
        messages = stream_samples(server, synthesize_speech(caller, 4, 9), speaker_id=speaker_id)
        results = [message["speaker"] for message in messages if message["speaker"]["llr"] is not None]
        assert {result["margin"] for result in results} == {margin}
        if messages[-1]["ended"] == "decided" and results[-1]["llr"] > 0:
            assert results[-1]["llr"] >= interim_threshold
        interim_results += results[:-1]
    assert not any(result["decision"] == "accept" and result["llr"] < interim_threshold for result in interim_results)
    bayes_interim_threshold = BAYES_THRESHOLD + SpeakerStoppingRule.accept_offset
    assert any(bayes_interim_threshold < result["llr"] < interim_threshold for result in interim_results)

    with connect_stream(server, sample_rate=SAMPLE_RATE, call_id="call") as socket:
        send_audio(socket, synthesize_speech(speaker_id, 4, 9))
        first, repeated = (client.post(f"/v1/speakers/{speaker_id}/verify?call_id=call").json() for _ in range(2))
    assert (first["margin"], first["threshold"]) == (margin, upload["threshold"])
    assert (repeated["margin"], repeated["threshold"]) == (margin, pytest.approx(interim_threshold))
