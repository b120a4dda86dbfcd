"""Random synthetic signals at `TELEPHONE_SAMPLE_RATE`, for kinds of audio that the recordings lack.

Formant-synthesized speech is labeled as speech. Text-to-speech prompts, the bundles' self-test signal and the test
suite's voices therefore pass the classifier without an exemption.
"""

import numpy as np
import scipy.fft

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.trainer.augmentation.effects import apply_in_stft_domain

WAVETABLE_SIZE = 1024


def synthesize_speech(length: int, rng: np.random.Generator) -> Floats:
    """Return `length` samples of syllables: a gliding pulse train, or noise, through formant filters."""
    pitch_hz, syllable_seconds = 85 * 2 ** rng.uniform(0, 1.5), rng.uniform(0.12, 0.28)
    fricative_probability, width_hz = rng.uniform(0, 0.45), rng.uniform(70, 170)
    formant_glide, response_floor = rng.choice([0, 0.3]), 10 ** rng.uniform(-2.5, -1)
    samples, start = np.zeros(length + TELEPHONE_SAMPLE_RATE, np.float32), 0
    while start < length:
        size = round(syllable_seconds * rng.uniform(0.7, 1.3) * TELEPHONE_SAMPLE_RATE)
        source = rng.uniform(0, 0.03) * rng.standard_normal(size) + 1e-9
        if rng.random() < fricative_probability:
            formants_hz, widths_hz, level = rng.uniform(1600, 3600, 1), 500.0, rng.uniform(0.2, 0.5)
        else:
            formants_hz, widths_hz, level = rng.uniform([270, 900, 2100], [900, 2300, 3300]), width_hz, 1
            glide = np.geomspace(1, np.exp(rng.choice([-1, 1]) * rng.uniform(0.08, 0.35)), size)
            cycles = np.cumsum(pitch_hz * rng.normal(1, 0.08) * glide / TELEPHONE_SAMPLE_RATE)
            source += np.diff(cycles // 1, prepend=0)
        end_hz = formants_hz * (1 + formant_glide * rng.uniform(-1, 1, len(formants_hz)))
        syllable = _apply_formants(source, formants_hz, end_hz, widths_hz, response_floor)
        envelope = np.sin(np.linspace(0, np.pi, size)) * level * rng.uniform(0.6, 1.2)
        samples[start : start + size] = syllable / syllable.std() * envelope
        start += size + round(rng.uniform(0.02, 0.11) * TELEPHONE_SAMPLE_RATE)
    return samples[:length]


def synthesize_music(length: int, rng: np.random.Generator) -> Floats:
    """Return `length` samples of up to three synthesizer parts and two drums, on one beat."""
    beat = round(rng.uniform(0.1, 0.35) * TELEPHONE_SAMPLE_RATE)
    parts = [_synthesize_notes(length, beat, rng) for _ in range(rng.integers(1, 4))]
    parts += [_synthesize_drum(length, beat, rng) for _ in range(rng.integers(3))]
    return np.sum([part * 10 ** rng.uniform(-1, 0) / (part.std() + 1e-9) for part in parts], axis=0, dtype=np.float32)


def synthesize_noise_bursts(length: int, rng: np.random.Generator) -> Floats:
    """Return `length` samples of colored noise, switched or modulated at a regular or an irregular rate."""
    on_seconds, off_seconds = 10 ** rng.uniform(-1.2, 0.1, 2)
    jitter, exponent = rng.choice([0, 0.5]), rng.choice([0, 0, 0.5, 1, 2])
    envelope, start = np.zeros(length + 2 * TELEPHONE_SAMPLE_RATE, np.float32), 0
    while start < length:
        on_factor, off_factor, level = 1 + jitter * rng.uniform(-1, 1, 3)
        size = round(on_seconds * on_factor * TELEPHONE_SAMPLE_RATE)
        envelope[start : start + size] = level * np.abs(np.sin(np.linspace(0, np.pi, size))) ** exponent
        start += size + round(off_seconds * off_factor * TELEPHONE_SAMPLE_RATE)
    return _draw_colored_noise(length, rng) * envelope[:length]


def _apply_formants(source: Floats, start_hz: Floats, end_hz: Floats, width_hz: float, floor: float) -> Floats:
    """Filter `source` by resonances that move from `start_hz` to `end_hz`, over a flat response of `floor`."""

    def apply_response(spectra: np.ndarray) -> np.ndarray:
        frequency_hz = np.linspace(0, TELEPHONE_SAMPLE_RATE / 2, spectra.shape[1])
        offsets_hz = frequency_hz - np.linspace(start_hz, end_hz, len(spectra))[..., None]
        return np.asarray(spectra * ((1 / (1 + (offsets_hz / width_hz) ** 2)).sum(axis=1) + floor))

    return apply_in_stft_domain(source, apply_response)


def _synthesize_notes(length: int, beat: int, rng: np.random.Generator) -> Floats:
    """Return one wavetable instrument's notes, each a multiple of `beat` samples long, with a moving resonance."""
    root_hz, beats_per_note = 50 * 2 ** rng.uniform(0, 4.2), rng.choice([1, 1, 2, 4])
    harmonics = np.arange(1, max(2, min(60, int(2500 / root_hz))))
    amplitudes = harmonics ** -rng.uniform(0.3, 2.5) * rng.uniform(0.1, 1, len(harmonics))
    wavetable = scipy.fft.irfft(np.r_[0, amplitudes], WAVETABLE_SIZE).astype(np.float32)
    decay_seconds, attack_seconds = 10 ** rng.uniform(-1.2, 0.4), 10 ** rng.uniform(-2.7, -1)
    duty_cycle, vibrato_depth = min(1, rng.uniform(0.4, 1.4)), rng.choice([0, 0, rng.uniform(0, 0.02)])
    rest_probability, vibrato_hz = rng.uniform(0, 0.4), rng.uniform(4, 7)
    samples, start = np.zeros(length + 12 * beat, np.float32), 0
    while start < length:
        size = int(beat * beats_per_note * rng.choice([1, 1, 1, 2, 3]))
        seconds = np.arange(round(size * duty_cycle), dtype=np.float32) / TELEPHONE_SAMPLE_RATE
        pitch_hz = root_hz * 2 ** (rng.integers(-6, 7) / 12)
        cycles = pitch_hz * (seconds + vibrato_depth * np.sin(2 * np.pi * vibrato_hz * seconds) / (6 * vibrato_hz))
        envelope = np.minimum(np.minimum(seconds, seconds[::-1]) / attack_seconds, 1) * np.exp(-seconds / decay_seconds)
        if not start or rng.random() > rest_probability:
            note = wavetable[(cycles * WAVETABLE_SIZE).astype(int) % WAVETABLE_SIZE] * envelope
            samples[start : start + len(note)] = note
        start += size
    if rng.random() < 0.6:
        return samples[:length]
    sweep_hz, center_hz = TELEPHONE_SAMPLE_RATE / (beat * rng.choice([1, 2, 4, 16])), rng.uniform(400, 1600)

    def apply_sweep(spectra: np.ndarray) -> np.ndarray:
        cycles = np.linspace(0, sweep_hz * length / TELEPHONE_SAMPLE_RATE, len(spectra), dtype=np.float32)[:, None]
        frequency_hz = np.linspace(0, TELEPHONE_SAMPLE_RATE / 2, spectra.shape[1], dtype=np.float32)
        return np.asarray(spectra / (1 + ((frequency_hz - center_hz * 2 ** np.cos(2 * np.pi * cycles)) / 250) ** 2))

    return apply_in_stft_domain(samples[:length], apply_sweep)


def _synthesize_drum(length: int, beat: int, rng: np.random.Generator) -> Floats:
    """Return a decaying noise or falling sine, repeated on a random pattern of beats of `beat` samples."""
    seconds = np.arange(beat) / TELEPHONE_SAMPLE_RATE
    falling_sine = np.sin(
        2 * np.pi * np.cumsum(60 + rng.uniform(50, 700) * np.exp(-seconds / 0.03)) / TELEPHONE_SAMPLE_RATE
    )
    hit = _draw_colored_noise(beat, rng) if rng.random() < 0.7 else falling_sine
    pattern = np.r_[1, rng.random(7) < rng.uniform(0.2, 1)]
    return np.resize(np.outer(pattern, hit * np.exp(-seconds / 10 ** rng.uniform(-1.8, -0.8))), length)


def _draw_colored_noise(length: int, rng: np.random.Generator) -> Floats:
    """Return `length` samples of Gaussian noise with a random smooth spectrum."""
    fft_size = scipy.fft.next_fast_len(length, real=True)
    gains = 10 ** (rng.uniform(0, 0.6) * rng.standard_normal(rng.integers(2, 10)))
    response = np.interp(np.linspace(0, len(gains) - 1, fft_size // 2 + 1), np.arange(len(gains)), gains)
    white = rng.standard_normal(2 * len(response), np.float32).view(np.complex64)
    return np.asarray(scipy.fft.irfft(white * response.astype(np.float32), fft_size)[:length])
