"""Speed-up of a whole HTTP language request over CTranslate2's `detect_language`, in one run on one core.

    EIGENVOX_CORPUS=DIR python -m benchmarks.latency.language_speed [--files 12] [BUNDLE...]

Needs ctranslate2, and the packages in .ci/references.txt. The baseline is whisper-base in int8, timed on precomputed
features. The ratios are of total CPU time: the server's, and this process's for the baseline.
`benchmarks.latency.verify` gives the request's absolute latency.
"""

import io
import tempfile
import time
from contextlib import ExitStack
from functools import partial

import ctranslate2
import soundfile
import soxr
from transformers import WhisperFeatureExtractor

from benchmarks.support.cli import create_parser
from benchmarks.support.corpus import read_dataset
from benchmarks.support.service import get_cpu_seconds
from benchmarks.support.timing import measure_seconds, pin_to_one_core
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.runtime.cache import get_cache_directory
from eigenvox.engine.runtime.weights import fetch_bundle_weights
from tests.support.server import Server

BASELINE_MODEL = "openai/whisper-base"
DURATIONS = (10, 3)


def load_baseline() -> ctranslate2.models.Whisper:
    directory = get_cache_directory() / "ctranslate2-whisper-base"
    if not (directory / "model.bin").exists():
        ctranslate2.converters.TransformersConverter(BASELINE_MODEL).convert(
            str(directory), quantization="int8", force=True
        )
    return ctranslate2.models.Whisper(str(directory), compute_type="int8", intra_threads=1)


def identify_language(server: Server, wav: bytes, candidates: str) -> None:
    server.client.post("/v1/languages/identify", content=wav, params={"candidates": candidates}).raise_for_status()


def get_total_cpu_seconds(server: Server) -> float:
    return sum(get_cpu_seconds(server).values())


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("bundles", nargs="*", default=["language-whisper-base"])
    parser.add_argument("--files", type=int, default=12)
    parser.add_argument("--speaker-bundle", default="speaker-fast")
    arguments = parser.parse_args()

    recordings = read_dataset("language-eval-phone")
    candidates = ",".join(sorted({recording.language for recording in recordings}))
    eligible_paths = [recording.path for recording in recordings if soundfile.info(recording.path).duration >= 10]
    paths = eligible_paths[:: max(len(eligible_paths) // arguments.files, 1)][: arguments.files]
    for name in arguments.bundles:
        fetch_bundle_weights(Bundle.load(name))
    pin_to_one_core()
    baseline, features = load_baseline(), WhisperFeatureExtractor()

    with ExitStack() as stack:
        servers = {}
        for name in arguments.bundles:
            directory = stack.enter_context(tempfile.TemporaryDirectory())
            bundles = ("--speaker-bundle", arguments.speaker_bundle, "--language-bundle", name)
            servers[name] = stack.enter_context(Server(directory, *bundles))
        for seconds in DURATIONS:
            cpu_seconds = dict.fromkeys(("CTranslate2", *servers), 0.0)
            for index, path in enumerate([paths[0], *paths]):
                samples, sample_rate = soundfile.read(path, dtype="float32")
                samples, wav = samples[: seconds * sample_rate].clip(-1, 1), io.BytesIO()
                soundfile.write(wav, samples, sample_rate, "PCM_16", format="WAV")
                mel = features(soxr.resample(samples, sample_rate, 16000), sampling_rate=16000).input_features
                job = partial(baseline.detect_language, ctranslate2.StorageView.from_array(mel.copy()))
                durations = {"CTranslate2": measure_seconds(job, time.process_time)}
                for name, server in servers.items():
                    job = partial(identify_language, server, wav.getvalue(), candidates)
                    durations[name] = measure_seconds(job, partial(get_total_cpu_seconds, server))
                if index:  # the first file is a warm-up
                    cpu_seconds = {name: total + durations[name] for name, total in cpu_seconds.items()}
            for name, total in cpu_seconds.items():
                speed_up, milliseconds = cpu_seconds["CTranslate2"] / total, 1000 * total / len(paths)
                print(f"{seconds:2} s  {name:24} {speed_up:5.1f}x {milliseconds:6.0f} ms", flush=True)


if __name__ == "__main__":
    main()
