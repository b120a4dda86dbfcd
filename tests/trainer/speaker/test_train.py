"""`eigenvox train` for speakers: its validation, its cache, and its reproducibility on any set of workers."""

import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from distributed import Client
from typer.testing import CliRunner

from eigenvox.cli import app
from eigenvox.engine.errors import DataError, RecipeError
from eigenvox.engine.speaker.registry import SCORER_TYPES
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.augmentation.recipe import ChannelSimulationRecipe, Codec
from eigenvox.trainer.augmentation.telephone_channel import simulate_telephone_channel
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.shards import list_recordings
from eigenvox.trainer.gmm import em
from eigenvox.trainer.speaker.examples import extract_examples
from eigenvox.trainer.speaker.recipe import ScorerRecipe
from eigenvox.trainer.speaker.registry import SCORER_KINDS
from eigenvox.trainer.speaker.split import select_held_out_speakers
from eigenvox.trainer.speaker.train import prepare_data
from eigenvox.trainer.train import read_recipe, train
from eigenvox.trainer.workspace import open_workspace
from tests.support.voices import encode_wav, synthesize_speech, write_corpus

RECIPE = """
task = "speaker"
extractor.gmm = { gaussians = 8, iterations = 2 }
augmentation = { lines = 1, speeds = [1.1], lines_per_speed = 1 }

[[scorers]]
kind = "supervector"
eigenchannels = { rank = 3, iterations = 2 }

[[scorers]]
kind = "vector"
total_variability = { rank = 10, iterations = 3 }
lda = 6
"""


def write_recipe(directory, text=RECIPE):
    (directory / "tiny.toml").write_text(text)
    return read_recipe(directory / "tiny.toml")


def train_bundle(recordings, directory, text=RECIPE, workers=1, scheduler=None, calibration=None):
    with open_workspace(directory / "cache", workers, scheduler) as workspace:
        return train(write_recipe(directory, text), recordings, calibration, workspace)


def score_unseen_speakers(bundle):
    system = SpeakerSystem.load(bundle)
    voiceprints = [
        [system.extractor.extract([synthesize_speech(name, utterance_index=index)], 8000) for name in "abcdef"]
        for index in (0, 1)
    ]
    return system.compute_llr(system.enroll([[item] for item in voiceprints[0]]), system.prepare_tests(voiceprints[1]))


def list_cached_steps(directory):
    return {(path.parent.name, path.name) for path in (directory / "cache").glob("*/*")}


@pytest.fixture(scope="module", autouse=True)
def small_shards():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("eigenvox.trainer.data.shards.SHARD_SECONDS", 19)
        yield


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return read_manifest(write_corpus(tmp_path_factory.mktemp("corpus"), speaker_count=24, seconds=3), "speaker")


@pytest.fixture(scope="module")
def baseline(recordings, tmp_path_factory):
    directory = tmp_path_factory.mktemp("local")
    return directory, train_bundle(recordings, directory)


def test_bundle_separates_unseen_speakers(baseline):
    llrs = score_unseen_speakers(baseline[1])
    assert np.diag(llrs).mean() > llrs[~np.eye(6, dtype=bool)].mean() + 0.5


def test_output_never_overwrites_the_manifest(tmp_path):
    manifest = str(write_corpus(tmp_path, speaker_count=1, utterance_count=1, seconds=1))
    result = CliRunner().invoke(app, ["train", manifest, "--recipe", "speaker-fast", "--out", manifest])
    assert "overwrite" in result.output


def test_worker_processes_give_the_same_bundle(recordings, baseline, tmp_path):
    np.testing.assert_allclose(
        score_unseen_speakers(train_bundle(recordings, tmp_path, workers=2)),
        score_unseen_speakers(baseline[1]),
        atol=0.1,
    )


