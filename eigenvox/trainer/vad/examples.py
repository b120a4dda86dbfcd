"""Mixes labeled training examples from speech, music and other sounds, through random channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.features.spectrum import normalize_rms
from eigenvox.engine.vad.classifier_features import compute_classifier_features
from eigenvox.engine.vad.detector import FRAMES_PER_SECOND, VadOptions, apply_energy_vad, compute_vad_spectra
from eigenvox.trainer.augmentation.effects import apply_compressor, speed_perturb
from eigenvox.trainer.augmentation.recipe import ChannelSimulationRecipe
from eigenvox.trainer.augmentation.telephone_channel import simulate_telephone_channel
from eigenvox.trainer.vad.synthesis import synthesize_music, synthesize_noise_bursts, synthesize_speech

EXAMPLE_FRAMES = 200
HOP = TELEPHONE_SAMPLE_RATE // FRAMES_PER_SECOND
EXAMPLE_LENGTH = (EXAMPLE_FRAMES + 1) * HOP
CHANNEL = ChannelSimulationRecipe(
    reverb_probability=0.4,
    snr_db=(8, 50),
    babble_probability=0.1,
    resonant_noise_probability=0.2,
    processing_probability=0.35,
    codecs={"mulaw": 6, "gsm": 2.5, "opus": 1, "mp3": 0.3, "g726": 0.2},
)


@dataclass(frozen=True)
class Example:
    features: Floats  # float16 [EXAMPLE_FRAMES, FEATURE_COUNT]
    is_speech: Mask  # the label of each frame
    is_active: Mask  # the energy VAD's decision for each frame


@dataclass(frozen=True)
class ExampleMixer:
    """Draws examples from excerpts of `speech`, `music` and other `sounds`, at `TELEPHONE_SAMPLE_RATE`."""

    speech: Sequence[Floats]
    music: Sequence[Floats]
    sounds: Sequence[Floats]

    def draw_example(self, seed: int) -> Example:
        """Return the example that `seed` determines."""
        rng = np.random.default_rng(seed)
        samples, is_speech = self._draw_mixture(rng)
        if rng.random() < 0.6:
            samples = simulate_telephone_channel(samples, self._babble_source, CHANNEL, rng)
        elif rng.random() < 0.5:
            samples = samples + 10 ** rng.uniform(-3, -1.3) * rng.standard_normal(len(samples), np.float32)
        if rng.random() < 0.1:
            samples = apply_compressor(samples, rng.uniform(0.01, 0.05), rng.uniform(0.1, 0.6), -2)  # a noise gate
        return _build_example(samples, is_speech)

    def _draw_mixture(self, rng: np.random.Generator) -> tuple[Floats, Mask]:
        """Return samples, and the label of each frame. Speech with any sound behind it is speech."""
        kind = rng.choice(["speech", "non-speech", "overlap", "transition", "word"], p=[0.25, 0.45, 0.1, 0.13, 0.07])
        is_speech = np.full(EXAMPLE_FRAMES, kind != "non-speech")
        if kind == "non-speech":
            return self._draw_non_speech(rng), is_speech
        speech = self._draw_speech(rng)
        if kind == "speech":
            return speech, is_speech
        if kind == "word":
            size = round(rng.uniform(0.3, 1) * TELEPHONE_SAMPLE_RATE)
            offsets = np.arange(EXAMPLE_LENGTH) - np.abs(speech).argmax()
            return speech * np.clip((size / 2 - np.abs(offsets)) / (2 * HOP), 0, 1).astype(np.float32), is_speech
        non_speech = self._draw_non_speech(rng)
        is_near_speech = maximum_filter1d(_detect_activity(speech), 21)
        if kind == "overlap":
            return speech + 10 ** (-rng.uniform(3, 22) / 20) * non_speech, is_near_speech
        boundary, is_speech_first = rng.integers(30, EXAMPLE_FRAMES - 30), rng.random() < 0.5
        is_speech = (np.arange(EXAMPLE_FRAMES + 1) < boundary) == is_speech_first
        samples = np.where(np.repeat(is_speech, HOP), speech, 10 ** rng.uniform(-0.7, 0.3) * non_speech)
        return samples, is_speech[:-1]

    def _draw_speech(self, rng: np.random.Generator) -> Floats:
        if rng.random() < 0.05:
            return normalize_rms(synthesize_speech(EXAMPLE_LENGTH, rng))
        return _draw_crop(self.speech, 0.3, rng)

    def _draw_non_speech(self, rng: np.random.Generator) -> Floats:
        match rng.choice(["music", "two tracks", "synthesizer", "sound", "bursts"], p=[0.5, 0.05, 0.23, 0.15, 0.07]):
            case "music":
                return _draw_crop(self.music, 0.8, rng)
            case "two tracks":
                return normalize_rms(_draw_crop(self.music, 0.8, rng) + _draw_crop(self.music, 0.8, rng))
            case "synthesizer":
                return normalize_rms(synthesize_music(EXAMPLE_LENGTH, rng))
            case "sound":
                return _draw_crop(self.sounds, 0.3, rng)
        return normalize_rms(synthesize_noise_bursts(EXAMPLE_LENGTH, rng))

    @cached_property
    def _babble_source(self) -> Floats:
        return np.concatenate([normalize_rms(excerpt) for excerpt in self.speech[:: max(1, len(self.speech) // 50)]])


def _build_example(samples: Floats, is_speech: Mask) -> Example:
    spectra = compute_vad_spectra(_fit_length(samples), TELEPHONE_SAMPLE_RATE)
    features = compute_classifier_features(spectra).astype(np.float16)
    return Example(features, is_speech, apply_energy_vad(spectra, VadOptions()).speech)


def _detect_activity(samples: Floats) -> Mask:
    return apply_energy_vad(compute_vad_spectra(samples, TELEPHONE_SAMPLE_RATE), VadOptions()).speech


def _draw_crop(excerpts: Sequence[Floats], max_octaves: float, rng: np.random.Generator) -> Floats:
    """Return a random crop of a random excerpt with unit power, with its speed changed by up to `max_octaves`."""
    excerpt = excerpts[int(rng.integers(len(excerpts)))]
    speed = round(2 ** rng.triangular(-max_octaves, 0, max_octaves), 1)
    length = round(EXAMPLE_LENGTH * speed)
    start = rng.integers(max(len(excerpt) - length, 0) + 1)
    return normalize_rms(_fit_length(speed_perturb(excerpt[start : start + length], speed)))


def _fit_length(samples: Floats) -> Floats:
    """Truncate or zero-pad `samples` to `EXAMPLE_LENGTH`."""
    return np.pad(samples[:EXAMPLE_LENGTH], (0, max(EXAMPLE_LENGTH - len(samples), 0))).astype(np.float32)
