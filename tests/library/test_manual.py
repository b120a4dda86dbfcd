"""Runs the examples of docs/python.md in order, in one namespace, with the starters that need no download."""

import re
import shlex
import shutil
from pathlib import Path

from typer.testing import CliRunner

import eigenvox
from eigenvox.cli import app
from eigenvox.demo import get_clip_path
from eigenvox.engine import loading
from eigenvox.library import language_model
from tests.support.server import Server

MANUAL = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
CLIPS = {
    "first.wav": ("ljspeech", "enrol"),
    "second.wav": ("ljspeech", "test"),
    "other.wav": ("john", "test"),
    "calls/call.wav": ("john", "enrol"),
}


def list_code_blocks(language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)
    assert blocks
    return blocks


def test_examples_run(tmp_path, monkeypatch):
    (tmp_path / "calls").mkdir()
    for name, clip in CLIPS.items():
        shutil.copy(get_clip_path(*clip), tmp_path / name)
    (tmp_path / "trials.csv").write_text(list_code_blocks("csv")[0])
    monkeypatch.setattr(loading, "DEFAULT_SPEAKER_STARTERS", ("speaker-fast",))
    monkeypatch.setattr(language_model, "DEFAULT_LANGUAGE_STARTER", "language-gmm")

    with Server(tmp_path / "store", "--speaker-bundle", "speaker-fast", "--language-bundle", "language-gmm") as server:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("EIGENVOX_API_KEY", server.key)
        namespace = {}
        for block in list_code_blocks("python"):
            exec(block.replace("http://127.0.0.1:8000", server.url), namespace)
    for command in "".join(list_code_blocks("sh")).splitlines():
        result = CliRunner().invoke(app, shlex.split(command, comments=True)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert re.findall("accept|reject", (tmp_path / "scores.csv").read_text()) == ["accept", "reject"]


def test_every_client_method_and_error_is_documented():
    methods = [name for name in vars(eigenvox.Client) if not name.startswith("_")]
    errors = [name for name in eigenvox.__all__ if name.endswith("Error")]
    assert [name for name in methods + errors if not re.search(rf"\b{name}\b", MANUAL)] == []
