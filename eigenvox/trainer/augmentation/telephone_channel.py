"""Simulates a random telephone channel: reverberation, noise, handset response, overdrive, processing and codec."""

import io

import av
import numpy as np
import scipy.fft
import soundfile
from numpy.typing import NDArray

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE, resample
from eigenvox.engine.features.spectrum import normalize_rms
from eigenvox.trainer.augmentation.effects import (
    apply_clipping,
    apply_compressor,
    apply_spectral_subtraction,
    simulate_packet_loss,
)
from eigenvox.trainer.augmentation.recipe import ChannelSimulationRecipe, Codec

SECOND_EFFECT_PROBABILITY = 0.4


def simulate_telephone_channel(
    samples: Floats,
    babble_source: Floats,
    options: ChannelSimulationRecipe,
    rng: np.random.Generator,
    noise_rng: np.random.Generator | None = None,
) -> Floats:
    """Return `samples` after a channel drawn from `options` with `rng`.

    `babble_source` is the speech that babble noise is mixed from. All signals are at `TELEPHONE_SAMPLE_RATE`. If
    `noise_rng` is given, it generates the noise samples, so the same state of `rng` gives the same channel for any
    recording.
    """
    fft_size = scipy.fft.next_fast_len(len(samples) + TELEPHONE_SAMPLE_RATE // 2, real=True)
    frequency_hz = scipy.fft.rfftfreq(fft_size, 1 / TELEPHONE_SAMPLE_RATE).astype(np.float32)
    speech_spectrum = scipy.fft.rfft(normalize_rms(samples), fft_size)
    if rng.random() < options.reverb_probability:
        speech_spectrum *= scipy.fft.rfft(_draw_impulse_response(options, rng), fft_size)
    noise = _draw_noise_spectrum(fft_size, frequency_hz, babble_source, options, rng, noise_rng or rng)
    gain = np.linalg.norm(speech_spectrum) / np.linalg.norm(noise) * np.sqrt(fft_size / len(samples))
    noise *= gain * 10 ** (-rng.uniform(*options.snr_db) / 20)
    signal = scipy.fft.irfft((speech_spectrum + noise) * _draw_handset_response(frequency_hz, options, rng), fft_size)[
        : len(samples)
    ]
    signal /= np.abs(signal).max() or 1  # silence must not become NaN, which crashes the codecs
    # Overdrive and processing share one draw, so they are exclusive unless their probabilities sum to over 1.
    draw = rng.random()
    if draw < options.overdrive_probability:
        signal = np.tanh(signal * rng.uniform(1.5, 5))
    if 1 - draw < options.processing_probability:
        signal = _apply_processing(signal, np.random.default_rng(rng.integers(2**63)))
    weights = np.array(list(options.codecs.values()))
    codec = list(options.codecs)[rng.choice(len(weights), p=weights / weights.sum())]
    return apply_codec((signal * rng.uniform(0.2, 0.9)).astype(np.float32), codec, rng)


def apply_codec(samples: Floats, codec: Codec, rng: np.random.Generator) -> Floats:
    """Encode and decode `samples` with `codec`. `rng` selects the bit rate, if the codec has several."""
    match codec:
        case "opus":
            return _transcode_with_ffmpeg(samples, "libopus", int(rng.integers(6000, 14000)))
        case "mp3":
            return _transcode_with_ffmpeg(samples, "libmp3lame", int(rng.choice([8000, 16000, 24000, 32000])))
        case "g723":
            return _transcode_with_ffmpeg(samples, "g723_1", 6300)
        case "g726":
            return _transcode_with_ffmpeg(samples, "g726", int(rng.choice([16000, 24000, 32000])))
    wav = io.BytesIO()
    subtype = {"mulaw": "ULAW", "alaw": "ALAW", "gsm": "GSM610"}[codec]
    soundfile.write(wav, samples, TELEPHONE_SAMPLE_RATE, subtype, format="WAV")
    wav.seek(0)
    decoded: Floats = soundfile.read(wav, dtype="float32")[0]
    return decoded


def _apply_processing(signal: Floats, rng: np.random.Generator) -> Floats:
    """Apply one or two of noise suppression, gating, compression, clipping and packet loss, in that order."""
    selected = rng.choice(5, 1 + (rng.random() < SECOND_EFFECT_PROBABILITY), p=[0.3, 0.1, 0.25, 0.2, 0.15])
    if 0 in selected:
        signal = apply_spectral_subtraction(signal, rng.uniform(1, 6), 10 ** rng.uniform(-1.3, -0.4))
    if 1 in selected:
        signal = apply_compressor(signal, rng.uniform(0.01, 0.04), rng.uniform(0.15, 0.5), -rng.uniform(0.5, 2))
    if 2 in selected:
        signal = apply_compressor(signal, 10 ** rng.uniform(-2, -0.5), rng.uniform(0.05, 0.5), rng.uniform(0.4, 1))
    if 3 in selected:
        signal = apply_clipping(signal, rng.uniform(0.7, 3))
    if 4 in selected:
        signal = simulate_packet_loss(signal, 160, rng.uniform(0.02, 0.15), rng.choice([0, 0.7]), rng)[: len(signal)]
    return np.asarray(signal / (np.abs(signal).max() or 1))


def _draw_impulse_response(options: ChannelSimulationRecipe, rng: np.random.Generator) -> Floats:
    """Return a room impulse response: the direct path, then noise that decays by 60 dB over the RT60."""
    seconds = np.arange(TELEPHONE_SAMPLE_RATE // 2) / TELEPHONE_SAMPLE_RATE
    response = rng.standard_normal(len(seconds)) * 1e-3 ** (seconds / rng.uniform(*options.reverberation_seconds))
    response[: rng.integers(8, 80)] = 0
    response *= 10 ** (-rng.uniform(*options.direct_to_reverberant_db) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response.astype(np.float32)


def _draw_noise_spectrum(
    fft_size: int,
    frequency_hz: Floats,
    babble_source: Floats,
    options: ChannelSimulationRecipe,
    rng: np.random.Generator,
    noise_rng: np.random.Generator,
) -> NDArray[np.complex64]:
    """Return the spectrum of babble, resonant noise, or colored noise between white and brown."""
    spectrum: NDArray[np.complex64]
    # One draw selects the noise type. Babble takes precedence if the two probabilities sum to over 1.
    draw = rng.random()
    if draw < options.babble_probability and len(babble_source) > fft_size:
        starts = noise_rng.integers(len(babble_source) - fft_size, size=rng.integers(3, 8))
        babble = sum(babble_source[start : start + fft_size] for start in starts)
        spectrum = scipy.fft.rfft(babble + np.float32(1e-4) * noise_rng.standard_normal(fft_size, np.float32))
    else:
        white = noise_rng.standard_normal(2 * len(frequency_hz), np.float32).view(np.complex64)
        slope = np.maximum(frequency_hz, 100) ** np.float32(-rng.uniform(0, 1))
        spectrum = np.multiply(
            white, _draw_resonances(frequency_hz, rng) if 1 - draw < options.resonant_noise_probability else slope
        )
    return spectrum


def _draw_resonances(frequency_hz: Floats, rng: np.random.Generator) -> Floats:
    """Return a magnitude response with four peaks of random frequency and width."""
    centers, widths = rng.uniform(100, 3500, (4, 1)), 10 ** rng.uniform(1.3, 2.8, (4, 1))
    peaks = 1 / np.sqrt(widths) / (1 + ((frequency_hz - centers) / widths) ** 2)
    return np.asarray(rng.random(4) @ peaks, np.float32)


def _draw_handset_response(frequency_hz: Floats, options: ChannelSimulationRecipe, rng: np.random.Generator) -> Floats:
    """Return a band-pass magnitude response with a spectral tilt and three resonances."""
    grid = np.linspace(1, TELEPHONE_SAMPLE_RATE / 2, 256)
    octaves = np.log2(np.maximum(grid, 100) / 1000)
    gain_db = octaves * rng.uniform(-0.3, 0.3) * options.ripple_db
    for _ in range(3):
        center, width = rng.uniform(-1.7, 1.7), rng.uniform(0.15, 0.7)
        gain_db += rng.uniform(-1, 1) * options.ripple_db * np.exp(-0.5 * ((octaves - center) / width) ** 2)
    gain_db -= 10 * np.log10(1 + (rng.uniform(*options.low_edge_hz) / grid) ** (2 * rng.integers(2, 6)))
    gain_db -= 10 * np.log10(1 + (grid / rng.uniform(*options.high_edge_hz)) ** (2 * rng.integers(6, 24)))
    return np.interp(frequency_hz, grid, 10 ** (gain_db / 20)).astype(np.float32)


def _transcode_with_ffmpeg(samples: Floats, codec: str, bit_rate: int) -> Floats:
    file = io.BytesIO()
    with av.open(file, "w", "ogg" if codec == "libopus" else "wav") as container:
        fast_options = {"compression_level": "0", "frame_duration": "60"} if codec == "libopus" else {}
        stream = container.add_stream(codec, TELEPHONE_SAMPLE_RATE, fast_options, layout="mono", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
        frame.sample_rate = TELEPHONE_SAMPLE_RATE
        container.mux(stream.encode(frame) + stream.encode(None))
    file.seek(0)
    with av.open(file, "r") as container:
        frames = list(container.decode(audio=0))
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    decoded = decoded / np.float32(32768) if decoded.dtype == np.int16 else decoded
    return resample(decoded, frames[0].sample_rate, TELEPHONE_SAMPLE_RATE)
