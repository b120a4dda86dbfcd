"""Mono calls through the commands, and so through the Python API."""

import json

import numpy as np
import pytest
from rich.console import Console
from typer.testing import CliRunner

import eigenvox
from eigenvox.cli import app
from eigenvox.engine.errors import DataError
from eigenvox.trainer.adaptation.voices import select_single_voices
from eigenvox.trainer.data.reader import RecordingReader
from eigenvox.trainer.data.recording import Recording
from tests.support.conversations import mix_conversation, read_clip_bytes
from tests.support.voices import SAMPLE_RATE, encode_wav


@pytest.fixture(autouse=True)
def _write_recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The last 0.5 s of the second turn is a pause.
    (tmp_path / "call.wav").write_bytes(encode_wav(mix_conversation(("ann", 5), ("bob", 6))))
    (tmp_path / "agent.wav").write_bytes(read_clip_bytes("ann"))
    (tmp_path / "caller.wav").write_bytes(read_clip_bytes("bob"))


def run_command(command_line):
    return CliRunner().invoke(app, [*command_line.split(), "--speaker-bundle", "speaker-fast"])


def test_diarize_writes_rttm_and_reports_unreadable_files():
    result = run_command("diarize missing.wav call.wav --exclude agent.wav")
    assert result.exit_code == 1
    assert "missing.wav" in result.stderr
    rows = [line.split() for line in result.stdout.splitlines()]
    assert [row[:3] + row[5:] for row in rows] == [
        ["SPEAKER", "call", "1", "<NA>", "<NA>", name, "<NA>", "<NA>"] for name in ("agent", "speaker_1")
    ]
    np.testing.assert_allclose(np.array(rows)[:, 3:5].astype(float), [[0, 5], [5.5, 5.5]], atol=0.6)


def test_compare_rejects_two_voices_until_one_is_selected():
    assert isinstance(run_command("compare call.wav caller.wav").exception, eigenvox.MultipleSpeakersError)
    for option in ("--speaker-index 1", "--exclude agent.wav"):
        assert json.loads(run_command(f"compare call.wav caller.wav --json {option}").stdout)["decision"] == "accept"


def test_enroll_skips_mono_calls_unless_the_agent_is_excluded(tmp_path):
    (tmp_path / "agents.csv").write_text("path,speaker\nagent.wav,agent\n")
    (tmp_path / "calls.csv").write_text("path,speaker\ncall.wav,caller\n")
    assert "1 enrolled" in run_command("enroll agents.csv --data-dir store --group agents").stdout
    assert "has 2 voices" in run_command("enroll calls.csv --data-dir store").stderr
    assert "1 enrolled" in run_command("enroll calls.csv --data-dir store --exclude-group agents").stdout


def test_calibration_reads_only_the_callers_turns(tmp_path):
    model, recordings = eigenvox.load_speaker_model("speaker-fast"), [Recording(tmp_path / "call.wav", "call")]
    with pytest.raises(DataError, match="1 of 1 recordings have several voices"):
        select_single_voices(model.create_diarizer(), recordings, Console(quiet=True))
    diarizer = model.create_diarizer(model.extract_voiceprint("agent.wav"))
    [selected] = select_single_voices(diarizer, recordings, Console(quiet=True))
    audible = np.flatnonzero(np.concatenate(list(RecordingReader(None).read(selected)[0])))
    assert audible[[0, -1]] / SAMPLE_RATE == pytest.approx([5.5, 11], abs=0.5)
