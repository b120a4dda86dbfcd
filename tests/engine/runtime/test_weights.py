"""Finding, verifying and downloading weights, from mock hubs on loopback."""

import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from eigenvox.engine.bundle import STARTER_DIRECTORY, Bundle
from eigenvox.engine.errors import WeightsUnavailableError
from eigenvox.engine.runtime import download
from eigenvox.engine.runtime.hubs import ModelScope
from eigenvox.engine.runtime.weights import (
    CAMPPLUS,
    PINNED_SOURCES,
    Weights,
    fetch_weights,
    find_local_weights,
    get_source,
    list_required_weights,
    resolve_sha256,
)
from tests.support.hub import CORRUPT, TRUNCATE, MockHub
from tests.support.server import UNREACHABLE_URL

CONTENT = bytes(range(250)) * 32
WEIGHTS = Weights(repo="maker/model", sha256=hashlib.sha256(CONTENT).hexdigest())
URL_PATH = "/maker/model/resolve/main/model.safetensors"


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """A mock that stands for both hubs, and empty caches."""
    with MockHub({URL_PATH: CONTENT}) as hub:
        monkeypatch.delenv("EIGENVOX_WEIGHTS_DIR", raising=False)
        monkeypatch.setenv("EIGENVOX_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("EIGENVOX_MODELSCOPE_URL", f"{hub.url}/")
        monkeypatch.setenv("HF_TOKEN", "token-for-tests")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "huggingface"))
        yield hub


@pytest.fixture
def weights_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENVOX_WEIGHTS_DIR", str(tmp_path / "weights"))
    return tmp_path / "weights"


@pytest.fixture
def delays(monkeypatch):
    """The delays before retries, which are recorded and skipped."""
    delays = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=delays.append))
    return delays


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def list_weight_files(directory):
    return [path.name for path in directory.rglob("model.*") if path.suffix != ".lock"]


@pytest.mark.parametrize("parent", ["maker/model", "model", "."])
def test_weights_directory_has_three_layouts(weights_directory, parent):
    path = write_file(weights_directory / parent / "model.safetensors", CONTENT)
    assert find_local_weights(WEIGHTS) == path


def test_missing_weights_error_names_the_command_and_the_url():
    with pytest.raises(WeightsUnavailableError, match=r"are not on this machine.*eigenvox models fetch") as error:
        find_local_weights(CAMPPLUS)
    assert f"https://modelscope.cn/models/{CAMPPLUS.repo}/resolve/v1.0.0/campplus_cn_en_common.pt" in str(error.value)


def test_modified_user_file_is_rejected_and_not_replaced(weights_directory, hub):
    path = write_file(weights_directory / "model.safetensors", CONTENT)
    find_local_weights(WEIGHTS)
    path.write_bytes(b"the user's own")
    for function in (find_local_weights, fetch_weights):
        with pytest.raises(WeightsUnavailableError, match="not the file that the bundle was trained with"):
            function(WEIGHTS)
    assert (path.read_bytes(), hub.requests) == (b"the user's own", [])


def test_weights_are_listed_once_from_any_depth_of_a_recipe():
    tagged = WEIGHTS.model_copy(update={"revision": "v2"})
    parts = [{"weights": weights.model_dump()} for weights in (WEIGHTS, WEIGHTS, tagged)]
    assert list_required_weights({"extractor": {"parts": [*parts, {"file": "x"}]}}) == [WEIGHTS, tagged]


def test_unset_revision_is_not_serialized():
    assert list(CAMPPLUS.model_dump(mode="json")) == ["repo", "file", "sha256"]


def test_every_starter_pins_a_revision():
    required = {
        weights
        for path in STARTER_DIRECTORY.glob("*.eigenvox")
        for weights in list_required_weights(Bundle.load(path).header.recipe)
    }
    assert len(required) >= 2
    assert "main" not in {get_source(weights)[1] for weights in required}


def test_hugging_face_cache_is_searched_by_hash(tmp_path, hub):
    snapshots = tmp_path / "huggingface" / "models--maker--model" / "snapshots"
    path = write_file(snapshots / ("a" * 40) / "model.safetensors", CONTENT)
    write_file(snapshots / ("b" * 40) / "model.safetensors", b"a later revision")
    assert (fetch_weights(WEIGHTS), hub.requests) == (path, [])


def test_download_reports_progress_and_repairs_the_cache(hub):
    reports = []
    path = fetch_weights(WEIGHTS, lambda *report: reports.append(report))
    assert (reports[0], reports[-1]) == ((WEIGHTS, 0, 8000), (WEIGHTS, 8000, 8000))
    assert (fetch_weights(WEIGHTS), len(hub.content_requests)) == (path, 1)
    path.write_bytes(b"damaged")
    assert fetch_weights(WEIGHTS).read_bytes() == CONTENT


