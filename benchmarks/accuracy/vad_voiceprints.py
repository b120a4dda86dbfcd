"""The speech classifier's effect on speaker scores, and on voiceprints that were stored without it.

    python -m benchmarks.accuracy.vad_voiceprints BUNDLE MANIFEST...

Every recording is both an enrollment and a test, as in `benchmarks.accuracy.margin`. "Without" is the energy VAD alone.
The EER columns are in percent, and name the enrollment's VAD, then the test's.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.accuracy.margin import build_scored_set
from benchmarks.accuracy.vad import disable_classifier
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.backend.metrics import compute_eer
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.manifest import read_manifest

COLUMNS = (
    "Recordings",
    "Changed",
    "Speech removed, %",
    "EER without/without",
    "EER without/with",
    "EER with/with",
    "Mean target LLR change, without/with",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle")
    parser.add_argument("manifests", type=Path, nargs="+")
    arguments = parser.parse_args()
    system = SpeakerSystem.load(Bundle.load(arguments.bundle))
    print(f"| {system.bundle.header.name} | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for path in arguments.manifests:
        print(f"| {path.stem} | {' | '.join(f'{value:.3g}' for value in measure_manifest(system, path))} |", flush=True)


def measure_manifest(system: SpeakerSystem, path: Path) -> list[float]:
    """Return the `COLUMNS` of the manifest at `path`. A recording that loses all its speech keeps its trials."""
    recordings, stored, current = [], [], []
    for recording in read_manifest(path, "speaker"):
        audio = decode_audio(recording.path, recording.decode_options)
        blocks = [audio.read_samples()]
        with disable_classifier():
            voiceprint = system.extractor.extract(blocks, audio.sample_rate)
        if voiceprint.has_enough_speech:
            recordings.append(recording)
            stored.append(voiceprint)
            current.append(system.extractor.extract(blocks, audio.sample_rate))
    stored_seconds, current_seconds = (np.array([item.seconds for item in side]) for side in (stored, current))
    trials = build_scored_set(recordings, stored_seconds, 0)
    llrs = [
        system.compute_llr(system.enroll([[voiceprint] for voiceprint in enrollments]), system.prepare_tests(tests))
        for enrollments, tests in ((stored, stored), (stored, current), (current, current))
    ]
    return [
        len(recordings),
        np.count_nonzero(current_seconds != stored_seconds),
        100 * (1 - current_seconds.sum() / stored_seconds.sum()),
        *(100 * compute_eer(matrix[trials.is_target], matrix[trials.is_impostor]) for matrix in llrs),
        (llrs[1] - llrs[0])[trials.is_target].mean(),
    ]


if __name__ == "__main__":
    main()
