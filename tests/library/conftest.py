import pytest

import eigenvox
from tests.support.server import Server


@pytest.fixture(scope="session")
def model(speaker_bundle):
    return eigenvox.load_speaker_model(speaker_bundle)


@pytest.fixture(scope="module")
def server(tmp_path_factory, speaker_bundle):
    """A real service, which the tests of a module share."""
    bundles = ("--speaker-bundle", speaker_bundle, "--language-bundle", "language-gmm")
    with Server(tmp_path_factory.mktemp("store"), *bundles) as running_server:
        yield running_server


@pytest.fixture(autouse=True)
def bypass_proxies(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def client(server):
    with eigenvox.Client(server.url, server.key) as open_client:
        yield open_client
