"""One server, with the speaker `ann` enrolled, for the tests in this directory."""

import pytest

from tests.support.api import ANN_WAV
from tests.support.server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory, speaker_bundle):
    limits = {"EIGENVOX_MAX_UPLOAD_MB": 4, "EIGENVOX_MAX_AUDIO_MINUTES": 3}
    with Server(tmp_path_factory.mktemp("api"), "--speaker-bundle", speaker_bundle, key=None, env=limits) as server:
        server.client.post("/v1/speakers/ann/enrollments", content=ANN_WAV).raise_for_status()
        yield server


@pytest.fixture
def client(server):
    return server.client
