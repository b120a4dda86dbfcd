"""Latency of whole HTTP verify and language requests, against the float32 CAM++ network alone in stock ONNX Runtime.

    EIGENVOX_CORPUS=DIR python -m benchmarks.latency.verify [--baseline-checkout DIR] [--rounds 60]

The client and the servers share one core, and all jobs are interleaved. Times are wall-clock medians, so use an idle
machine. Requests are 16-bit WAV files of continuous speech, resampled from `speaker-calibration` and
`language-calibration`: a call with pauses has less speech to embed, and is faster. The network is timed on
precomputed features of 10 s.

`--baseline-checkout` also times `speaker-fast` and the language request on a server from that checkout, which runs in
this Python environment. The change is the median over rounds of the ratio between the two times for the same clip.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from statistics import median

import numpy as np
import soundfile

from benchmarks.latency.campplus import create_baseline_job
from benchmarks.support.cli import DEFAULT_SPEAKER_STARTER, create_parser, format_elapsed, print_table, report_checks
from benchmarks.support.corpus import read_dataset, read_samples, select_evenly
from benchmarks.support.service import HttpClient, create_temp_store, start_server
from benchmarks.support.timing import Job, measure_interleaved, pin_to_one_core
from eigenvox.engine.loading import DEFAULT_LANGUAGE_STARTER, DEFAULT_SPEAKER_STARTERS
from tests.support.server import Server
from tests.support.voices import encode_wav

CURRENT_CHECKOUT = Path(__file__).resolve().parents[2]
COMPARED_STARTER = "speaker-fast"  # its server also has the language bundle, in both checkouts
CLIP_COUNT = 12
NETWORK_SECONDS = 10
MIN_SPEEDUP = 1.3  # of the default starter's verify over the network alone, for the same duration
MAX_SLOWDOWN = 0.05  # against the baseline checkout


@dataclass(frozen=True)
class AudioFormat:
    seconds: int
    sample_rate: int

    def __str__(self) -> str:
        return f"{self.seconds} s at {self.sample_rate // 1000} kHz"


VERIFY_FORMATS = (AudioFormat(3, 8000), AudioFormat(10, 8000), AudioFormat(30, 8000), AudioFormat(10, 16000))
ENROLLMENT_FORMAT = AudioFormat(30, 8000)
LANGUAGE_FORMAT = AudioFormat(10, 8000)


@dataclass(frozen=True)
class Case:
    starter: str
    audio_format: AudioFormat
    is_baseline: bool = False


class RequestJob:
    """Each call posts the next of `clips` to `path`, and requires the response to have `result_field`."""

    def __init__(self, client: HttpClient, path: str, clips: Sequence[bytes], result_field: str) -> None:
        self._client, self._path, self._clips, self._result_field = client, path, cycle(clips), result_field
        self.speech_seconds: list[float] = []

    def __call__(self) -> None:
        response = self._client.post_audio(self._path, next(self._clips))
        if response[self._result_field] in (None, []):
            raise RuntimeError(f"POST {self._path} returned no {self._result_field}: {response}")
        self.speech_seconds.append(response["speech_seconds"])


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--baseline-checkout", type=Path, metavar="DIR", help="another checkout to compare with")
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument(
        "--starters",
        nargs="+",
        choices=DEFAULT_SPEAKER_STARTERS[:-1],
        default=DEFAULT_SPEAKER_STARTERS[:-1],
        help=f"the starters to time besides {COMPARED_STARTER}; default: all",
    )
    arguments = parser.parse_args()
    servers = [(starter, False) for starter in (*arguments.starters, COMPARED_STARTER)]
    if arguments.baseline_checkout:
        if not (arguments.baseline_checkout / "eigenvox" / "__main__.py").is_file():
            parser.error(f"--baseline-checkout: {arguments.baseline_checkout} is not a checkout of eigenvox")
        servers.append((COMPARED_STARTER, True))

    pin_to_one_core()
    speaker_clips = {audio_format: read_clips("speaker-calibration", audio_format) for audio_format in VERIFY_FORMATS}
    enrollment_clips = read_clips("speaker-calibration-languages", ENROLLMENT_FORMAT)  # so that no test is a replay
    language_clips = read_clips("language-calibration", LANGUAGE_FORMAT)
    requests: dict[Case, RequestJob] = {}
    with ExitStack() as stack:
        for starter, is_baseline in servers:
            checkout = arguments.baseline_checkout if is_baseline else CURRENT_CHECKOUT
            server = stack.enter_context(run_server(checkout, starter, enrollment_clips))
            client = HttpClient(server.port)
            for audio_format, clips in speaker_clips.items():
                job = RequestJob(client, "/v1/speakers/0/verify", clips, "llr")
                requests[Case(starter, audio_format, is_baseline)] = job
            if starter == COMPARED_STARTER:
                # Wait for the language system to load.
                server.client.post("/v1/languages/identify", content=language_clips[0]).raise_for_status()
                job = RequestJob(client, "/v1/languages/identify", language_clips, "languages")
                requests[Case(DEFAULT_LANGUAGE_STARTER, LANGUAGE_FORMAT, is_baseline)] = job
        jobs: dict[Case | None, Job] = {None: create_baseline_job(NETWORK_SECONDS)}
        jobs.update(requests.items())
        timings = measure_interleaved(jobs, arguments.rounds)

    durations = {case: timings[case] for case in requests}
    checks = print_latencies(requests, durations, median(timings[None]))
    report_checks(checks | (print_changes(durations) if arguments.baseline_checkout else {}))


def read_clips(dataset_name: str, audio_format: AudioFormat) -> list[bytes]:
    """Return WAV files of the start of `CLIP_COUNT` recordings that are at least `audio_format.seconds` long."""
    recordings = [
        recording
        for recording in read_dataset(dataset_name)
        if round(soundfile.info(recording.path).duration) >= audio_format.seconds
    ]
    sample_rate = audio_format.sample_rate
    return [
        encode_wav(read_samples(recording, sample_rate)[: audio_format.seconds * sample_rate], sample_rate)
        for recording in select_evenly(recordings, CLIP_COUNT)
    ]


@contextmanager
def run_server(checkout: Path, starter: str, enrollments: Sequence[bytes]) -> Iterator[Server]:
    """Serve `starter` with the code in `checkout`, and enroll a speaker on each of `enrollments`."""
    language_bundle = DEFAULT_LANGUAGE_STARTER if starter == COMPARED_STARTER else "none"
    with create_temp_store(starter) as store:
        with chdir(checkout):  # `python -m eigenvox` imports from the working directory first
            server = start_server(store, language_bundle=language_bundle, EIGENVOX_THREADS=1)
        with server:
            for index, wav in enumerate(enrollments):
                server.client.post(f"/v1/speakers/{index}/enrollments", content=wav).raise_for_status()
            yield server


def print_latencies(
    requests: Mapping[Case, RequestJob], durations: Mapping[Case, list[float]], network_seconds: float
) -> dict[str, bool]:
    """Print the current checkout's medians, and return the checks of the default starter's speed-up."""
    rows = [
        ["Request", "Audio", "Speech", "Median", "Speed-up over the network alone"],
        ["Float32 CAM++ network alone", f"{NETWORK_SECONDS} s", "", format_elapsed(network_seconds), "1.00x"],
    ]
    checks = {}
    for case, job in requests.items():
        if case.is_baseline:
            continue
        seconds, is_comparable = median(durations[case]), case.audio_format.seconds == NETWORK_SECONDS
        speech, speedup = f"{median(job.speech_seconds):.1f} s", network_seconds / seconds
        speedup_text = f"{speedup:.2f}x" if is_comparable else ""
        rows.append([f"`{case.starter}`", str(case.audio_format), speech, format_elapsed(seconds), speedup_text])
        if is_comparable and case.starter == DEFAULT_SPEAKER_STARTER:
            checks[f"{case.starter}, {case.audio_format}: at least {MIN_SPEEDUP}x faster"] = speedup >= MIN_SPEEDUP
    print_table(rows)
    return checks


def print_changes(durations: Mapping[Case, list[float]]) -> dict[str, bool]:
    """Print the medians of both checkouts, and return the checks that no request is over `MAX_SLOWDOWN` slower."""
    rows, checks = [["Request", "Audio", "Baseline checkout", "This checkout", "Change"]], {}
    for case, baseline in durations.items():
        if case.is_baseline:
            current = durations[Case(case.starter, case.audio_format)]
            change = float(np.median(np.divide(current, baseline))) - 1
            medians = (format_elapsed(median(values)) for values in (baseline, current))
            rows.append([f"`{case.starter}`", str(case.audio_format), *medians, f"{change:+.1%}"])
            checks[f"{case.starter}, {case.audio_format}: at most {MAX_SLOWDOWN:.0%} slower"] = change <= MAX_SLOWDOWN
    print_table(rows)
    return checks


if __name__ == "__main__":
    main()
