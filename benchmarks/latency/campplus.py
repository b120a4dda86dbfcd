"""The CAM++ embedder against the float32 network in stock ONNX Runtime, on one thread.

    python -m benchmarks.latency.campplus [--accuracy]

`benchmarks.latency.verify` times whole requests against the same network.
Needs the checkpoint (see EIGENVOX_WEIGHTS_DIR). `--accuracy` also needs EIGENVOX_CORPUS.
"""

import csv
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import soundfile
import soxr
from threadpoolctl import threadpool_limits

from benchmarks.support.cli import create_parser
from benchmarks.support.corpus import get_corpus_directory
from benchmarks.support.timing import Job, measure_interleaved
from eigenvox.engine.arrays import Floats, length_normalize
from eigenvox.engine.backend.metrics import compute_eer
from eigenvox.engine.extractors.campplus.embedder import CampPlusEmbedder, compute_features
from eigenvox.engine.runtime.checkpoint import read_checkpoint
from eigenvox.engine.runtime.weights import CAMPPLUS, find_local_weights
from tests.support.campplus_float import build_float_graph
from tests.support.voices import synthesize_speech

ROUND_COUNT = 30
WINDOW_SECONDS = 3
WINDOW_COUNT = 3  # 10 s of audio hold about 9 s of speech
ACCURACY_SETS = (("speaker-calibration", 16000), ("speaker-calibration", 8000), ("bank-dev", 8000))


def build_baseline_session() -> onnxruntime.InferenceSession:
    """Return the float32 network, `features` [frames, 80] to `embedding` [1, 192], with default optimizations."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    model = build_float_graph(read_checkpoint(find_local_weights(CAMPPLUS), CAMPPLUS.sha256))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def create_baseline_job(seconds: float = 10) -> Job:
    """Return a call of the float32 network alone on precomputed features of `seconds` of audio."""
    return partial(
        build_baseline_session().run, None, {"features": compute_features(synthesize_speech(seconds=seconds), 8000)}
    )


def embed_windows(embedder: CampPlusEmbedder, windows: Floats, sample_rate: int) -> Floats:
    return np.array([embedder.compute_embedding(window, sample_rate) for window in windows])


def print_latency(embedder: CampPlusEmbedder) -> None:
    jobs = {"float32 network alone, 10 s": create_baseline_job()}
    for sample_rate in (8000, 16000):
        windows = synthesize_speech(seconds=WINDOW_COUNT * WINDOW_SECONDS, sample_rate=sample_rate).reshape(
            WINDOW_COUNT, -1
        )
        name = f"embedder with front end, {WINDOW_COUNT} x {WINDOW_SECONDS} s at {sample_rate} Hz"
        jobs[name] = partial(embed_windows, embedder, windows, sample_rate)
    durations = measure_interleaved(jobs, ROUND_COUNT, time.process_time)
    timings = {name: median(values) for name, values in durations.items()}
    baseline_seconds = next(iter(timings.values()))
    print("| Job | CPU time | Speed-up |\n|---|---|---|")
    for name, seconds in timings.items():
        print(f"| {name} | {1000 * seconds:.1f} ms | {baseline_seconds / seconds:.2f}x |")


def read_windows(path: Path, channel: int, sample_rate: int) -> Floats:
    """Return [WINDOW_COUNT, samples] from the loudest quarter-seconds of a recording, in their original order."""
    samples, source_rate = soundfile.read(path, dtype="float32", always_2d=True)
    samples, block_size = soxr.resample(samples[:, channel], source_rate, sample_rate), sample_rate // 4
    blocks = samples[: len(samples) // block_size * block_size].reshape(-1, block_size)
    loudest = np.argsort(blocks.std(axis=1))[-4 * WINDOW_SECONDS * WINDOW_COUNT :]
    return blocks[np.sort(loudest)].reshape(WINDOW_COUNT, -1)


def compute_cosine_eer(embeddings: Floats, rows: list[dict[str, str]]) -> float:
    """Score all pairs of recordings by the cosine of their mean `embeddings` [recordings, windows, 192].

    Target pairs from one session are excluded.
    """
    vectors = length_normalize(length_normalize(embeddings).mean(axis=1))
    first, second = np.triu_indices(len(rows), 1)
    speakers, sessions = (np.array([row[column] for row in rows]) for column in ("speaker", "session"))
    scores, is_target = (vectors @ vectors.T)[first, second], speakers[first] == speakers[second]
    return compute_eer(scores[is_target & (sessions[first] != sessions[second])], scores[~is_target])


def print_accuracy(embedder: CampPlusEmbedder, corpus_directory: Path) -> None:
    session = build_baseline_session()
    print("\n| Set | Rate | Mean cosine | Lowest cosine | EER, float32 | EER, 8-bit |\n|---|---|---|---|---|---|")
    for name, sample_rate in ACCURACY_SETS:
        with (corpus_directory / f"{name}.csv").open() as manifest:
            rows = list(csv.DictReader(manifest))
        expected, actual = [], []
        for row in rows:
            windows = read_windows(corpus_directory / row["path"], int(row.get("channel", 0)), sample_rate)
            features = (compute_features(window, sample_rate) for window in windows)
            expected.append([session.run(None, {"features": values})[0][0] for values in features])
            actual.append(embed_windows(embedder, windows, sample_rate))
        embeddings = np.array([expected, actual])
        cosines = length_normalize(embeddings).prod(axis=0).sum(axis=-1)
        rates = " | ".join(f"{compute_cosine_eer(values, rows):.2%}" for values in embeddings)
        print(f"| {name} | {sample_rate} | {cosines.mean():.4f} | {cosines.min():.4f} | {rates} |", flush=True)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--accuracy", action="store_true", help="also compare embeddings and equal error rates")
    arguments = parser.parse_args()
    corpus_directory = get_corpus_directory() if arguments.accuracy else None
    threadpool_limits(1)
    embedder = CampPlusEmbedder(find_local_weights(CAMPPLUS))
    print_latency(embedder)
    if corpus_directory:
        print_accuracy(embedder, corpus_directory)


if __name__ == "__main__":
    main()
