"""How much of each input counts as speech, and the CPU time: the energy VAD, the full VAD and Silero VAD.

    pip install --no-deps --target build/silero silero-vad
    python -m benchmarks.accuracy.vad INPUT... [--silero build/silero] [--max-files 40]

An input is an audio file or a CSV manifest. Figures are percentages of its duration. Silero's are of its 32 ms frames
with a probability above 0.5, from its 8 kHz model. All detectors run on one thread.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.audio.resampling import resample
from eigenvox.engine.vad import detector
from eigenvox.engine.vad.streaming import StreamingVad
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording

SAMPLE_RATE = 8000
TIMED_SECONDS, TIMED_RUNS = 10, 30

type Detector = Callable[[Floats], float]  # from samples to seconds of speech


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--silero", type=Path, help="the directory that silero-vad is installed in")
    parser.add_argument("--max-files", type=int, default=40, help="evenly spaced rows of each manifest")
    arguments = parser.parse_args()
    threadpool_limits(1)

    detectors: dict[str, Detector] = {"Energy VAD": measure_energy_vad_seconds, "With classifier": measure_seconds}
    if arguments.silero:
        detectors["Silero"] = load_silero(arguments.silero)
    print(f"| Input | {' | '.join(detectors)} |\n{'|---' * (len(detectors) + 1)}|")
    for path in arguments.inputs:
        recordings = read_manifest(path, None) if path.suffix == ".csv" else [Recording(path, path.name)]
        signals = [read_signal(row) for row in recordings[:: -(-len(recordings) // arguments.max_files)]]
        samples = np.concatenate(signals)
        percentages = [100 * sum(map(detect, signals)) * SAMPLE_RATE / len(samples) for detect in detectors.values()]
        print(f"| {path.stem} | {' | '.join(f'{value:.2f}' for value in percentages)} |", flush=True)
    timed = np.resize(samples, TIMED_SECONDS * SAMPLE_RATE)
    milliseconds = [measure_cpu_milliseconds(detect, timed) for detect in detectors.values()]
    print(f"| CPU ms for {TIMED_SECONDS} s | {' | '.join(f'{value:.2f}' for value in milliseconds)} |")


@contextmanager
def disable_classifier() -> Iterator[None]:
    """Within the block, the VAD is the energy VAD alone, as in release 0.1.0."""

    def find_nothing(spectra: Floats, is_active: Mask) -> Mask:
        return np.zeros_like(is_active)

    with patch.object(detector, "find_non_speech", find_nothing):
        yield


def read_signal(recording: Recording) -> Floats:
    audio = decode_audio(recording.path, recording.decode_options)
    return resample(audio.read_samples(), audio.sample_rate, SAMPLE_RATE)


def measure_seconds(samples: Floats) -> float:
    vad = StreamingVad(SAMPLE_RATE, detector.VadOptions())
    return sum(chunk.stats.seconds for chunk in [*vad.accept_waveform(samples), vad.get_pending_speech()])


def measure_energy_vad_seconds(samples: Floats) -> float:
    with disable_classifier():
        return measure_seconds(samples)


def load_silero(directory: Path) -> Detector:
    """Return Silero's ONNX model as a detector. It takes 256 new samples and the 32 before them, and a state."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(directory / "silero_vad/data/silero_vad.onnx", options)
    hop, context, rate = 256, 32, np.array(SAMPLE_RATE)

    def measure_silero_seconds(samples: Floats) -> float:
        state, frame_count = np.zeros((2, 1, 128), np.float32), 0
        for frame in sliding_window_view(np.pad(samples, (context, 0)), context + hop)[::hop]:
            probability, state = session.run(None, {"input": frame[None], "state": state, "sr": rate})
            frame_count += probability.item() > 0.5
        return frame_count * hop / SAMPLE_RATE

    return measure_silero_seconds


def measure_cpu_milliseconds(detect: Detector, samples: Floats) -> float:
    """Return the median CPU time of `detect(samples)`."""
    durations = []
    for _ in range(TIMED_RUNS):
        start = time.thread_time()
        detect(samples)
        durations.append(time.thread_time() - start)
    return 1000 * float(np.median(durations))


if __name__ == "__main__":
    main()
