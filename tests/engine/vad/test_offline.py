"""The offline energy VAD, the 30 dB rule and crosstalk suppression."""

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.cluster import KMeans

from eigenvox.engine.audio.decode import DecodeOptions, decode_audio
from eigenvox.engine.extractors.online_extractor import PreprocessingOptions
from eigenvox.engine.vad.crosstalk import suppress_crosstalk, zero_crosstalk_frames
from eigenvox.engine.vad.detector import VadOptions
from eigenvox.engine.vad.energy import compute_energy_mask, compute_frame_energy_db, drop_quiet_segments
from eigenvox.engine.vad.offline import OfflineVadOptions, apply_offline_vad
from eigenvox.engine.vad.streaming import StreamingVad
from tests.support.voices import SAMPLE_RATE, encode_wav, synthesize_speech


def generate_noise_bursts(*levels_db, seed=0):
    """Return one second of noise at each level in `levels_db`."""
    gains = np.repeat(10 ** (np.float32(levels_db) / 20), SAMPLE_RATE)
    return gains * np.random.default_rng(seed).standard_normal(len(gains), np.float32)


def round_by_second(mask):
    return mask.reshape(-1, 50).mean(axis=1).round().tolist()


def test_frame_energy_ignores_dc_offset():
    np.testing.assert_allclose(
        compute_frame_energy_db(generate_noise_bursts(-20) + 0.3, SAMPLE_RATE).mean(), -20, atol=0.3
    )


@pytest.mark.parametrize("threshold_fraction", [0.15, 0.5])
def test_the_energy_threshold_lies_between_the_two_means(threshold_fraction):
    rng = np.random.default_rng(0)
    levels = np.sort(np.concatenate([rng.normal(-55, 4, 300), rng.normal(-25, 8, 700)]))
    quiet, loud = np.sort(KMeans(2, n_init=5, tol=0, random_state=0).fit(levels[:, None]).cluster_centers_[:, 0])
    assert compute_energy_mask(levels, threshold_fraction).sum() == pytest.approx(
        (levels > quiet + threshold_fraction * (loud - quiet)).sum(), abs=1
    )


def test_speech_must_pass_both_detectors():
    speech = np.repeat([True, True, False, False], 50)
    actual = apply_offline_vad(
        speech, generate_noise_bursts(-20, -60, -20, -60), SAMPLE_RATE, OfflineVadOptions(range_db=None)
    )
    assert round_by_second(actual) == [1, 0, 0, 0]


def test_segment_30_db_below_loudest_frame_is_dropped():
    levels = np.float32([-10, -70, -80, -39, -39, -80, -41, -41, -80, -35, -60])
    assert drop_quiet_segments(levels > -80, levels, 30).nonzero()[0].tolist() == [0, 1, 3, 4, 9, 10]


def test_30_db_rule_spans_block_boundaries():
    loud, faint = (10 ** (gain_db / 20) * synthesize_speech(seconds=10) for gain_db in (0, -35))
    seconds = []
    for options in (None, OfflineVadOptions(use_energy_vad=False)):
        vad = StreamingVad(SAMPLE_RATE, VadOptions(), options)
        blocks = [*vad.accept_waveform(np.concatenate([loud, faint])), vad.get_pending_speech()]
        seconds.append(sum(block.stats.seconds for block in blocks))
    assert seconds == pytest.approx([20, 10], abs=2)


@pytest.mark.parametrize(
    "samples", [np.zeros(0, np.float32), np.zeros(100, np.float32), np.zeros(SAMPLE_RATE, np.float32)]
)
def test_empty_and_silent_input_has_no_speech(samples):
    vad = StreamingVad(SAMPLE_RATE, VadOptions(), OfflineVadOptions())
    vad.accept_waveform(zero_crosstalk_frames(samples, samples, SAMPLE_RATE, 3))
    assert vad.get_pending_speech().stats.seconds == 0


def test_offline_vad_with_windowing_is_rejected():
    with pytest.raises(ValidationError, match="window_seconds = 0"):
        PreprocessingOptions(offline_vad=OfflineVadOptions())


def test_echo_and_overlap_are_zeroed():
    samples, opposite = (
        generate_noise_bursts(-20, -35, -20, -20, -60),
        generate_noise_bursts(-60, -20, -60, -20, -60, seed=1),
    )
    kept_fractions = (
        np.isin(samples, zero_crosstalk_frames(samples, opposite, SAMPLE_RATE, 3)).reshape(5, -1).mean(axis=1)
    )
    np.testing.assert_allclose(kept_fractions, [0.86, 0, 0.72, 0, 0.86], atol=0.03)


def test_channel_with_only_echo_is_zeroed():
    opposite = generate_noise_bursts(-20, -70, -20, -70)
    assert np.abs(zero_crosstalk_frames(opposite / 10, opposite, SAMPLE_RATE, 3)).max() < 1e-3


@pytest.mark.parametrize(
    "opposite", [synthesize_speech("ann"), -0.9 * synthesize_speech("ann"), 0 * synthesize_speech("ann")]
)
def test_copy_or_silence_on_opposite_channel_suppresses_nothing(opposite):
    audio = decode_audio(encode_wav(np.column_stack([synthesize_speech("ann"), opposite])), DecodeOptions(channel=0))
    np.testing.assert_array_equal(
        np.concatenate(list(suppress_crosstalk(audio.blocks, audio, OfflineVadOptions()))), audio.read_samples()
    )


def test_crosstalk_suppression_keeps_only_requested_party():
    ann, bob = (
        np.pad(synthesize_speech("ann", 4), (0, 4 * SAMPLE_RATE)),
        np.pad(synthesize_speech("bob", 4), (4 * SAMPLE_RATE, 0)),
    )
    audio = decode_audio(encode_wav(np.column_stack([ann + 0.3 * bob, bob + 0.3 * ann])), DecodeOptions(channel=0))
    seconds = []
    for options in (OfflineVadOptions(crosstalk_margin_db=None), OfflineVadOptions()):
        vad = StreamingVad(SAMPLE_RATE, VadOptions(), options)
        vad.accept_waveform(np.concatenate(list(suppress_crosstalk(audio.blocks, audio, options))))
        seconds.append(vad.get_pending_speech().stats.seconds)
    assert seconds == pytest.approx([3.7, 3.7], abs=0.6)  # decoding removes the leakage with or without the option
