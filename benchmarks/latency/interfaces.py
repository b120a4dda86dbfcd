"""The CPU time of the same jobs through the Python API, REST, a stream and the command line, on one core.

    EIGENVOX_CORPUS=DIR python -m benchmarks.latency.interfaces [--seconds 3 60 600]

The audio is real bank calls from `bank-dev`, with both parties mixed and the calls joined, as 8 kHz WAV. A stream is
sent at once in frames of 20 ms, without early stopping. The command line's time includes its start-up, and `compare`
also extracts the enrollment.
"""

import asyncio
import resource
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import eigenvox
from benchmarks.support.cli import format_elapsed, print_table
from benchmarks.support.corpus import read_dataset, read_samples
from benchmarks.support.service import HttpClient, get_cpu_seconds
from benchmarks.support.stream_client import (
    Call,
    create_stream_parser,
    serialize_frames,
    start_pinned_server,
    stream_calls,
)
from benchmarks.support.timing import Clock, Job, measure_seconds
from eigenvox.engine.arrays import Floats
from tests.support.server import Server, run_eigenvox
from tests.support.voices import SAMPLE_RATE, encode_wav

ENROLLMENT_SECONDS = 10
MIN_MEASURED_SECONDS = 30  # of audio; a shorter input is repeated, because the server's CPU clock has 10 ms ticks


def main() -> None:
    parser = create_stream_parser(__doc__)
    parser.add_argument("--seconds", type=float, nargs="+", default=[3, 60, 600])
    arguments = parser.parse_args()
    with start_pinned_server(arguments) as server, TemporaryDirectory() as directory:
        print(f"Start of the server until it is ready: {format_elapsed(sum(get_cpu_seconds(server).values()))}\n")
        models = eigenvox.load_speaker_model(arguments.bundle), eigenvox.load_language_model(arguments.language_bundle)
        print_table(iter_rows(server, Path(directory), *models, arguments))


def read_mixed_calls(seconds: float) -> Floats:
    """Return `seconds` of consecutive two-party calls, from the first speech on."""
    calls, recordings = [], iter(read_dataset("bank-dev"))
    while sum(map(len, calls)) < seconds * SAMPLE_RATE:
        mixed = (read_samples(next(recordings)) + read_samples(next(recordings))) / 2
        calls.append(mixed[np.argmax(np.abs(mixed) > np.abs(mixed).max() / 4) :])
    return np.concatenate(calls)[: round(seconds * SAMPLE_RATE)]


def iter_rows(server, directory, speaker_model, language_model, arguments) -> Iterator[Sequence[str]]:
    client, enrollment_path, test_path = HttpClient(server.port), directory / "first.wav", directory / "second.wav"
    enrollment = read_samples(read_dataset("speaker-calibration")[0])[: ENROLLMENT_SECONDS * SAMPLE_RATE]
    enrollment_path.write_bytes(encode_wav(enrollment))
    client.post_audio("/v1/speakers/0/enrollments", enrollment_path.read_bytes())
    voiceprint = speaker_model.extract_voiceprint(enrollment_path)

    yield ["Job", "Audio", "Python API", "REST", "Stream", "Command line"]
    for seconds in arguments.seconds:
        samples = read_mixed_calls(seconds)
        test_path.write_bytes(wav := encode_wav(samples))
        frames = serialize_frames(samples)
        jobs = {
            "Verify": (
                partial(speaker_model.verify, [voiceprint], wav),
                partial(client.post_audio, "/v1/speakers/0/verify", wav),
                partial(stream_at_once, server, Call({"speaker_id": 0, "early": False}, frames)),
                partial(run_command, "compare", enrollment_path, test_path, "--bundle", arguments.bundle),
            ),
            "Language": (
                partial(language_model.identify_language, wav),
                partial(client.post_audio, "/v1/languages/identify", wav),
                partial(stream_at_once, server, Call({"language": True, "early": False}, frames)),
                partial(run_command, "language", test_path, "--bundle", arguments.language_bundle),
            ),
        }
        count = max(round(MIN_MEASURED_SECONDS / seconds), 1)
        for title, (python, rest, stream, command) in jobs.items():
            cpu_seconds = [
                measure_mean_seconds(python, time.process_time, count),
                *(
                    measure_mean_seconds(job, lambda: sum(get_cpu_seconds(server).values()), count)
                    for job in (rest, stream)
                ),
                measure_seconds(command, lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])),
            ]
            yield [title, f"{seconds:g} s", *map(format_elapsed, cpu_seconds)]


def measure_mean_seconds(job: Job, clock: Clock, count: int) -> float:
    """Return the mean of `count` runs of `job`. Several runs follow a warm-up run."""
    if count > 1:
        job()
    return measure_seconds(lambda: [job() for _ in range(count)], clock) / count


def stream_at_once(server: Server, call: Call) -> None:
    [outcome] = asyncio.run(stream_calls(server, [call], speed=10**6))
    if error := outcome.results[-1]["error"]:
        raise RuntimeError(f"The stream failed: {error}")


def run_command(*arguments: object) -> None:
    if (process := run_eigenvox(*arguments)).stderr.startswith(("Error", "Usage", "Traceback")):
        raise RuntimeError(process.stderr)


if __name__ == "__main__":
    main()
