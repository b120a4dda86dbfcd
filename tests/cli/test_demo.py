import re

from typer.testing import CliRunner

from eigenvox.cli import app


def test_demo_accepts_targets_and_rejects_impostors_in_temporary_store(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENVOX_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("EIGENVOX_DATABASE_URL", f"sqlite:///{tmp_path / 'user.db'}")
    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    assert re.findall(r"(\w+)-test.wav +as (\w+) +(\w+)", result.output) == [
        ("ljspeech", "ljspeech", "accept"),
        ("ljspeech", "john", "reject"),
        ("john", "john", "accept"),
        ("john", "ljspeech", "reject"),
    ]
    assert not list(tmp_path.iterdir())
