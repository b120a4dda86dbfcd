"""Invalid requests get a problem response with a stable code."""

import pytest

from tests.support.api import ANN_SECOND_WAV, ANN_WAV, get_error


def test_unknown_parameter_is_rejected(client):
    response = client.post("/v1/speakers/ann/verify?costs_false_accept=9999", content=ANN_SECOND_WAV)
    assert get_error(response) == (422, "invalid_request")
    assert "cost_false_accept" in response.json()["detail"]


def test_schema_violations_are_listed_by_field(client):
    errors = client.post("/v1/identify?top_k=1001&prior=x", content=ANN_WAV).json()["errors"]
    messages = {error["field"]: error["message"] for error in errors}
    assert messages.keys() == {"top_k", "prior"}
    assert "1000" in messages["top_k"]


def test_only_list_parameters_may_be_repeated(client):
    for query in ("group=gold&group=uk", "prior=0.1&prior=0.9", "channel=0&channel=1"):
        assert get_error(client.post(f"/v1/identify?{query}", content=ANN_WAV)) == (422, "invalid_request")
    assert client.post("/v1/identify?speaker_ids=ann&speaker_ids=cy", content=ANN_WAV).json()["gallery_size"] == 1
    assert client.post("/v1/speakers/ann/enrollments?group=a&group=b", content=ANN_WAV).status_code == 200


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("POST", "/v1/identify", {"content": b"<html>Not identification</html>"}, (415, "not_audio")),
        ("POST", "/v1/identify", {}, (422, "empty_audio")),
        ("POST", "/v1/identify", {"files": {"file": ANN_WAV}}, (422, "missing_audio")),
        ("POST", "/v1/identify", {"files": {"audio": ANN_WAV}, "data": {"channel": "1"}}, (422, "invalid_request")),
        ("POST", "/v1/identify", {"headers": {"Content-Type": "multipart/form-data"}}, (422, "invalid_request")),
        (
            "POST",
            "/v1/identify",
            {"content": ANN_WAV, "headers": {"Content-Type": "multipart/form-data; boundary=x"}},
            (422, "invalid_request"),
        ),
        ("POST", "/v1/identify", {"content": iter([bytes(1024**2)] * 5)}, (413, "body_too_large")),
        ("POST", "/v1/identify?prior=nan", {"content": ANN_WAV}, (422, "invalid_request")),
        ("POST", "/v1/identify?top_k=1001", {"content": ANN_WAV}, (422, "invalid_request")),
        ("POST", "/v1/identify?group=", {"content": ANN_WAV}, (422, "invalid_request")),
        ("POST", "/v1/identify?speaker_ids=", {"content": ANN_WAV}, (422, "invalid_request")),
        ("POST", "/v1/compare", {"content": ANN_WAV}, (422, "missing_audio")),
        ("GET", "/v1/speakers/ann%0A", {}, (422, "invalid_request")),
        ("GET", f"/v1/speakers/{'a' * 129}", {}, (422, "invalid_request")),
        ("GET", "/v1/speakers/Ann", {}, (404, "speaker_not_found")),
        ("DELETE", "/v1/speakers/ann/enrollments/0", {}, (404, "enrollment_not_found")),
        ("GET", "/v1/nothing", {}, (404, "not_found")),
        ("GET", "/v1/identify", {}, (405, "method_not_allowed")),
    ],
)
def test_invalid_request_gets_its_status_and_code(client, method, path, body, expected):
    assert get_error(client.request(method, path, **body)) == expected
