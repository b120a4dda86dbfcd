"""`eigenvox.Client` against a real server."""

import inspect
import io
import json
import threading
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import get_args

import numpy as np
import pytest

import eigenvox
from eigenvox.app.store import speaker_repository
from eigenvox.app.store.database import STORE_FILE, Database
from eigenvox.app.streaming.options import StreamOptions
from tests.support.server import UNREACHABLE_URL
from tests.support.voices import SAMPLE_RATE, synthesize_speech, synthesize_wav

# The operations whose client method is not named after the operation id.
METHOD_NAMES = {
    "alive": "check_liveness",
    "ready": "check_readiness",
    "prometheus_metrics": "get_metrics",
    "read_audit_trail": "list_audit_events",
    "lift_opt_out": "delete_opt_out",
}


def list_keywords(method):
    parameters = inspect.signature(method).parameters
    typed_dicts = get_args(parameters["options"].annotation) if "options" in parameters else ()
    return set(parameters).union(*(typed_dict.__optional_keys__ for typed_dict in typed_dicts))


def get_error(error_type, method, *arguments, **options):
    with pytest.raises(error_type) as raised:
        method(*arguments, **options)
    return raised.value


def stream_audio(client, samples, **options):
    with client.open_stream(sample_rate=SAMPLE_RATE, **options) as stream:
        for chunk in np.array_split(samples, 20):
            stream.send_audio(chunk)
        return stream.finish()


