"""The peak memory and the scan time of one worker's search index, filled with random vectors of the bundle's width.

Run it as: python -m benchmarks.load.index_memory [--bundle BUNDLE] [--size 1000000] [--groups 0]
"""

import resource
import sys
import time
import uuid
from statistics import median

import numpy as np
import psutil

from benchmarks.support.cli import DEFAULT_SPEAKER_STARTER, create_parser, report_checks
from benchmarks.support.timing import measure_seconds
from eigenvox.app.speakers.gallery import SHORTLIST_SIZE
from eigenvox.app.speakers.index import SearchIndex
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.bundle.self_test import TEST_SIGNAL_SAMPLE_RATE, generate_test_signal
from eigenvox.engine.loading import load_speaker_system


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--bundle", default=DEFAULT_SPEAKER_STARTER, help="default: %(default)s")
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--groups", type=int, default=0, help="the number of groups that each speaker is in")
    arguments = parser.parse_args()
    system = load_speaker_system(Bundle.load(arguments.bundle))
    voiceprint = system.extractor.extract([generate_test_signal()], TEST_SIGNAL_SAMPLE_RATE)
    width = system.compute_index_vectors(system.enroll([[voiceprint]])).shape[1]
    vectors = np.random.default_rng(0).standard_normal((1000, width), np.float32)

    initial_bytes, index = psutil.Process().memory_info().rss, SearchIndex()
    for number in range(arguments.size):
        groups = [f"group-{group_index}" for group_index in range(arguments.groups)]
        index.add_speaker(str(uuid.UUID(int=number)), vectors[number % len(vectors)], groups)

    def search_index() -> None:
        index.find_top_k(index.select_slots(None, None), vectors[0], SHORTLIST_SIZE)

    scan_seconds = median(measure_seconds(search_index, time.process_time) for _ in range(9))
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    index_bytes = peak_bytes - initial_bytes
    print(f"{arguments.size:,} speakers of width {width}: {index_bytes / 1e6:.0f} MB, {1000 * scan_seconds:.0f} ms")
    report_checks({"the peak is under 1.5 GB for each million speakers": index_bytes < 1500 * arguments.size})


if __name__ == "__main__":
    main()
