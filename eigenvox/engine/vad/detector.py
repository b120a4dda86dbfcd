"""The VAD: an energy threshold relative to the local noise floor, less signaling tones, music and other sounds.

Every threshold is a ratio, so the result is independent of gain. No filter spans more than `CONTEXT_SECONDS` on either
side of a frame.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from pydantic import Field, model_validator
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.features.spectrum import compute_stft_magnitudes
from eigenvox.engine.options import Options
from eigenvox.engine.vad.classifier import find_non_speech
from eigenvox.engine.vad.tones import ToneOptions, find_tones

FRAMES_PER_SECOND = 50
BIN_HZ = 31.25
CONTEXT_SECONDS = 3
POWER_FLOOR = 1e-18
MIN_BANDWIDTH_HZ = 500  # in a narrower band every sound has one peak and is classified as a tone


class VadOptions(Options):
    """The analysis band, thresholds and smoothing of the VAD."""

    low_hz: float = Field(250, ge=0)
    high_hz: float = Field(3600, le=4000)
    noise_seconds: float = Field(1.5, gt=0, le=2)  # a level sustained this long is noise
    onset_db: float = 9  # SNR that starts a speech segment
    sustain_db: float = 3  # SNR that continues a speech segment
    range_db: float = 40  # frames this far below the loudest nearby speech are background
    pause_seconds: float = Field(0.2, ge=0, le=1)  # shorter pauses count as speech
    margin_seconds: float = Field(0.02, ge=0, le=0.5)  # padding on each side of a segment
    tones: ToneOptions = ToneOptions()

    @model_validator(mode="after")
    def _validate_band(self) -> Self:
        if self.high_hz - self.low_hz < MIN_BANDWIDTH_HZ:
            raise ValueError(f"high_hz must be at least {MIN_BANDWIDTH_HZ} above low_hz")
        return self


@dataclass(frozen=True)
class VadResult:
    """Per-frame VAD output, at `FRAMES_PER_SECOND`: the decision, the in-band power and the noise floor."""

    speech: Mask
    power: Floats
    noise: Floats


def detect_speech(samples: Floats, sample_rate: int, options: VadOptions) -> VadResult:
    """Classify each frame of mono `samples`, at `sample_rate` Hz, as speech or non-speech."""
    spectra = compute_vad_spectra(samples, sample_rate)
    result = apply_energy_vad(spectra, options)
    return replace(result, speech=result.speech & ~find_non_speech(spectra, result.speech))


def compute_vad_spectra(samples: Floats, sample_rate: int) -> Floats:
    """Return the STFT magnitudes of mono `samples` at `sample_rate` Hz: [frames, bins], with bins `BIN_HZ` apart."""
    fft_size = round(sample_rate / BIN_HZ)
    return compute_stft_magnitudes(samples, _get_hann_window(fft_size), sample_rate // FRAMES_PER_SECOND, fft_size)


def apply_energy_vad(spectra: Floats, options: VadOptions) -> VadResult:
    """Mark the frames of `spectra`, from `compute_vad_spectra`, that are above the noise floor and are not tones."""
    spectra = spectra[:, round(options.low_hz / BIN_HZ) : round(options.high_hz / BIN_HZ)]
    if not len(spectra):
        return VadResult(np.zeros(0, bool), np.zeros(0), np.zeros(0))
    power = np.einsum("tf,tf->t", spectra, spectra).astype(np.float64) + POWER_FLOOR
    smoothed_power = np.convolve(np.pad(power, 1, mode="edge"), np.ones(3) / 3, "valid")
    noise = _apply_opening(smoothed_power, _to_odd_frame_count(options.noise_seconds))

    above_onset = power > noise * _db_to_power_ratio(options.onset_db)
    tones = find_tones(spectra, power, noise, above_onset, options.tones)
    onsets = _apply_opening(above_onset & ~tones, 3)  # removes clicks
    peak_window = _to_odd_frame_count(2 * options.noise_seconds)
    peak = maximum_filter1d(np.where(onsets, smoothed_power, 0), peak_window)
    audible = (power > noise * _db_to_power_ratio(options.sustain_db)) & (
        power * _db_to_power_ratio(options.range_db) > peak
    )
    speech = audible & ~tones & maximum_filter1d(onsets & audible, _to_odd_frame_count(0.6))

    pause_frames = _to_odd_frame_count(options.pause_seconds)
    speech = minimum_filter1d(maximum_filter1d(speech, pause_frames), pause_frames)
    speech = maximum_filter1d(speech, _to_odd_frame_count(2 * options.margin_seconds)) & ~tones
    return VadResult(speech, power, noise)


def _apply_opening(values: Floats | Mask, width: int) -> Floats:
    """Morphological opening: remove peaks narrower than `width` frames, and preserve steps."""
    opened: Floats = maximum_filter1d(minimum_filter1d(values, width), width)
    return opened


def _to_odd_frame_count(seconds: float) -> int:
    return round(seconds * FRAMES_PER_SECOND) | 1


def _db_to_power_ratio(decibels: float) -> float:
    return float(10 ** (decibels / 10))


@cache
def _get_hann_window(fft_size: int) -> Floats:
    return np.hanning(fft_size + 1)[:-1].astype(np.float32)
