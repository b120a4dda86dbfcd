"""The acoustic fingerprint, and the search for copies."""

from functools import cache

import numpy as np
import pytest
import scipy.signal
import soxr

from eigenvox.engine.replay import fingerprint
from eigenvox.engine.replay.fingerprint import AcousticFingerprint
from eigenvox.engine.replay.matching import is_copy
from eigenvox.engine.vad.detector import VadOptions
from eigenvox.engine.vad.streaming import StreamingVad
from eigenvox.trainer.augmentation.recipe import ChannelSimulationRecipe
from eigenvox.trainer.augmentation.telephone_channel import apply_codec, simulate_telephone_channel
from tests.support.voices import SAMPLE_RATE, synthesize_speech

ENROLLMENT = synthesize_speech("ann", 10)
NEW_CALL = synthesize_speech("ann", 10, 1)
REPLAYS = {
    "gain": lambda rng: -0.01 * ENROLLMENT,
    "GSM": lambda rng: apply_codec(ENROLLMENT[137:], "gsm", rng),
    "Opus": lambda rng: apply_codec(ENROLLMENT[80:], "opus", rng),
    "noise": lambda rng: ENROLLMENT + 0.3 * ENROLLMENT.std() * rng.standard_normal(len(ENROLLMENT)),
    "line": lambda rng: simulate_telephone_channel(ENROLLMENT[160:], NEW_CALL, ChannelSimulationRecipe(), rng),
    "embedded": lambda rng: np.r_[NEW_CALL[:24_011], ENROLLMENT[30_000:60_000], NEW_CALL[60_000:]],
    "spliced": lambda rng: rng.permutation(ENROLLMENT[:77_770].reshape(10, -1)).ravel(),
}


def compute_fingerprint(samples, sample_rate=SAMPLE_RATE):
    vad = StreamingVad(sample_rate, VadOptions())
    chunks = [*vad.accept_waveform(samples.astype(np.float32)), vad.get_pending_speech()]
    return AcousticFingerprint.merge(
        [AcousticFingerprint.from_speech(chunk.samples, chunk.frame_indices, sample_rate) for chunk in chunks]
    )


@cache
def get_references():
    return [compute_fingerprint(samples) for samples in (synthesize_speech("ann", 6, 2), ENROLLMENT)]


@pytest.mark.parametrize("form", REPLAYS)
def test_altered_copy_is_found(form):
    replay = compute_fingerprint(REPLAYS[form](np.random.default_rng(0)))
    assert is_copy(replay, get_references())
    assert not is_copy(replay, get_references()[:1])


def test_copy_at_another_sample_rate_is_found():
    assert is_copy(compute_fingerprint(soxr.resample(ENROLLMENT, SAMPLE_RATE, 16000), 16000), get_references())


def test_one_second_is_found_at_any_offset_and_only_in_its_own_recording():
    for start in np.random.default_rng(0).integers(9 * SAMPLE_RATE, size=20):
        for samples, expected in ((ENROLLMENT, True), (NEW_CALL, False)):
            excerpt = AcousticFingerprint.from_speech(samples[start:][:SAMPLE_RATE], np.arange(50), SAMPLE_RATE)
            assert is_copy(excerpt, get_references()) is expected


def test_same_words_at_another_pitch_are_no_copy():
    repeated = soxr.resample(ENROLLMENT, SAMPLE_RATE, 1.03 * SAMPLE_RATE)
    assert not is_copy(compute_fingerprint(repeated), get_references())


def test_short_shared_greeting_is_no_copy():
    assert not is_copy(compute_fingerprint(np.r_[ENROLLMENT[:12_000], NEW_CALL]), get_references())


def test_excerpt_is_found_among_many_references():
    rng = np.random.default_rng(0)
    frame_indices = np.arange(0, 3000, 2, dtype=np.int32)
    others = [AcousticFingerprint(frame_indices, rng.integers(2**64, size=1500, dtype=np.uint64)) for _ in range(99)]
    excerpt = compute_fingerprint(ENROLLMENT[20_000:32_000])
    assert is_copy(excerpt, [*others, *get_references(), *others])
    assert not is_copy(excerpt, others)


def test_empty_fingerprint_matches_nothing():
    empty = compute_fingerprint(np.zeros(SAMPLE_RATE))
    assert not is_copy(empty, get_references())
    assert not is_copy(get_references()[0], [empty])


def test_codes_hold_nothing_above_the_band():
    high_band = scipy.signal.sosfilt(scipy.signal.ellip(12, 1, 90, 1700, "high", output="sos", fs=8000), NEW_CALL)
    first, second = (
        AcousticFingerprint.from_speech(samples.astype(np.float32), np.arange(500), SAMPLE_RATE).codes
        for samples in (ENROLLMENT, ENROLLMENT + high_band)
    )
    assert np.bitwise_count(first ^ second).mean() < 0.5


def test_selection_keeps_only_the_intervals_up_to_the_limit(monkeypatch):
    whole = AcousticFingerprint(np.arange(0, 200, 2, dtype=np.int32), np.arange(100, dtype=np.uint64))
    intervals = [(0.04, 0.12), (0.12, 0.16), (3.9, 9)]
    assert whole.select_intervals(intervals).codes.tolist() == [1, 2, 3, 98, 99]
    monkeypatch.setattr(fingerprint, "MAX_CODES", 4)
    assert whole.select_intervals(intervals).frame_indices.tolist() == [2, 4, 6, 196]


def test_codes_are_those_that_stores_hold():
    """A change to the codes would silently disable the check for every stored enrollment."""
    stored = np.array([0x9DD2F0C8933037AE, 0x0B0F830B587A7649, 0x182655C0020AA587, 0x968BE0F0A6D43412], np.uint64)
    codes = AcousticFingerprint.from_speech(ENROLLMENT[:8000], np.arange(50), SAMPLE_RATE).codes[4:20:4]
    assert np.bitwise_count(codes ^ stored).sum() <= 4  # rounding can flip a bit
