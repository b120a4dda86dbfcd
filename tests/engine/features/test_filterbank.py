import kaldi_native_fbank
import numpy as np
import pytest

from eigenvox.engine.features.filterbank import FilterbankOptions, compute_filterbank
from tests.support.voices import synthesize_speech


def compute_kaldi_filterbank(samples, rate, options):
    settings = kaldi_native_fbank.FbankOptions()
    frame, mel = settings.frame_opts, settings.mel_opts
    frame.samp_freq, frame.dither, frame.snip_edges = rate, 0, options.snip_edges
    frame.frame_length_ms, frame.frame_shift_ms = options.frame_ms, options.hop_ms
    frame.window_type, frame.preemph_coeff = options.window, options.preemphasis
    mel.num_bins, mel.low_freq, mel.high_freq = options.bins, options.low_hz, options.high_hz
    kaldi = kaldi_native_fbank.OnlineFbank(settings)
    kaldi.accept_waveform(rate, samples.tolist())
    kaldi.input_finished()
    return np.array([kaldi.get_frame(index) for index in range(kaldi.num_frames_ready)]).reshape(-1, options.bins)


@pytest.mark.parametrize("length", [100, 400, 15_999])
@pytest.mark.parametrize(
    ("rate", "options"),
    [
        (16000, FilterbankOptions(window="hamming")),
        (16000, FilterbankOptions(snip_edges=False, high_hz=-400)),
        (8000, FilterbankOptions(bins=23, window="hanning", frame_ms=20, low_hz=100, high_hz=3700)),
        (22050, FilterbankOptions(bins=40, window="rectangular", preemphasis=0, hop_ms=12.5)),
    ],
)
def test_energies_match_kaldi(rate, options, length):
    samples = 32768 * synthesize_speech(seconds=2, sample_rate=rate)[:length] + 50
    np.testing.assert_allclose(
        compute_filterbank(samples, rate, options), compute_kaldi_filterbank(samples, rate, options), atol=5e-3
    )


def test_energy_floor_and_mean_subtraction_match_kaldi():
    samples = np.r_[np.zeros(2000, np.float32), 32768 * synthesize_speech(seconds=1, sample_rate=16000)]
    expected = compute_kaldi_filterbank(samples, 16000, FilterbankOptions())
    actual = compute_filterbank(samples, 16000, FilterbankOptions(subtract_mean=True))
    np.testing.assert_allclose(actual, expected - expected.mean(axis=0), atol=5e-3)
