import pytest


@pytest.fixture(autouse=True)
def _bypass_proxies(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
