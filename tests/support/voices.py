"""Synthetic speech: syllables of a pulse train or noise, passed through formant filters.

The speaker determines the pitch, vocal tract length and timbre. The language determines the vowels, syllable rate and
proportion of fricatives. The utterance index selects the syllables and a slight channel response.
"""

import csv
import io
import zlib
from pathlib import Path

import numpy as np
import scipy.fft
import soundfile

SAMPLE_RATE = 8000
NOISE_LEVEL = 3e-4


def synthesize_speech(speaker="ann", seconds=6.0, utterance_index=0, language="en", sample_rate=SAMPLE_RATE):
    """Return deterministic mono float32 samples, nearly all of which the VAD classifies as speech."""
    speaker_rng, language_rng = _create_rng("speaker", speaker), _create_rng("language", language)
    rng = _create_rng(speaker, utterance_index, language)
    pitch, formant_scale = 90 * 2 ** speaker_rng.uniform(0, 1.2), speaker_rng.uniform(0.86, 1.16)
    vowels = language_rng.uniform([300, 1000, 2300], [800, 2100, 3000], (5, 3)) * speaker_rng.normal(1, 0.03, (5, 3))
    syllable_seconds = language_rng.uniform(0.13, 0.22)
    fricative_probability = language_rng.uniform(0.1, 0.4)
    fricative_hz = language_rng.uniform(1800, 3400)

    fft_size = sample_rate * 32 // 100
    frequency_hz = scipy.fft.rfftfreq(fft_size, 1 / sample_rate)
    coloration = _draw_frequency_response(frequency_hz, speaker_rng, 3.5)
    coloration *= _draw_frequency_response(frequency_hz, rng, 0.7)
    coloration *= frequency_hz**2 / (frequency_hz**2 + 200**2) / (1 + (frequency_hz / 4000) ** 2)

    samples = np.zeros(round(seconds * sample_rate) + fft_size, np.float32)
    start = sample_rate // 10
    while start < len(samples) - fft_size:
        length = round(syllable_seconds * rng.uniform(0.7, 1.3) * sample_rate)
        source = 0.02 * rng.standard_normal(length)
        if rng.random() < fricative_probability:
            formants, width, level = np.array([fricative_hz]), 500, 0.4
        else:
            formants, width, level = rng.choice(vowels) * rng.normal(1, 0.04, 3), 110, 1
            glide = np.linspace(1, 1 + rng.choice([-1, 1]) * rng.uniform(0.1, 0.25), length)
            source += np.diff(np.cumsum(pitch * rng.normal(1, 0.06) * glide / sample_rate) // 1, prepend=0)
        response = (1 / (1 + ((frequency_hz[:, None] - formant_scale * formants) / width) ** 2)).sum(axis=1) + 0.05
        syllable = scipy.fft.irfft(scipy.fft.rfft(source, fft_size) * response * coloration, fft_size)[:length]
        envelope = np.sin(np.linspace(0, np.pi, length))
        samples[start : start + length] = 0.07 * level * rng.uniform(0.6, 1.2) * syllable / syllable.std() * envelope
        start += length + round(rng.uniform(0.02, 0.07) * sample_rate)
    samples += NOISE_LEVEL * rng.standard_normal(len(samples), np.float32)
    return samples[:-fft_size]


def encode_wav(samples, sample_rate=SAMPLE_RATE):
    file = io.BytesIO()
    soundfile.write(file, samples, sample_rate, format="WAV", subtype="PCM_16")
    return file.getvalue()


def synthesize_wav(speaker="ann", seconds=6.0, utterance_index=0, language="en", sample_rate=SAMPLE_RATE):
    return encode_wav(synthesize_speech(speaker, seconds, utterance_index, language, sample_rate), sample_rate)


def write_corpus(
    directory, speaker_count=12, utterance_count=3, seconds=4.0, languages=("en",), prefix="s", sample_rate=SAMPLE_RATE
):
    """Write `speaker/session/file` and a manifest under `directory`, and return the manifest's path.

    Speakers are named s00, s01 and so on, and cycle through `languages`. Another `prefix` gives other speakers.
    """
    directory = Path(directory)
    rows = [("path", "speaker", "session", "gender", "language", "corpus")]
    for speaker_index in range(speaker_count):
        speaker, language = f"{prefix}{speaker_index:02}", languages[speaker_index % len(languages)]
        gender = "f" if _create_rng("speaker", speaker).random() > 0.5 else "m"  # the same draw as the pitch
        for utterance_index in range(utterance_count):
            name = f"{speaker}/{utterance_index}/call.wav"
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(synthesize_wav(speaker, seconds, utterance_index, language, sample_rate))
            rows.append((name, speaker, f"{speaker}/{utterance_index}", gender, language, "synthetic"))
    manifest = directory / f"{prefix}.csv"
    with manifest.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return manifest


def _create_rng(*names):
    return np.random.default_rng([zlib.crc32(str(name).encode()) for name in names])


def _draw_frequency_response(frequency_hz, rng, ripple_db):
    """Return a smooth random magnitude response at `frequency_hz`."""
    waves = np.cos(np.pi * frequency_hz[:, None] / 4000 * np.arange(1, 9))
    return 10 ** (waves @ rng.normal(0, ripple_db / 2, 8) / 20)
