"""The CPU time and the error of the Whisper starters on the first 10 s of each call, side by side in one process.

EIGENVOX_CORPUS=DIR python -m benchmarks.latency.language_cascade [--every 1]
"""

import time
from collections import Counter

from benchmarks.support.cli import create_parser, print_table, report_checks
from benchmarks.support.corpus import read_dataset, read_samples
from benchmarks.support.timing import pin_to_one_core
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.language.routing import Router
from eigenvox.engine.loading import load_language_system

CASCADE, SMALL = "language-whisper-cascade", "language-whisper-small"
STARTERS = ("language-whisper-base", CASCADE, SMALL)
CALL_SECONDS = 10


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--every", type=int, default=1, help="use every nth call")
    arguments = parser.parse_args()
    pin_to_one_core()
    systems = {name: load_language_system(Bundle.load(name)) for name in STARTERS}
    recordings = read_dataset("language-eval-phone")[:: arguments.every]
    router = Router.from_candidates(sorted({recording.language for recording in recordings}))
    cpu_seconds, error_counts = dict.fromkeys(STARTERS, 0.0), Counter[str]()
    for recording in recordings:
        samples = read_samples(recording)[: CALL_SECONDS * TELEPHONE_SAMPLE_RATE]
        for name, system in systems.items():
            start = time.process_time()
            ranking = system.identify(system.extractor.extract([samples], TELEPHONE_SAMPLE_RATE), router).languages
            cpu_seconds[name] += time.process_time() - start
            error_counts[name] += not ranking or ranking[0].language != recording.language
    errors = {name: 100 * error_counts[name] / len(recordings) for name in STARTERS}
    ratios = {name: cpu_seconds[name] / cpu_seconds[SMALL] for name in STARTERS}
    rows = ([f"`{name}`", f"{errors[name]:.1f}", f"{ratios[name]:.2f}"] for name in STARTERS)
    print_table([["Bundle", "Error %", "CPU time, relative to small"], *rows])
    report_checks({"at most 4.5% error": errors[CASCADE] <= 4.5, "at most 0.7 of the CPU time": ratios[CASCADE] <= 0.7})


if __name__ == "__main__":
    main()
