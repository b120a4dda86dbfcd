"""The two G.711 companding laws, and a likelihood ratio test of which one a signal was encoded with.

Every byte is a valid code in both laws, so the wrong one decodes without an error, to distorted speech. The test
models each short frame as a first-order Gaussian autoregressive process. The probability of a code is the density at
its decoded value times its quantization step, which makes the likelihoods of the two laws comparable.
"""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import AudioError

OPPOSITE_LAW = {"mulaw": "alaw", "alaw": "mulaw"}
FRAME_SAMPLES = 80
MAX_FRAMES_PER_CHUNK = 64
MIN_FRAME_COUNT = 20
MIN_MEAN_LLR = 0.1  # in nats per sample, in favor of the opposite law
FULL_SCALE = 32768

type Codes = NDArray[np.uint8]


def _build_tables() -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Return the float32 sample and the quantization step of each of the 256 codes, by law.

    A code is a sign bit, a 3-bit segment and a 4-bit step, with all bits (mu-law) or alternate bits (A-law) inverted.
    """
    codes = np.arange(256)
    signs = np.where(codes & 0x80, 1, -1)
    segment, step = divmod(~codes & 0x7F, 16)
    samples, steps = {"mulaw": signs * (((8 * step + 132) << segment) - 132)}, {"mulaw": 8 << segment}
    segment, step = divmod((codes ^ 0x55) & 0x7F, 16)
    samples["alaw"] = signs * np.where(segment, (8 * step + 132) << segment, 16 * step + 8)
    steps["alaw"] = 8 << np.maximum(segment, 1)
    return (
        {law: (table / FULL_SCALE).astype(np.float32) for law, table in samples.items()},
        {law: (table / FULL_SCALE).astype(np.float32) for law, table in steps.items()},
    )


G711_TABLES, _STEP_TABLES = _build_tables()


class LawDetector:
    """Accumulates the evidence of one signal. `declared_law` holds until the evidence contradicts it."""

    def __init__(self, declared_law: str) -> None:
        self._declared_law = declared_law
        self._llr_sum = 0.0
        self._frame_count = 0

    @property
    def law(self) -> str:
        is_opposite = self._frame_count >= MIN_FRAME_COUNT and self._llr_sum > MIN_MEAN_LLR * self._frame_count
        return OPPOSITE_LAW[self._declared_law] if is_opposite else self._declared_law

    def accept_frames(self, frames: Codes) -> None:
        """Add the evidence of `frames` [frames, FRAME_SAMPLES]. Constant frames have none."""
        if len(frames := frames[frames.min(axis=1) < frames.max(axis=1)]):
            opposite = _compute_log_likelihoods(frames, OPPOSITE_LAW[self._declared_law])
            self._llr_sum += float((opposite - _compute_log_likelihoods(frames, self._declared_law)).sum())
            self._frame_count += len(frames)

    def decode(self, content: bytes) -> Floats:
        """Add the evidence of the mono codes `content`, and decode them with the more likely law."""
        codes = np.frombuffer(content, np.uint8)
        self.accept_frames(_select_frames(codes))
        return G711_TABLES[self.law].take(codes)


def verify_law(blocks: Iterable[Floats], declared_law: str) -> Iterator[Floats]:
    """Yield `blocks` [samples, channels], decoded with `declared_law`. Raises AudioError if that law is wrong.

    The samples cannot be corrected, because mu-law decodes two different codes to 0.
    """
    detector, code_table = LawDetector(declared_law), _build_code_table(declared_law)
    for block in blocks:
        for channel in block.T:
            detector.accept_frames(code_table.take((_select_frames(channel) * FULL_SCALE).astype(int), mode="wrap"))
        if detector.law != declared_law:
            raise AudioError(
                f"The header declares {declared_law}, but the samples are {detector.law}. Correct the header, or send "
                f"the samples without it, with encoding={detector.law}.",
                "bad_encoding",
            )
        yield block


@cache
def _build_code_table(law: str) -> Codes:
    """Return the code of each 16-bit sample that `law` decodes to, indexed by that sample."""
    codes = np.zeros(2 * FULL_SCALE, np.uint8)
    codes[(G711_TABLES[law] * FULL_SCALE).astype(int)] = np.arange(256)
    return codes


def _select_frames[T: np.generic](signal: NDArray[T]) -> NDArray[T]:
    """Return up to `MAX_FRAMES_PER_CHUNK` evenly spaced frames of `signal`."""
    frame_count = len(signal) // FRAME_SAMPLES
    frames = signal[: frame_count * FRAME_SAMPLES].reshape(frame_count, FRAME_SAMPLES)
    return frames[:: frame_count // MAX_FRAMES_PER_CHUNK + 1]


def _compute_log_likelihoods(frames: Codes, law: str) -> Floats:
    """Return the log-likelihood per sample of each of `frames` under `law`, up to a constant."""
    samples, steps = G711_TABLES[law].take(frames), _STEP_TABLES[law].take(frames)
    samples -= samples.mean(axis=1, keepdims=True)
    energy = np.vecdot(samples, samples)
    correlation = np.vecdot(samples[:, 1:], samples[:, :-1]) / np.maximum(energy, 1e-20)
    variance = (energy * (1 - correlation**2) + np.vecdot(steps, steps) / 12) / FRAME_SAMPLES
    log_likelihoods: Floats = np.log(steps).mean(axis=1) - np.log(variance) / 2
    return log_likelihoods
