import os

from tests.support.server import UNREACHABLE_URL

os.environ["EIGENVOX_MODELSCOPE_URL"] = UNREACHABLE_URL  # a test that downloads from ModelScope starts a mock

pytest_plugins = [
    "tests.support.stores",
    "tests.support.tiny_whisper",
]