def test_modelscope_download_uses_the_pinned_revision_and_no_token(hub, weights_directory, monkeypatch):
    monkeypatch.setitem(PINNED_SOURCES, (WEIGHTS.repo, WEIGHTS.sha256), (ModelScope(), "v1.0.0"))
    hub.files = {"/models/maker/model/resolve/v1.0.0/model.safetensors": CONTENT}
    assert fetch_weights(WEIGHTS) == weights_directory / "maker/model/model.safetensors"
    assert not any("Authorization" in headers for _, headers in hub.requests)


def test_token_is_not_forwarded_to_the_content_server(hub):
    with MockHub(hub.files) as content_server:
        hub.content_url = content_server.url
        fetch_weights(WEIGHTS)
    assert hub.requests[0][1]["Authorization"] == "Bearer token-for-tests"
    assert "Authorization" not in content_server.content_requests[0]


def test_omitted_hash_is_taken_from_the_named_revision(hub):
    hub.files["/maker/model/resolve/v1/model.safetensors"] = b"version 1"
    assert resolve_sha256("maker/model", "model.safetensors") == WEIGHTS
    assert find_local_weights(resolve_sha256("maker/model", "model.safetensors", "v1")).read_bytes() == b"version 1"
    assert find_local_weights(WEIGHTS).read_bytes() == CONTENT


def test_transient_statuses_are_retried_with_backoff_and_retry_after(hub, delays):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=15), usegmt=True)
    hub.faults += [503, (500, "malformed"), (429, 7), (503, date)]
    assert fetch_weights(WEIGHTS).read_bytes() == CONTENT
    assert delays == [0.5, 1, 7, pytest.approx(15, abs=5)]


@pytest.mark.parametrize(
    ("faults", "message", "expected_delays"),
    [
        ([503] * 9, r"HTTP 503 \(attempt 5\)", [0.5, 1, 2, 4]),
        ([TRUNCATE] * 9, r"was interrupted.*\(attempt 5\)", [0.5, 1, 2, 4]),
        ([(429, 3600)], "HTTP 429, Retry-After 3600 s", []),
        ([(429, 20)] * 9, r"\(attempt 2\)", [20]),
        ([404], "HTTP 404", []),
        ([CORRUPT], f"expected {WEIGHTS.sha256}", []),
    ],
)
def test_failed_download_names_the_cause_and_leaves_no_file(hub, delays, tmp_path, faults, message, expected_delays):
    hub.faults += faults
    with pytest.raises(WeightsUnavailableError, match=f"maker/model could not be downloaded.*{message}"):
        fetch_weights(WEIGHTS)
    assert (delays, list_weight_files(tmp_path)) == (expected_delays, [])


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_truncated_download_is_completed(hub, delays, supports_ranges):
    hub.supports_ranges = supports_ranges
    hub.faults.append(TRUNCATE)
    assert fetch_weights(WEIGHTS).read_bytes() == CONTENT
    assert [headers["Range"] for headers in hub.content_requests] == [None, "bytes=4000-"]


def test_concurrent_callers_share_one_download(hub):
    with ThreadPoolExecutor(4) as executor:
        assert len(set(executor.map(fetch_weights, [WEIGHTS] * 4))) == 1
    assert len(hub.content_requests) == 1


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("EIGENVOX_MODELSCOPE_URL", UNREACHABLE_URL, "127.0.0.1 is unreachable"),
        ("EIGENVOX_MODELSCOPE_URL", "127.0.0.1", "is unreachable: .*protocol"),
        ("EIGENVOX_MODELSCOPE_URL", "http://127.0.0.1:port", "URL is invalid"),
        ("EIGENVOX_DOWNLOAD_TIMEOUT_SECONDS", "soon", "must be a positive number, not 'soon'"),
    ],
)
def test_bad_setting_fails_without_a_retry(monkeypatch, delays, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(WeightsUnavailableError, match=f"from ModelScope: .*{message}"):
        fetch_weights(CAMPPLUS)
    assert delays == []


def test_silent_hub_times_out(monkeypatch, delays):
    monkeypatch.setenv("EIGENVOX_DOWNLOAD_TIMEOUT_SECONDS", "0.1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("EIGENVOX_MODELSCOPE_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(WeightsUnavailableError, match=r"did not respond within 0\.1 s"):
            fetch_weights(CAMPPLUS)
    assert delays == []


def test_blocked_name_resolution_times_out(monkeypatch):
    released = threading.Event()

    def resolve_slowly(*_, **__):
        released.wait(30)
        raise socket.gaierror

    monkeypatch.setenv("EIGENVOX_DOWNLOAD_TIMEOUT_SECONDS", "0.1")
    monkeypatch.setattr(socket, "getaddrinfo", resolve_slowly)
    with pytest.raises(WeightsUnavailableError, match="did not respond"):
        fetch_weights(CAMPPLUS)
    released.set()


def test_offline_mode_sends_no_request(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(WeightsUnavailableError, match="HF_HUB_OFFLINE is set"):
        fetch_weights(WEIGHTS)
    assert hub.requests == []
