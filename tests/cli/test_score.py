import csv
import io
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import eigenvox
from eigenvox.cli import app
from eigenvox.engine.errors import DataError
from eigenvox.trainer.evaluation.trial_pairs import read_trial_pairs
from tests.support.voices import SAMPLE_RATE, encode_wav, synthesize_wav, write_corpus


@pytest.fixture
def run_score(speaker_bundle, tmp_path):
    for name, content in {
        "ann 1.wav": synthesize_wav("ann"),
        "ann2.wav": synthesize_wav("ann", 6, 1),
        "=bob.wav": synthesize_wav("bob"),
        "silence.wav": encode_wav(np.zeros(SAMPLE_RATE)),
        "page.wav": b"<html>",
    }.items():
        (tmp_path / name).write_bytes(content)

    def run_command(trial_text, *arguments):
        (tmp_path / "trials").write_text(trial_text)
        arguments = ["score", tmp_path / "trials", *arguments, "--bundle", speaker_bundle]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run_command


def test_scores_match_compare_in_list_order(run_score, speaker_bundle, tmp_path):
    pairs = [("ann 1.wav", "ann2.wav"), ("=bob.wav", "ann2.wav"), ("ann2.wav", "ann 1.wav"), ("ann 1.wav", "ann2.wav")]
    result = run_score("".join(f"{a}\t{b}\n" for a, b in pairs), "--json", "--prior", 0.2, "--workers", 2)
    records = [json.loads(line) for line in result.stdout.splitlines()]
    model = eigenvox.load_speaker_model(speaker_bundle)
    assert result.exit_code == 0
    assert [record["decision"] for record in records] == ["accept", "reject", "accept", "accept"]
    for (a, b), record in zip(pairs, records, strict=True):
        expected = model.compare(tmp_path / a, tmp_path / b, prior=0.2).model_dump()
        expected["quality"]["speaker_count"] = None  # a trial list is not diarized
        approximate = {name: pytest.approx(expected[name], abs=1e-3) for name in ("llr", "probability")}
        assert record == {"enrollment": a, "test": b} | expected | approximate


def test_unreadable_file_fails_only_its_trials(run_score, tmp_path):
    trials = "page.wav ann2.wav\nann2.wav missing.wav\nann2.wav silence.wav\n=bob.wav ann2.wav\n"
    result = run_score(trials, "--out", tmp_path / "scores.csv")
    page, missing, silence, impostor = csv.DictReader(io.StringIO((tmp_path / "scores.csv").read_text()))
    assert (result.exit_code, result.stdout, result.stderr.count("Error: ")) == (1, "", 2)
    assert ("not audio" in page["error"], page["llr"], "missing.wav" in missing["error"]) == (True, "", True)
    assert (silence["reason"], silence["llr"], silence["error"]) == ("not_enough_speech", "", "")
    assert (impostor["enrollment"], impostor["decision"]) == ("'=bob.wav", "reject")
    assert float(impostor["llr"]) < 0


def test_speaker_is_enrolled_from_untested_recordings_of_data(run_score, speaker_bundle, tmp_path):
    manifest = write_corpus(tmp_path / "data", 2, 3)
    result = run_score("s00 s00/2/call\ns00 s01/2/call.wav\ns09 s01/2/call.wav\n", manifest, "--format", "jsonl")
    target, impostor, unknown = map(json.loads, result.stdout.splitlines())
    model = eigenvox.load_speaker_model(speaker_bundle)
    *enrollments, test = (model.extract_voiceprint(tmp_path / f"data/s00/{index}/call.wav") for index in range(3))
    assert target["llr"] == pytest.approx(model.verify(enrollments, test).llr, abs=1e-3)
    assert (impostor["decision"], "s09" in unknown["error"]) == ("reject", True)


@pytest.mark.parametrize("name", ["trials", "ann2.wav"])
def test_output_cannot_overwrite_an_input(run_score, tmp_path, name):
    assert run_score("ann2.wav ann2.wav", "--out", tmp_path / name).exit_code == 2


@pytest.mark.parametrize(
    "text",
    [
        '007 "b c.wav"\n\n  NA   d \n',
        "007\tb c.wav\ttarget\r\nNA\td\tnontarget",
        "1,007,b c.wav\n0,NA,d\n",
        "\ufeffTrials of May\n\nnote;Test;Enrollment;\nx, y;b c.wav;007;\n;;;\n;d;NA;\n",
        "modelid\tsegmentid\tside\n007\tb c.wav\ta\nmodelid\tsegmentid\tside\nNA\td\ta\n",
    ],
)
def test_list_formats(tmp_path, text):
    (tmp_path / "trials").write_bytes(text.encode())
    assert read_trial_pairs(tmp_path / "trials") == [("007", "b c.wav"), ("NA", "d")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no trials"),
        ("a b\nc\n", "row 2"),
        ("a b c.wav\n", "row 1"),
        ("enrollment,test\n,b\n", "row 2"),
        ("enrollment,test\na,b,c\n", "more cells"),
        ("enrollment,test,test\na,b,c\n", "one test column"),
    ],
)
def test_malformed_list_is_rejected(tmp_path, text, message):
    (tmp_path / "trials").write_text(text)
    with pytest.raises(DataError, match=message):
        read_trial_pairs(tmp_path / "trials")
