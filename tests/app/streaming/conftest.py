"""One server with both bundles, a speaker and a router, for the tests in this directory."""

import pytest

from tests.support.server import KEY, Server
from tests.support.streams import TWILIO_AUTH_TOKEN, TWILIO_SHARED_KEYS
from tests.support.voices import synthesize_wav


@pytest.fixture(scope="session")
def server(tmp_path_factory, speaker_bundle, _tiny_bundle):
    env = {
        "EIGENVOX_WEIGHTS_DIR": _tiny_bundle.parent,
        "EIGENVOX_CACHE_DIR": _tiny_bundle.parent / "derived",
        "EIGENVOX_PUBLIC_URL": "https://voice.example.com/behind/proxy/",
        "EIGENVOX_TWILIO_AUTH_TOKEN": TWILIO_AUTH_TOKEN,
        "EIGENVOX_TWILIO_SHARED_KEYS": ", ".join(TWILIO_SHARED_KEYS),
    }
    bundles = ("--speaker-bundle", speaker_bundle, "--language-bundle", _tiny_bundle)
    with Server(tmp_path_factory.mktemp("store"), *bundles, env=env) as server:
        server.client.post("/v1/speakers/ann/enrollments", content=synthesize_wav("ann", 12)).raise_for_status()
        router = {"routes": {"en": "english", "es": "spanish"}, "fallback": "desk"}
        server.client.put("/v1/routers/desk", json=router).raise_for_status()
        yield server
        assert KEY not in server.output
        assert '"level": "error"' not in server.output