def test_every_operation_and_parameter_has_a_client_method(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    operations = [operation for path_item in paths.values() for operation in path_item.values()]
    assert len(operations) > 25
    for operation in operations:
        method = getattr(eigenvox.Client, METHOD_NAMES.get(operation["operationId"], operation["operationId"]))
        names = {parameter["name"].lower().replace("-", "_") for parameter in operation.get("parameters", [])}
        assert names <= list_keywords(method), method
    assert set(StreamOptions.model_fields) == list_keywords(eigenvox.Client.open_stream) - {"self", "options"}


def test_consent_export_groups_and_id_erasure(client):
    client.enroll("consenting", synthesize_wav("cy"), group=["zz-a", "zz-b"], consent_reference="form 1")
    assert client.get_speaker("consenting").enrollments[0].consent_reference == "form 1"
    assert len(client.export_speaker("consenting").tables["voiceprints"]) == 1
    first_page = client.list_groups(after="zz", limit=1)
    last_page = client.list_groups(after=first_page.next, limit=1)
    groups = [(group.name, group.speaker_count) for group in first_page.groups + last_page.groups]
    assert (groups, last_page.next) == ([("zz-a", 1), ("zz-b", 1)], None)
    client.delete_speaker("consenting", erase_id=True)
    assert client.list_audit_events(speaker_id="consenting").events == client.list_groups(after="zz").groups == []


def assert_results_close(actual, expected):
    """The server computes on one BLAS thread, so its floats can differ from this process's in the last digits."""
    assert type(actual) is type(expected)
    expected_fields = json.loads(
        expected.model_dump_json(), parse_float=lambda text: pytest.approx(float(text), abs=1e-3)
    )
    assert actual.model_dump(mode="json") == expected_fields


def test_results_equal_the_local_models(client, model):
    first, second, test = (synthesize_wav("ann", 6, index) for index in range(3))
    assert_results_close(client.compare(first, test, prior=0.1), model.compare(first, test, prior=0.1))
    client.enroll("ann", first)
    client.enroll("ann", second)
    remote, local = client.verify("ann", test), model.verify(map(model.extract_voiceprint, (first, second)), test)
    assert type(remote) is type(local) is eigenvox.VerificationResult
    assert (remote.decision, remote.llr) == ("accept", pytest.approx(local.llr, abs=0.02))
    local_language = eigenvox.load_language_model("language-gmm").identify_language(test, ["en", "es"])
    assert_results_close(client.identify_language(test, ["en", "es"]), local_language)


def test_every_audio_source_uploads_the_same_samples(client, tmp_path):
    samples = np.rint(synthesize_speech("cat") * 32768).astype(np.int16)
    path = tmp_path / 'caf\u00e9 "1".sln'
    path.write_bytes(samples.tobytes())
    assert not client.enroll("cat", samples, sample_rate=SAMPLE_RATE).duplicate
    assert client.enroll("cat", path).duplicate
    assert client.enroll("cat", io.BytesIO(samples.tobytes()), encoding="pcm16", sample_rate=SAMPLE_RATE).duplicate


def test_speaker_lifecycle(client):
    first = client.enroll("dan", synthesize_wav("dan"), group=["staff", "+1"])
    client.enroll("dan", synthesize_wav("eve"), force=True)
    client.enroll("fay", synthesize_wav("fay"))
    client.join_group("fay", "staff")
    client.leave_group("dan", "+1")
    assert client.get_speaker("dan").groups == ["staff"]
    assert [speaker.speaker_id for speaker in client.iter_speakers(group="staff", page_size=1)] == ["dan", "fay"]
    result = client.identify(synthesize_wav("fay", 6, 1), speaker_ids=["dan", "fay"], top_k=1)
    assert ([candidate.speaker_id for candidate in result.candidates], result.gallery_size) == (["fay"], 2)
    client.delete_enrollment("dan", first.enrollment_id)
    assert len(client.get_speaker("dan").enrollments) == 1
    client.delete_speaker("dan", opt_out=True)
    assert [opt_out.speaker_id for opt_out in client.list_opt_outs().opt_outs] == ["dan"]
    client.delete_opt_out("dan")
    assert client.list_opt_outs().opt_outs == []
    assert [event.action for event in client.list_audit_events(speaker_id="dan", limit=1).events] == ["opt_in"]


def test_language_and_router_lifecycle(client):
    first, second = (client.enroll_language("en-local", synthesize_wav(speaker)) for speaker in ("ann", "bob"))
    client.delete_language_enrollment("en-local", first.enrollment_id)
    assert [entry.enrollment_id for entry in client.list_language_enrollments("en-local")] == [second.enrollment_id]
    router = client.put_router("desk", eigenvox.Router(routes={"en": "a", "en-local": "a"}, fallback="a"))
    assert client.list_routers().routers == [client.put_router("desk", client.get_router("desk"))] == [router]
    get_error(eigenvox.PreconditionFailedError, client.put_router, "desk", router, if_none_match="*")
    get_error(eigenvox.PreconditionFailedError, client.delete_router, "desk", if_match='"other"')
    assert client.put_router("desk", router, if_match=router.etag) == router
    assert client.identify_language(synthesize_wav(), router="desk").route == "a"
    client.delete_router("desk")
    client.delete_language("en-local")
    assert client.list_routers().routers == []
    assert {language.status for language in client.list_languages().languages} == {"built_in"}


def test_operations_endpoints(client, server, model):
    assert client.list_models().models[0].fingerprint == model.fingerprint
    with eigenvox.Client(f"{server.url}/") as anonymous:
        assert anonymous.check_liveness().status == anonymous.check_readiness().status == "ok"
        assert "eigenvox_" in anonymous.get_metrics()
        assert get_error(eigenvox.UnauthorizedError, anonymous.list_models).status == 401


@pytest.mark.parametrize("speaker_id", [".", "..", "...", "+44:20@x.example"])
def test_ids_are_escaped(server, client, speaker_id):
    # Release 0.1.0 stored ids made only of dots, which can no longer be created.
    with Database.open(server.data_dir / STORE_FILE) as database, database.begin_write() as connection:
        speaker_repository.upsert_speaker(connection, speaker_id)
        speaker_repository.insert_membership(connection, speaker_id, speaker_id)
    assert client.enroll(speaker_id, synthesize_wav("gus"), group=speaker_id).speaker_id == speaker_id
    assert client.get_speaker(speaker_id).groups == [speaker_id]
    client.leave_group(speaker_id, speaker_id)
    assert client.get_speaker(speaker_id).groups == []
    client.delete_speaker(speaker_id)
    assert get_error(eigenvox.NotFoundError, client.get_speaker, speaker_id).code == "speaker_not_found"


@pytest.mark.parametrize("speaker_id", ["", "ann/groups/staff", "ann?opt_out=true", None])
def test_invalid_id_is_not_sent(speaker_id):
    with eigenvox.Client(UNREACHABLE_URL) as unreachable:
        assert get_error(eigenvox.InvalidRequestError, unreachable.delete_speaker, speaker_id).status is None


def test_problem_responses_raise_typed_errors(client):
    error = get_error(eigenvox.NotFoundError, client.verify, "nobody", synthesize_wav())
    assert (error.status, error.code, "nobody" in str(error)) == (404, "speaker_not_found", True)
    assert error.request_id
    assert get_error(eigenvox.InvalidRequestError, client.identify, b"<html>").status == 415
    assert get_error(eigenvox.InvalidRequestError, client.identify, synthesize_wav(), speaker_ids=[]).status == 422
    assert get_error(eigenvox.ConflictError, client.delete_language, "en").code == "built_in_language"
    get_error(eigenvox.InvalidArgumentError, client.verify, "ann")


def test_unreachable_service_raises_connection_error():
    with eigenvox.Client(UNREACHABLE_URL, "key") as unreachable:
        get_error(eigenvox.ConnectionFailedError, unreachable.list_models)
        get_error(eigenvox.ConnectionFailedError, unreachable.open_stream)
    get_error(eigenvox.InvalidArgumentError, eigenvox.Client, "127.0.0.1:8000")


@pytest.mark.parametrize(("status", "error_type"), [(503, eigenvox.UnavailableError), (200, eigenvox.ServiceError)])
def test_html_from_a_proxy_raises_typed_error(status, error_type):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(f"<html>{self.path}</html>".encode())

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        with eigenvox.Client(f"http://127.0.0.1:{proxy.server_port}/voice", "key") as proxied:
            error = get_error(error_type, proxied.list_models)
    assert (error.code, error.status, error.retry_after_seconds) == ("unexpected_response", status, 7)
    assert "/voice/v1/models" in str(error)


def test_stream_matches_upload_and_is_stored_as_a_call(client):
    client.enroll("+hal", synthesize_wav("hal"))
    samples = synthesize_speech("hal", 6, 1)
    result = stream_audio(client, samples, speaker_id="+hal", call_id="+1..", early=False, candidates=["en", "es"])
    expected_llr = client.verify("+hal", samples, sample_rate=SAMPLE_RATE).llr
    assert (result.ended, result.speaker.llr) == ("stopped", pytest.approx(expected_llr, abs=0.05))
    assert len(result.language.languages) == 2
    assert client.get_call("+1..", wait=1, since=datetime.now(UTC) - timedelta(hours=1)) == result
    assert client.verify("+hal", call_id="+1..").decision == "accept"
    client.delete_call("+1..")
    get_error(eigenvox.NotFoundError, client.get_call, "+1..")


def test_audio_after_an_early_decision_is_discarded(client):
    client.enroll("ida", synthesize_wav("ida", 12))
    with client.open_stream(sample_rate=SAMPLE_RATE, speaker_id="ida") as stream:
        stream.send_audio(synthesize_speech("ida", 20, 1))
        while not stream.receive_result(60).final:
            pass
        assert stream.send_audio(bytes(1600)) == stream.finish()
    assert (stream.result.ended, stream.result.speaker.decision) == ("decided", "accept")


def test_stream_errors_are_typed(client, server):
    samples = synthesize_speech(seconds=2)
    assert get_error(eigenvox.NotFoundError, stream_audio, client, samples, speaker_id="nobody").request_id
    assert "prior" in str(get_error(eigenvox.InvalidRequestError, stream_audio, client, samples, prior=2))
    for key in ("wrong", None):
        with eigenvox.Client(server.url, key) as unauthorized:
            get_error(eigenvox.UnauthorizedError, partial(stream_audio, unauthorized, samples))
    with client.open_stream(sample_rate=SAMPLE_RATE) as stream:
        for chunk in (np.array([np.nan]), samples * 32768, np.stack([samples, samples]), np.arange(9), "call.wav"):
            get_error(eigenvox.InvalidArgumentError, stream.send_audio, chunk)