def test_an_interrupted_run_resumes_at_its_last_iteration(recordings, baseline, tmp_path, monkeypatch):
    steps, m_step = [], em.subspace_m_step

    def interrupt_once(sums):
        steps.append(len(sums.cross_moments))
        if steps == [3, 3, 10, 10]:
            raise KeyboardInterrupt
        return m_step(sums)

    monkeypatch.setattr(em, "subspace_m_step", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train_bundle(recordings, tmp_path)
    assert train_bundle(recordings, tmp_path).header.fingerprint == baseline[1].header.fingerprint
    assert steps == [3, 3, 10, 10, 10, 10]


def test_a_changed_recipe_recomputes_only_what_depends_on_the_change(recordings, baseline, tmp_path):
    shutil.copytree(baseline[0] / "cache", tmp_path / "cache")
    before = list_cached_steps(tmp_path)
    bundle = train_bundle(recordings, tmp_path, RECIPE.replace("rank = 3", "rank = 2"))
    assert {step for step, _ in list_cached_steps(tmp_path) - before} == {"subspace"}
    assert bundle.header.extractor_fingerprint == baseline[1].header.extractor_fingerprint
    assert bundle.header.fingerprint != baseline[1].header.fingerprint


def test_bad_files_are_skipped_and_listed(recordings, tmp_path, capsys):
    (tmp_path / "page.wav").write_text("<html>Not found</html>")
    (tmp_path / "quiet.wav").write_bytes(encode_wav(np.zeros(16000)))
    bad = [replace(recordings[0], path=tmp_path / name, name=name) for name in ("page.wav", "quiet.wav", "gone.wav")]
    train_bundle(recordings[:45] + bad, tmp_path)
    stderr = capsys.readouterr().err
    assert all(f"Skipped {recording.name}: " in stderr for recording in bad)


@pytest.mark.parametrize("codec", get_args(Codec.__value__))
def test_silence_stays_silent_through_a_simulated_channel(codec):
    silence, options = np.zeros(8000, np.float32), ChannelSimulationRecipe(codecs={codec: 1})
    assert np.abs(simulate_telephone_channel(silence, silence, options, np.random.default_rng(0))[:8000]).max() < 0.01


def test_duplicate_recordings_count_once(recordings, tmp_path, capsys):
    copies = [replace(item, name=f"{item.name}.{copy}") for item in recordings[:36:3] for copy in (1, 2)]
    with pytest.raises(DataError, match="No speaker has two recordings"):
        train_bundle(copies, tmp_path)
    assert f"Skipped {copies[1].name}: it is a copy of {copies[0].name}." in capsys.readouterr().err


def test_insufficient_data_is_reported_before_training(recordings, tmp_path):
    with pytest.raises(DataError, match="No speaker has two recordings"):
        train_bundle(recordings[::3], tmp_path)
    with pytest.raises(DataError, match="LDA to 6 dimensions needs more than 6 speakers"):
        train_bundle(recordings[:27], tmp_path)
    with pytest.raises(DataError, match="such as s00, are in both"):
        train_bundle(recordings, tmp_path, calibration=recordings[:15])
    assert not list_cached_steps(tmp_path)


def test_min_seconds_is_lowered_when_all_recordings_are_shorter(recordings, baseline, tmp_path):
    shutil.copytree(baseline[0] / "cache", tmp_path / "cache")
    llrs = score_unseen_speakers(train_bundle(recordings, tmp_path, RECIPE + "shortest_seconds = 9"))
    assert np.diag(llrs).mean() > llrs[~np.eye(6, dtype=bool)].mean() + 0.5


def test_cohort_has_each_unperturbed_speaker_once(baseline):
    # 24 speakers, less the 5 held out, and none of their copies at another speed
    assert [len(normalized_scorer.cohort.codes) for normalized_scorer in SpeakerSystem.load(baseline[1]).scorers] == [
        19,
        19,
    ]


def test_speakers_with_one_recording_calibrate_as_a_pool_of_impostors(recordings, tmp_path):
    calibration = read_manifest(
        write_corpus(tmp_path / "given", speaker_count=26, utterance_count=2, seconds=3, prefix="c"), "speaker"
    )
    calibration = calibration[:12] + calibration[12::2]
    with open_workspace(tmp_path / "cache", 1, quiet=True) as workspace:
        _, pools = prepare_data(write_recipe(tmp_path), recordings, calibration, workspace)
    assert [len({item.speaker for item in list_recordings(pool.shards)}) for pool in pools] == [6, 20]
    llrs = score_unseen_speakers(train_bundle(recordings, tmp_path, calibration=calibration))
    assert np.diag(llrs).mean() > llrs[~np.eye(6, dtype=bool)].mean() + 0.5


def test_both_registries_have_every_scorer_kind():
    kinds = {get_args(options.model_fields["kind"].annotation)[0] for options in get_args(ScorerRecipe.__value__)}
    assert kinds == SCORER_TYPES.keys() == SCORER_KINDS.keys()


def test_a_small_language_is_held_out_whole(recordings, tmp_path):
    mixed = [replace(item, language="cy" if item.speaker in ("s03", "s07") else "en") for item in recordings]
    held_out = select_held_out_speakers(write_recipe(tmp_path), mixed, None)
    assert {"s03", "s07"} < held_out
    assert len(held_out) == 5


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (("gaussians", "gausians"), "gausians"),
        (("lda = 6", "lda = 60"), "lda"),
        (("task = ", "task "), "line 2"),
        (("lines = 1,", "line.snr_db = [30, 10],"), "snr_db.*lowest, highest"),
        (("lines = 1,", "line.codecs = { gsm = 0 },"), "codecs.*above 0"),
        (("augmentation =", "extractor.listening.window_seconds = 0.01\naugmentation ="), "window_seconds"),
        (("augmentation =", "examples.crop_seconds = [8, 2]\naugmentation ="), "crop_seconds"),
        (("lda = 6", 'lda = 6\n[[scorers]]\nkind = "same_line"'), 'Delete the scorer of kind "same_line"'),
        (("augmentation =", "extractor.classifier = {}\naugmentation ="), r"Delete extractor\.classifier"),
        (("augmentation =", "extractor.neural.keep_mean = true\naugmentation ="), "Delete extractor.neural.keep_mean"),
        (("augmentation =", "calibration.shared_lines = 2\naugmentation ="), "Delete calibration.shared_lines"),
    ],
)
def test_invalid_recipe_error_names_the_setting(tmp_path, replacement, message):
    with pytest.raises(RecipeError, match=message):
        write_recipe(tmp_path, RECIPE.replace(*replacement))


