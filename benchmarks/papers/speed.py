"""The 2010 system on one core, beside Kaldi at the same size (1024 Gaussians, rank 400), in one run.

    EIGENVOX_CORPUS=DIR python -m benchmarks.papers.speed BUNDLE

BUNDLE is trained from the recipe `atvs-2010`. Its CPU time is from a WAV in memory to a calibrated LLR; Kaldi's is from
a WAV to an i-vector, in a batch. `benchmarks.support.kaldi` says how to install it.
"""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.support import kaldi
from benchmarks.support.cli import create_parser, format_elapsed, print_table, report_checks
from benchmarks.support.corpus import read_phone_calls
from benchmarks.support.timing import measure_seconds, pin_to_one_core
from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.speaker.system import SpeakerSystem
from tests.support.voices import SAMPLE_RATE, encode_wav

CALL_COUNT = 20
FILE_COUNTS = {10: 20, 265: 4}  # by duration in seconds
MIN_SPEEDUPS = {10: 4, 265: 2}  # over Kaldi, by duration in seconds


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("bundle")
    system = SpeakerSystem.load(Bundle.load(parser.parse_args().bundle))
    pin_to_one_core()
    calls = read_phone_calls(CALL_COUNT)
    rows, speedups = [["Audio", "Kaldi", f"`{system.bundle.header.name}`", "Speed against Kaldi"]], {}
    with TemporaryDirectory() as temp_directory:

        def write_wavs(clips: Sequence[Floats]) -> list[Path]:
            return [kaldi.write_wav(Path(temp_directory, f"{index}.wav"), clip) for index, clip in enumerate(clips)]

        baseline = kaldi.KaldiSystem.get_timing_system(write_wavs(calls), 1024, 400)
        for seconds, count in FILE_COUNTS.items():
            clips = [
                np.concatenate(calls[first:] + calls[:first])[: seconds * SAMPLE_RATE].copy() for first in range(count)
            ]
            kaldi_seconds = baseline.measure_seconds_per_file(write_wavs(clips))
            eigenvox_seconds = measure_scoring_seconds(
                system, encode_wav(calls[0]), [encode_wav(clip) for clip in clips]
            )
            speedups[seconds] = kaldi_seconds / eigenvox_seconds
            rows.append(
                [
                    f"{seconds} s",
                    format_elapsed(kaldi_seconds),
                    format_elapsed(eigenvox_seconds),
                    f"{speedups[seconds]:.1f}x",
                ]
            )
    print_table(rows)
    report_checks(
        {
            f"{seconds} s: {speedup}x the speed of Kaldi": speedups[seconds] >= speedup
            for seconds, speedup in MIN_SPEEDUPS.items()
        }
    )


def measure_scoring_seconds(system: SpeakerSystem, enrollment: bytes, wavs: Sequence[bytes]) -> float:
    """Return the median CPU time from each of `wavs` to its LLR against the speaker of `enrollment`."""
    model = system.enroll([[system.extractor.extract_from_audio(decode_audio(enrollment))]])

    def score_wav(wav: bytes) -> None:
        system.compute_llr(model, system.prepare_tests([system.extractor.extract_from_audio(decode_audio(wav))]))

    score_wav(wavs[0])
    return median(measure_seconds(partial(score_wav, wav), time.process_time) for wav in wavs)


if __name__ == "__main__":
    main()
