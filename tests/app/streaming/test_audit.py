"""The evidence that requests and streams leave in the audit trail and the metrics."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import ANN_SECOND_WAV, BOB_WAV, get_error
from tests.support.streams import STOP_FRAME, connect_stream, send_and_collect, send_audio, stream_samples
from tests.support.voices import SAMPLE_RATE, synthesize_speech

EVIDENCE_FIELDS = ("llr", "threshold", "margin", "bundle")


def list_events(server, **filters):
    """Return the matching events, oldest first."""
    return server.client.get("/v1/audit", params=filters).json()["events"][::-1]


def get_evidence(record):
    return [record[name] for name in EVIDENCE_FIELDS]


def read_metric(server, name, **labels):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return next((sample.value for sample in samples if (sample.name, sample.labels) == (name, labels)), None)


def test_verify_event_is_durable_before_the_reply(server):
    with closing(sqlite3.connect(server.data_dir / "eigenvox.db")) as connection:
        response = server.client.post("/v1/speakers/ann/verify?cost_false_accept=9", content=ANN_SECOND_WAV)
        query = f"SELECT outcome, {', '.join(EVIDENCE_FIELDS)} FROM audit_events WHERE request_id = ?"
        rows = connection.execute(query, [response.headers["x-request-id"]]).fetchall()
    assert rows == [("accept", *get_evidence(response.json()))]


def test_concurrent_verifications_are_each_recorded_once(server):
    def verify(_):
        return server.client.post("/v1/speakers/ann/verify?end=2", content=BOB_WAV).headers["x-request-id"]

    with ThreadPoolExecutor(8) as pool:
        request_ids = sorted(pool.map(verify, range(16)))
    assert sorted(event["request_id"] for event in list_events(server, speaker_id="ann", limit=16)) == request_ids


def test_identify_event_holds_the_best_candidate_without_a_match(server):
    result = server.client.post("/v1/identify?speaker_ids=ann", content=BOB_WAV).json()
    [best], [event] = result["candidates"], list_events(server, candidate_speaker_id="ann", limit=1)
    assert (event["outcome"], event["speaker_id"], event["candidate_speaker_id"]) == ("no_match", None, "ann")
    expected_threshold = pytest.approx(np.log(99) + best["margin"])
    assert get_evidence(event) == [best["llr"], expected_threshold, best["margin"], result["bundle"]]


def test_every_accept_of_a_stream_is_recorded(server):
    samples = np.concatenate([synthesize_speech("ann", 8, 9), synthesize_speech("bob", 4, 9)])
    results = stream_samples(server, samples, speaker_id="ann", call_id="+44accepts", early="false")
    *interim_events, final_event = list_events(server, call_id="+44accepts")
    accepts = [result["speaker"] for result in results[:-1] if result["speaker"]["decision"] == "accept"]
    assert len(accepts) > 3
    recorded = [get_evidence(event) for event in interim_events if event["interim"] and event["outcome"] == "accept"]
    assert recorded == list(map(get_evidence, accepts))
    assert (final_event["interim"], get_evidence(final_event)) == (False, get_evidence(results[-1]["speaker"]))

    server.client.post("/v1/speakers/ann/verify?call_id=+44accepts").raise_for_status()
    assert len(list_events(server, call_id="+44accepts")) == len(interim_events) + 2


def test_repeated_interim_reject_is_recorded_once(server):
    *results, _ = stream_samples(server, synthesize_speech("bob", 5, 9), speaker_id="ann", call_id="rejects")
    assert sum(result["speaker"]["decision"] == "reject" for result in results) > 1
    events = list_events(server, call_id="rejects")
    assert [(event["outcome"], event["interim"]) for event in events] == [("reject", True), ("reject", False)]


def test_repeated_identification_of_a_live_call_needs_a_higher_llr(server):
    def identify(cost_false_accept=99):
        options = {"call_id": "polled-identify", "speaker_ids": "ann", "cost_false_accept": cost_false_accept}
        return server.client.post("/v1/identify", params=options).json()

    def stream_and_poll(cost_false_accept):
        with connect_stream(server, sample_rate=SAMPLE_RATE, call_id="polled-identify") as socket:
            send_audio(socket, synthesize_speech("ann", 4, 9))
            results = [identify(cost_false_accept) for _ in range(2)]
            send_and_collect(socket, STOP_FRAME)
        return results

    [best] = stream_and_poll(99)[0]["candidates"]
    identify()
    thresholds = [event["threshold"] - event["margin"] for event in list_events(server, call_id="polled-identify")]
    assert thresholds == pytest.approx(np.log(99) + np.array([0, 1, 0]))

    # A new stream with the same call id starts again. Its LLR is 0.5 above the normal threshold.
    results = stream_and_poll(np.exp(best["llr"] - best["margin"] - 0.5))
    assert [result["speaker_id"] for result in results] == ["ann", None]


def test_metrics_have_the_llr_histogram_and_the_margin(server):
    def count_llrs():
        return [read_metric(server, "eigenvox_llr_bucket", action="verify", le=le) or 0 for le in ("0.0", "+Inf")]

    initial_counts = count_llrs()
    for audio in (ANN_SECOND_WAV, BOB_WAV):
        result = server.client.post("/v1/speakers/ann/verify", content=audio).json()
    assert np.subtract(count_llrs(), initial_counts).tolist() == [1, 2]
    assert read_metric(server, "eigenvox_margin", bundle=result["bundle"]) == result["margin"]


@pytest.mark.external
def test_locked_store_gives_503_instead_of_a_decision(server):
    with closing(sqlite3.connect(server.data_dir / "eigenvox.db", timeout=60)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        response = server.client.post("/v1/speakers/ann/verify", content=ANN_SECOND_WAV)
    assert get_error(response) == (503, "database_unavailable")
    assert server.client.post("/v1/speakers/ann/verify", content=ANN_SECOND_WAV).json()["decision"] == "accept"
