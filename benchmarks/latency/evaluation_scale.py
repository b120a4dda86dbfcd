"""Score a trial list the size of NIST's 2010 evaluation, from voiceprints that are already extracted.

    python -m benchmarks.latency.evaluation_scale [BUNDLE] [--scale 1]

The voiceprints are of synthetic voices, since only their size matters. Trials are drawn at random, which leaves no
dense blocks in the trial matrix, which is the worst case.
"""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.support.cli import DEFAULT_SPEAKER_STARTER, create_parser
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.loading import load_speaker_system
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.extraction import BATCH_SIZE, VoiceprintArchive, VoiceprintBatch
from eigenvox.trainer.evaluation.scoring import score_trials
from eigenvox.trainer.evaluation.speaker_scores import SpeakerScores
from eigenvox.trainer.evaluation.trial_list import read_trial_list
from eigenvox.trainer.workspace import CacheEntry
from tests.support.voices import SAMPLE_RATE, synthesize_speech

MODEL_COUNT, TEST_COUNT, TRIAL_COUNT, SPEAKER_COUNT = 6_000, 25_000, 750_000, 500


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("bundle", nargs="?", default=DEFAULT_SPEAKER_STARTER)
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    model_count, test_count, count = (round(size * arguments.scale) for size in (MODEL_COUNT, TEST_COUNT, TRIAL_COUNT))
    system = load_speaker_system(Bundle.load(arguments.bundle))
    recordings = [
        Recording(Path(f"{row}"), f"{row}", f"{row % SPEAKER_COUNT}") for row in range(model_count + test_count)
    ]

    with TemporaryDirectory() as temp_directory, threadpool_limits(1):
        batches = write_voiceprints(Path(temp_directory), system, len(recordings))
        trial_list = write_trial_list(Path(temp_directory), model_count, test_count, count)
        print(f"{system.bundle.header.name}: {model_count:,} models, {test_count:,} tests, {count:,} trials, one core")
        with print_elapsed("Total"):
            with print_elapsed("Reading the list"):
                recordings, trials = read_trial_list(trial_list, recordings)
            with print_elapsed("Scoring"):
                voiceprints = VoiceprintArchive(batches)
                llrs = score_trials(system, trials, voiceprints, [voiceprints])[0]
            with print_elapsed("Metrics with confidence intervals"):
                SpeakerScores(
                    trials, llrs, np.array([int(recording.speaker) for recording in recordings])
                ).compute_summary()
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"Peak memory: {peak_bytes / 1e9:.2f} GB")


def write_voiceprints(directory: Path, system: SpeakerSystem, count: int) -> list[CacheEntry[list[VoiceprintBatch]]]:
    batch = VoiceprintBatch.from_results(
        [system.extractor.extract([synthesize_speech(f"{index}", 6)], SAMPLE_RATE) for index in range(BATCH_SIZE)]
    )
    entries = [CacheEntry[list[VoiceprintBatch]](directory / f"batch-{start}") for start in range(0, count, BATCH_SIZE)]
    for entry in entries:
        entry.save([batch])
    return entries


def write_trial_list(directory: Path, model_count: int, test_count: int, count: int) -> Path:
    model, test = np.divmod(np.random.default_rng(0).choice(model_count * test_count, count, replace=False), test_count)
    with (directory / "trials").open("w") as file:
        for model_index, test_index in zip(model.tolist(), (model_count + test).tolist(), strict=True):
            print(
                model_index,
                test_index,
                "nontarget" if (model_index - test_index) % SPEAKER_COUNT else "target",
                file=file,
            )
    return directory / "trials"


@contextmanager
def print_elapsed(label: str) -> Iterator[None]:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    yield
    print(f"{label}: {time.perf_counter() - wall_start:.1f} s ({time.process_time() - cpu_start:.1f} s of CPU)")


if __name__ == "__main__":
    main()
