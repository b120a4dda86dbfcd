import csv
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from typer.testing import CliRunner

from eigenvox.cli import app
from eigenvox.engine.bundle import Bundle, hash_speaker_id
from eigenvox.engine.errors import BundleError, DataError
from eigenvox.engine.runtime import weights
from eigenvox.engine.speaker.system import SpeakerSystem
from tests.support.tiny_whisper import TRAINED_LANGUAGES
from tests.support.voices import SAMPLE_RATE, encode_wav, write_corpus


def run_evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def evaluate_as_json(*arguments):
    return json.loads(run_evaluate(*arguments, "--json").stdout)


def read_scores(directory, duration):
    (path,) = directory.glob(f"*.{duration}.scores")
    return {(model, test): float(score) for model, test, score in map(str.split, path.read_text().splitlines())}


class ReportParser(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("calls"), speaker_count=8, utterance_count=3, prefix="new")


def test_metrics_match_pairwise_scoring_and_llreval(speaker_bundle, manifest, tmp_path):
    (evaluation,) = evaluate_as_json(speaker_bundle, manifest, "--seconds", "2", "--scores", tmp_path)
    system = SpeakerSystem.load(Bundle.load(speaker_bundle))
    scores = read_scores(tmp_path, "2s")
    for (model, test), llr in list(scores.items())[::23]:
        enrollment_samples, test_samples = (
            soundfile.read(manifest.parent / name, dtype="float32")[0] for name in (model, test)
        )
        models = system.enroll([[system.extractor.extract([enrollment_samples], SAMPLE_RATE)]])
        test_vectors = system.prepare_tests([system.extractor.extract([test_samples[: 2 * SAMPLE_RATE]], SAMPLE_RATE)])
        assert llr == pytest.approx(system.compute_llr(models, test_vectors).item(), abs=0.01)

    llrs, is_target = np.array(list(scores.values())), np.array([model[:5] == test[:5] for model, test in scores])
    eer, cllr, min_cllr = tarnon_2_eer_cllr_mincllr(llrs[is_target], llrs[~is_target])
    misses, false_accepts = np.mean(llrs[is_target] < np.log(99)), np.mean(llrs[~is_target] >= np.log(99))
    expected = {"eer": 100 * eer, "cllr": cllr, "min_cllr": min_cllr, "dcf": misses + 99 * false_accepts}
    (result,) = evaluation["results"]
    assert {name: result["figures"][name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert (
        result["counts"]["targets"]
        == 8 * 3 * 2
        == sum(item["counts"]["targets"] for item in result["by_gender"].values())
    )
    assert result["intervals"]["cllr"][0] < cllr < result["intervals"]["cllr"][1]


def test_every_output_gives_the_upper_bound_of_zero_false_accepts(speaker_bundle, manifest, tmp_path):
    evaluate_as_json(speaker_bundle, manifest, "--seconds", "whole", "--scores", tmp_path)
    scores = read_scores(tmp_path, "whole")
    model, test = min(scores, key=scores.get)
    target = next(name for other, name in scores if other == model and name[:5] == model[:5])
    (tmp_path / "list").write_text(f"0 {model} {test}\n1 {model} {target}\n")
    arguments = (speaker_bundle, manifest, "--trials", tmp_path / "list")
    assert evaluate_as_json(*arguments)[0]["results"][0]["upper_bounds"] == {"false_accepts": 95}
    assert "0 (<95)" in run_evaluate(*arguments, "--report", tmp_path / "report.html").stdout
    assert ReportParser(tmp_path / "report.html").text.count("0 (<95)") >= 5  # the summary and four thresholds


def test_durations_are_evaluated_independently(speaker_bundle, manifest):
    two_seconds, nine_seconds, whole = evaluate_as_json(
        speaker_bundle, manifest, "--seconds", "2,9,whole", "--workers", 2
    )[0]["results"]
    assert nine_seconds["figures"] == whole["figures"] != two_seconds["figures"]
    assert two_seconds["figures"] == pytest.approx(
        evaluate_as_json(speaker_bundle, manifest, "--seconds", 2)[0]["results"][0]["figures"]
    )


def test_trial_list_order_is_preserved(speaker_bundle, manifest, tmp_path):
    evaluate_as_json(speaker_bundle, manifest, "--seconds", "whole", "--scores", tmp_path / "all")
    expected = dict(list(read_scores(tmp_path / "all", "whole").items())[::-5])
    (tmp_path / "list").write_text(
        "".join(f"{int(model[:5] == test[:5])} {model} {test}\n" for model, test in expected)
    )
    evaluate_as_json(speaker_bundle, manifest.parent, "--trials", tmp_path / "list", "--scores", tmp_path / "listed")
    listed = read_scores(tmp_path / "listed", "whole")
    assert list(listed) == list(expected)
    assert listed == pytest.approx(expected, abs=0.01)


def test_unreadable_files_are_skipped_and_silent_files_are_unscored(speaker_bundle, manifest, tmp_path):
    (tmp_path / "broken.wav").write_text("<html>")
    (tmp_path / "silent.wav").write_bytes(encode_wav(np.zeros(3 * SAMPLE_RATE)))
    rows = [
        (manifest.parent / f"new0{speaker}/{utterance_index}/call.wav", speaker)
        for speaker in (0, 1)
        for utterance_index in (0, 1)
    ]
    with (tmp_path / "calls.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "speaker"), *rows, ("broken.wav", 0), ("silent.wav", 1)])
    (evaluation,) = evaluate_as_json(speaker_bundle, tmp_path / "calls.csv", "--seconds", "whole")
    assert list(evaluation["skipped"]) == ["broken.wav"]
    assert evaluation["results"][0]["counts"] == {"targets": 8, "impostors": 12}
    assert evaluation["results"][0]["figures"]["unanswered"] == pytest.approx(100 * 8 / 20)


def test_out_of_range_segment_is_skipped(speaker_bundle, manifest, tmp_path):
    rows = [
        (manifest.parent / f"new0{speaker}/{utterance_index}/call.wav", speaker, 0.5, 900)
        for speaker in (0, 1)
        for utterance_index in (0, 1)
    ]
    with (tmp_path / "calls.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "speaker", "start", "end"), *rows, (*rows[0][:2], 500, 900)])
    (evaluation,) = evaluate_as_json(speaker_bundle, tmp_path / "calls.csv", "--seconds", "whole")
    (reason,) = evaluation["skipped"].values()
    assert "starts at 500 s" in reason
    assert evaluation["results"][0]["figures"]["unanswered"] == 0


def test_same_session_targets_produce_a_warning(speaker_bundle, manifest, tmp_path):
    assert evaluate_as_json(speaker_bundle, manifest, "--seconds", 2)[0]["same_session_targets"] == 0
    rows = [
        (manifest.parent / f"new0{speaker}/{utterance_index}/call.wav", speaker, "monday")
        for speaker in (0, 1)
        for utterance_index in (0, 1)
    ]
    with (tmp_path / "calls.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "speaker", "session"), *rows])
    output = run_evaluate(
        speaker_bundle, tmp_path / "calls.csv", "--seconds", 2, "--report", tmp_path / "r.html"
    ).stdout
    warning = "4 target trials pair recordings of one session"
    assert warning in output and warning in ReportParser(tmp_path / "r.html").text


def test_missing_weights_are_downloaded(language_bundle, tiny_weights, tmp_path, monkeypatch):
    def download(requested, *_, **__):
        shutil.copytree(language_bundle.parent / requested.repo, tmp_path / "weights" / requested.repo)

    monkeypatch.setenv("EIGENVOX_WEIGHTS_DIR", str(tmp_path / "weights"))
    monkeypatch.setattr(weights, "_download", download)
    data = write_corpus(tmp_path / "calls", speaker_count=2, utterance_count=1, seconds=2, languages=("en", "es"))
    assert evaluate_as_json(language_bundle, data, "--seconds", "whole")[0]["recordings"] == 2


def test_model_card_records_only_held_out_metrics(speaker_bundle, manifest, tmp_path):
    output_path = tmp_path / "measured.eigenvox"
    evaluate_as_json(speaker_bundle, manifest, "--seconds", "3", "--record", output_path)
    (evaluation,) = evaluate_as_json(output_path, manifest, "--seconds", "2", "--record", output_path)
    (measured,) = [item for item in Bundle.load(output_path).header.card.measured if item.data == "new"]
    assert (measured.seconds, measured.figures) == (2, evaluation["results"][0]["figures"])
    assert Bundle.load(output_path).header.fingerprint == Bundle.load(speaker_bundle).header.fingerprint

    Bundle.load(output_path).with_card(seen_speakers=[hash_speaker_id("new03")]).save(output_path)
    assert "NOT held out: 1 of these 8" in run_evaluate(output_path, manifest, "--seconds", "2").stdout
    with pytest.raises(DataError, match="NOT held out"):
        run_evaluate(output_path, manifest, "--seconds", "2", "--record", tmp_path / "rejected.eigenvox")
    assert not (tmp_path / "rejected.eigenvox").exists()


def test_report_is_self_contained_and_escapes_user_text(speaker_bundle, manifest, tmp_path):
    other, title = tmp_path / "other.eigenvox", "<script>$a_$</script> [bold]"
    Bundle.load(speaker_bundle).with_card(seen_speakers=[hash_speaker_id("new00")], trained_on="<img src=x>").save(
        other
    )
    output = run_evaluate(
        speaker_bundle, other, manifest, "--seconds", "2", "--title", title, "--report", tmp_path / "r.html"
    )
    page = ReportParser(tmp_path / "r.html")
    assert title in page.text and title in output.stdout
    assert "Held out: none" in page.text and "NOT held out: 1" in page.text
    assert page.tags.count("svg") == 4 and not {"script", "img", "link"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)


def test_language_confusion_matrix_matches_score_file(language_bundle, tmp_path):
    languages = sorted(TRAINED_LANGUAGES)[:3]
    data = write_corpus(tmp_path / "calls", speaker_count=18, utterance_count=1, languages=languages, prefix="new")
    outputs = "--scores", tmp_path, "--report", tmp_path / "r.html"
    (evaluation,) = evaluate_as_json(language_bundle, data, "--seconds", "3", *outputs)
    scores = read_scores(tmp_path, "3s")
    confusion = {actual: dict.fromkeys(languages, 0) for actual in languages}
    for index in range(18):
        predicted = max(languages, key=lambda language: scores[language, f"new{index:02}/0/call.wav"])
        confusion[languages[index % 3]][predicted] += 1
    (result,) = evaluation["results"]
    assert result["confusion"] == confusion
    correct_count = sum(confusion[language][language] for language in languages)
    assert result["figures"]["error"] == pytest.approx(100 * (1 - correct_count / 18), abs=1e-3)
    assert "Confusions" in ReportParser(tmp_path / "r.html").text


def test_invalid_arguments_are_rejected(speaker_bundle, language_bundle, manifest, tmp_path):
    with pytest.raises(BundleError, match="is a language bundle"):
        run_evaluate(speaker_bundle, language_bundle, manifest)
    with pytest.raises(DataError, match="no target trials"):
        run_evaluate(speaker_bundle, write_corpus(tmp_path / "once", speaker_count=3, utterance_count=1))
    with pytest.raises(DataError, match="does not support tlh"):
        run_evaluate(
            language_bundle, write_corpus(tmp_path / "odd", speaker_count=2, utterance_count=1, languages=("en", "tlh"))
        )
    manifest_bytes = manifest.read_bytes()
    for arguments in (["--seconds", "0"], ["--report", manifest], ["--report", tmp_path / "nowhere" / "r.html"]):
        assert run_evaluate(speaker_bundle, manifest, *arguments).exit_code == 2
    assert manifest.read_bytes() == manifest_bytes