@pytest.mark.external
def test_a_dask_cluster_that_loses_a_worker_gives_the_local_bundle(recordings, baseline, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    dask = [sys.executable, "-m", "dask"]
    loopback = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host"]
    commands = [["scheduler", *loopback, address]]
    commands += 2 * [["worker", address, "--nthreads", "1", "--no-nanny", *loopback, "127.0.0.1"]]
    processes = [subprocess.Popen(dask + command, cwd=tmp_path, stderr=subprocess.DEVNULL) for command in commands]
    try:
        with Client(address, timeout=120) as client, ThreadPoolExecutor(1) as thread:
            client.wait_for_workers(2, timeout=120)
            training = thread.submit(train_bundle, recordings, tmp_path, scheduler=address)
            while not (training.done() or (tmp_path / "cache" / extract_examples.__name__).exists()):
                time.sleep(0.005)
            processes[1].kill()
            assert not training.done()
            bundle = training.result(timeout=300)
    finally:
        for process in reversed(processes):
            process.kill()
            process.wait()
    np.testing.assert_allclose(score_unseen_speakers(bundle), score_unseen_speakers(baseline[1]), atol=0.1)
    np.testing.assert_allclose(*(item.arrays["extractor.ubm.means"] for item in (bundle, baseline[1])), atol=1e-3)
