"""Starting the service, and downloading weights ahead of a start."""

import socket

import numpy as np
import pytest
from pydantic import RootModel
from typer.testing import CliRunner

from eigenvox.app.download_progress import create_progress_printer
from eigenvox.app.server import _build_config
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from eigenvox.app.startup import format_startup_messages, format_usage_hint
from eigenvox.app.store.bundles import BundleRepository
from eigenvox.app.store.database import Database
from eigenvox.cli import app
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import BundleError
from eigenvox.engine.runtime.weights import Weights
from tests.support.server import Server, find_free_port, run_eigenvox


def get_active_fingerprints(directory):
    with Database.open(Settings(data_dir=directory, database_url=None)) as database:
        return [BundleRepository(database).get_active_fingerprint(task) for task in ("speaker", "language")]


def test_only_a_start_that_succeeds_switches_the_bundles(tmp_path, speaker_bundle, other_extractor_bundle):
    def get_start_error(*options):
        result = run_eigenvox("serve", "--data-dir", tmp_path, "--language-bundle", "language-gmm", *options)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
        return result.stderr

    with Server(tmp_path, "--speaker-bundle", speaker_bundle) as first:
        before = get_active_fingerprints(tmp_path)
        assert f"port {first.port}" in get_start_error("--port", first.port, "--speaker-bundle", other_extractor_bundle)
    assert "absent.eigenvox" in get_start_error(
        "--port", find_free_port(), "--speaker-bundle", tmp_path / "absent.eigenvox"
    )
    assert get_active_fingerprints(tmp_path) == before

    with Server(tmp_path, "--speaker-bundle", other_extractor_bundle, port=first.port) as second:
        [event] = second.client.get("/v1/audit?action=switch_bundle").json()["events"]
    assert (
        get_active_fingerprints(tmp_path)[0]
        == event["subject"]
        == Bundle.load(other_extractor_bundle).header.fingerprint
    )


def test_new_store_falls_back_when_both_hubs_are_silent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        environment = {
            "HF_ENDPOINT": url,
            "HF_HUB_OFFLINE": 0,
            "EIGENVOX_MODELSCOPE_URL": url,
            "EIGENVOX_DOWNLOAD_TIMEOUT_SECONDS": 0.2,
            "EIGENVOX_WEIGHTS_DIR": tmp_path / "weights",
            "no_proxy": "127.0.0.1",
        }
        with Server(tmp_path, env=environment) as server:
            [model] = server.client.get("/v1/models").json()["models"]
    assert model["name"] == "speaker-fast"
    assert "from Hugging Face: 127.0.0.1 did not respond" in model["note"]
    assert "--speaker-bundle speaker-campplus" in model["note"]
    assert model["note"] in server.output


def test_serve_upgrades_a_fallback_store(tmp_path, speaker_bundle):
    with Database.open(Settings(data_dir=tmp_path, database_url=None)) as database:
        BundleRepository(database).save_bundle(Bundle.load(speaker_bundle), note="An earlier fallback.")
    with Server(tmp_path, env={"EIGENVOX_WEIGHTS_DIR": tmp_path / "weights"}) as server:
        [model] = server.client.get("/v1/models").json()["models"]
    assert model["name"] == "speaker-fast"
    assert "HF_HUB_OFFLINE is set" in model["note"]


@pytest.mark.parametrize(
    ("extra_recipe", "extra_arrays", "omitted_prefix", "expected"),
    [
        ({"future_key": 1}, {}, "none", "future_key"),
        ({}, {"backend.future_array": np.zeros(1)}, "none", "future_array"),
        ({}, {}, "backend.", "backend"),
    ],
)
def test_invalid_language_bundle_stops_the_start_and_is_not_saved(
    tmp_path, speaker_bundle, extra_recipe, extra_arrays, omitted_prefix, expected
):
    starter, path = Bundle.load("language-gmm"), tmp_path / "invalid.eigenvox"
    arrays = {name: array for name, array in starter.arrays.items() if not name.startswith(omitted_prefix)}
    recipe = RootModel(starter.header.recipe | extra_recipe)
    Bundle.create(recipe, arrays | extra_arrays, starter.header.card).save(path)
    with pytest.raises(BundleError, match=expected):
        Service.open(Settings(data_dir=tmp_path, speaker_bundle=str(speaker_bundle), language_bundle=str(path)))
    assert get_active_fingerprints(tmp_path) == [None, None]


def test_idle_connections_outlast_those_of_caddy():
    caddy_idle_timeout_seconds = 120  # the default of reverse_proxy's `keepalive`
    assert _build_config(Settings(), "unused:app").timeout_keep_alive > caddy_idle_timeout_seconds


def test_banner_creates_no_key(open_service):
    service = open_service()
    assert service.speakers.fingerprint in "".join(format_startup_messages(service))
    assert "eigenvox keys create" in format_usage_hint(service)
    assert service.keys.list_keys() == []


@pytest.mark.parametrize(("seconds_per_step", "expected"), [(60, list(range(0, 300, 10))), (0.01, [0, 290])])
def test_download_progress_is_rate_limited(monkeypatch, capsys, seconds_per_step, expected):
    report_progress = create_progress_printer()
    for step in range(30):
        monkeypatch.setattr("time.monotonic", lambda step=step: step * seconds_per_step)
        report_progress(Weights(repo="maker/model", sha256="0" * 64), step * 10**7, 29 * 10**7)
    assert [int(line.split()[2]) for line in capsys.readouterr().err.splitlines()] == expected


def test_fetch_continues_after_a_failure(tmp_path):
    environment = {"EIGENVOX_WEIGHTS_DIR": tmp_path}
    result = run_eigenvox("models", "fetch", "speaker-neural", "language-gmm", env=environment)
    assert (result.returncode, result.stdout) == (1, "language-gmm is ready, with no weights to fetch\n")
    assert result.stderr.startswith("Error: speaker-neural is not ready.")


def test_default_fetch_only_warns_of_an_unavailable_speaker_starter(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENVOX_WEIGHTS_DIR", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert CliRunner().invoke(app, ["models", "fetch"]).exit_code == 1
    monkeypatch.setattr("eigenvox.engine.loading.DEFAULT_LANGUAGE_STARTER", "language-gmm")
    result = CliRunner().invoke(app, ["models", "fetch"])
    assert result.exit_code == 0
    assert result.stderr.startswith("Warning: speaker-campplus is not ready.")
    assert "speaker-fast is ready" in result.stdout
