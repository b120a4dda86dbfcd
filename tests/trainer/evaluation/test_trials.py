from itertools import product
from pathlib import Path

import numpy as np
import pytest

from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.trial_list import read_trial_list
from eigenvox.trainer.evaluation.trials import MAX_PAIR_COUNT, generate_default_trials, get_speaker_indices


def make_recording(name, speaker="", session="", gender=""):
    return Recording(Path(name), name, speaker, session, gender)


def get_trial_tuples(trials):
    return set(zip(trials.model.tolist(), trials.test.tolist(), trials.is_target.tolist(), strict=True))


@pytest.mark.parametrize(
    ("multi_session_speaker_count", "crosses_sessions"), [(8, True), (3, True), (2, False), (0, False)]
)
def test_default_trials_follow_their_definition(multi_session_speaker_count, crosses_sessions):
    recordings = [
        make_recording(
            f"{speaker}-{utterance_index}",
            f"{speaker}",
            f"{utterance_index // 2 * (speaker < multi_session_speaker_count)}",
            "fm"[speaker % 2],
        )
        for speaker, utterance_index in product(range(8), range(3))
    ]
    expected = set()
    for (i, a), (j, b) in product(enumerate(recordings), repeat=2):
        if a.speaker != b.speaker and a.gender == b.gender:
            expected.add((i, j, False))
        elif a.speaker == b.speaker and (a.session != b.session if crosses_sessions else i != j):
            expected.add((i, j, True))
    assert get_trial_tuples(generate_default_trials(recordings)) == expected


def test_a_large_set_keeps_every_target_and_bounds_the_impostors():
    trials = generate_default_trials([make_recording(f"{row}", f"{row // 2}") for row in range(6000)])
    assert trials.is_target.sum() == 6000
    assert MAX_PAIR_COUNT / 2 < len(trials) < MAX_PAIR_COUNT * 1.01


RECORDINGS = [
    make_recording("a/1.wav", "a"),
    make_recording("a/2.wav", "a"),
    make_recording("a/3.wav", "a"),
    make_recording("b/my call.wav", "b"),
]


def parse_trials(tmp_path, text, available=RECORDINGS, enrollments=None):
    (tmp_path / "trials").write_bytes(text.encode())
    recordings, trials = read_trial_list(tmp_path / "trials", available, enrollments)
    return [
        ([recordings[row].path.stem for row in trials.enrollments[model]], recordings[test].path.stem, is_target)
        for model, test, is_target in zip(trials.model, trials.test, trials.is_target, strict=True)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a/1.wav a/2.wav target\na/1.wav\tb/my call.wav\tnontarget",
        "a/1.wav a/2.wav target N Y N N N Y Y N\na/1.wav\tb/my call.wav\tnontarget\tY\tN",
        "1 a/1.wav a/2.wav\n0\ta/1.wav\tb/my call.wav\n",
        "\ufeff1  a\\1.wav  a/2.m4a \r\n\r\n0\ta/1\tb/my call\r\n",
    ],
)
def test_kaldi_and_voxceleb_formats_are_parsed(tmp_path, text):
    assert parse_trials(tmp_path, text) == [(["1"], "2", True), (["1"], "my call", False)]


def test_a_speaker_is_enrolled_from_recordings_that_are_not_tested(tmp_path):
    assert parse_trials(tmp_path, "a a/2.wav target") == [(["1", "3"], "2", True)]
    assert parse_trials(tmp_path, "a a/2.wav target", enrollments=[make_recording("old.wav", "a")]) == [
        (["old"], "2", True)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "lists no trials"),
        ("1 a/1.wav a/2.wav\na/1.wav a/2.wav", "line 2 is neither"),
        ("1 a/1.wav a/9.wav", "names a/9.wav"),
        ("c a/1.wav target", "names c"),
        ("b\tb/my call.wav\ttarget", "leaves none to enroll"),
    ],
)
def test_invalid_trial_list_is_rejected(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        parse_trials(tmp_path, text)


def test_unlabeled_recordings_count_as_different_speakers():
    indices = get_speaker_indices(
        [make_recording("1", "x"), make_recording("2"), make_recording("3"), make_recording("4", "x")]
    )
    assert np.array_equal(indices, [0, 1, 2, 0])
