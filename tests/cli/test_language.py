import csv
import io
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

import eigenvox
from eigenvox.cli import app
from tests.support.voices import synthesize_wav


@pytest.fixture
def run_language(language_bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("=calls/may").mkdir(parents=True)
    for name, content in {
        "a.wav": synthesize_wav(language="es"),
        "b.wav": b"<html>",
        "may/c.wav": synthesize_wav(language="en"),
        "notes.txt": b"not a recording",
    }.items():
        Path("=calls", name).write_bytes(content)

    def run_command(*arguments):
        arguments = ["language", *arguments, "--bundle", str(language_bundle), "--candidates", "en,es"]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run_command


def test_text_and_json_have_one_line_per_file(run_language, language_bundle):
    result = run_language("=calls/a.wav")
    assert re.fullmatch(r"=calls/a.wav: es \(es \d\.\d\d, en \d\.\d\d; \d\.\d s of speech\)\n", result.stdout)
    assert (result.exit_code, result.stderr) == (0, "")
    expected = eigenvox.load_language_model(language_bundle).identify_language("=calls/a.wav", "en,es").model_dump()
    result = run_language("missing.wav", "=calls/a.wav", "--json")
    assert (result.exit_code, json.loads(result.stdout)) == (1, {"file": "=calls/a.wav"} | expected)


def test_directory_to_csv_reports_unreadable_file(run_language):
    result = run_language("=calls", "--format", "csv", "--workers", "2")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [(row["file"], row["language"], bool(row["error"])) for row in rows] == [
        ("'=calls/a.wav", "es", False),
        ("'=calls/b.wav", "", True),
        ("'=calls/may/c.wav", "en", False),
    ]
    assert float(rows[0]["probability"]) > 0.5
    assert (result.exit_code, "b.wav" in result.stderr) == (1, True)


def test_progress_goes_to_stderr_and_extension_selects_format(run_language, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    result = run_language("=calls", "--out", "out.jsonl")
    records = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [record.get("language") for record in records] == ["es", None, "en"]
    assert (result.stdout, "3/3" in result.stderr) == ("", True)


def test_empty_directory_does_not_stop_other_arguments(run_language):
    Path("empty").mkdir()
    result = run_language("empty", "=calls/may")
    assert (result.exit_code, "empty lists no recordings" in result.stderr) == (1, True)
    assert result.stdout.startswith("=calls/may/c.wav: en ")


def test_output_cannot_overwrite_a_recording(run_language):
    assert run_language("=calls", "--out", "=calls/a.wav").exit_code == 2
