"""The load-time self-test: each bundle stores a sketch of the voiceprint of a synthetic signal.

Stored voiceprints cannot be recomputed, so a change of code or library that makes new ones incompatible with them must
stop the bundle from loading. The signal is part of the bundle format: never change it.
"""

import numpy as np

from eigenvox.engine.arrays import Arrays, Floats
from eigenvox.engine.errors import BundleError
from eigenvox.engine.extractors.online_extractor import Extractor

TEST_SIGNAL_SAMPLE_RATE = 16000
SKETCH_SIZE = 64
TOLERANCE = 0.02
INT8_TOLERANCE = 0.15  # int8 networks round differently on each kind of processor
FLOAT_PARTS = ("occupancy", "first")


def compute_reference_output(extractor: Extractor) -> Arrays:
    """Return the arrays that a bundle stores for `verify_reference_output`."""
    return {f"probe.{name}": sketch for name, sketch in _compute_sketches(extractor).items()}


def verify_reference_output(extractor: Extractor, arrays: Arrays, bundle_name: str) -> None:
    """Raise `BundleError` if the output of `extractor` differs from the reference in a bundle's `arrays`."""
    sketches = _compute_sketches(extractor)
    for key in arrays:
        if key.startswith("probe."):
            name, expected = key.removeprefix("probe."), arrays[key]
            tolerance = TOLERANCE if name in FLOAT_PARTS else INT8_TOLERANCE
            if not np.linalg.norm(sketches.get(name, 0) - expected) <= tolerance * np.linalg.norm(expected):
                raise BundleError(
                    f"{bundle_name} failed its self-test: the voiceprint of the test signal has changed "
                    f"({name} differs), so its scores would be wrong. Install the versions of eigenvox and its "
                    "libraries that last worked with it."
                )


def _compute_sketches(extractor: Extractor) -> Arrays:
    """Return each part of the test signal's voiceprint, summed into `SKETCH_SIZE` numbers."""
    sums = extractor.extract([generate_test_signal()], TEST_SIGNAL_SAMPLE_RATE).stats.sums
    padded = {name: np.pad(total.ravel(), (0, -total.size % SKETCH_SIZE)) for name, total in sums.items()}
    return {name: total.reshape(-1, SKETCH_SIZE).sum(axis=0, dtype=np.float32) for name, total in padded.items()}


def generate_test_signal() -> Floats:
    """Return 3 s at 16 kHz: syllables with a varying pitch and moving formants, plus low-level noise."""
    time = np.arange(3 * TEST_SIGNAL_SAMPLE_RATE) / TEST_SIGNAL_SAMPLE_RATE
    pitch = 140 + 40 * np.sin(2 * np.pi * 1.3 * time)
    phase = (2 * np.pi * np.cumsum(pitch) / TEST_SIGNAL_SAMPLE_RATE).astype(np.float32)
    formants = [
        center_hz * (1 + 0.3 * np.sin(2 * np.pi * modulation_hz * time))
        for center_hz, modulation_hz in ((550, 2.9), (1700, 1.7))
    ]
    voiced = np.zeros(len(time))
    for harmonic in range(1, 21):
        voiced += sum(1 / (1 + ((harmonic * pitch - formant) / 150) ** 2) for formant in formants) * np.sin(
            harmonic * phase
        )
    syllables = np.maximum(np.sin(2 * np.pi * 3 * time) + 0.5, 0)
    noise = np.arange(len(time)) ** 2 * 7919 % 65521 / 65521 - 0.5
    signal: Floats = (0.1 * voiced * syllables + 0.002 * noise).astype(np.float32)
    return signal
