"""Replay detection: altered copies of an enrollment, new calls by the same speaker, and the time that the check takes.

    python -m benchmarks.accuracy.replays [--bundle BUNDLE] [--count N] DATASET...

N recordings of each dataset are enrolled and played back in each form. Every pair of recordings by one speaker is a new
call: whole, and cut to its first 1.5 s of speech, as in a stream's first results. `shared prompt` puts the same 5 s of
another voice and 5 s of music before both calls, and `short shared prompt` the same 1.5 s of that voice.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from benchmarks.support.cli import DEFAULT_SPEAKER_STARTER, create_parser, format_elapsed, print_table
from benchmarks.support.corpus import read_dataset, read_samples
from benchmarks.support.timing import measure_interleaved, pin_to_one_core
from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE as SAMPLE_RATE
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.loading import load_speaker_system
from eigenvox.engine.replay.fingerprint import AcousticFingerprint
from eigenvox.engine.replay.matching import is_copy
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.results import VerificationResult
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.engine.speaker.verification import verify_enrollments
from eigenvox.engine.vad.detector import FRAMES_PER_SECOND, VadOptions, detect_speech
from eigenvox.trainer.augmentation.recipe import ChannelSimulationRecipe
from eigenvox.trainer.augmentation.telephone_channel import apply_codec, simulate_telephone_channel

HOP = SAMPLE_RATE // FRAMES_PER_SECOND
MIN_ENROLLMENT_SECONDS = 5
SHORT_SECONDS = 1.5

type Results = dict[str, list[VerificationResult]]


def extract_voiceprint(system: SpeakerSystem, *parts: Floats) -> Voiceprint:
    return Diarizer(system).extract([np.concatenate(parts, dtype=np.float32)], SAMPLE_RATE)


def is_enrollable(voiceprint: Voiceprint) -> bool:
    return voiceprint.seconds >= MIN_ENROLLMENT_SECONDS and len(voiceprint.voices) == 1


def cut_excerpt(samples: Floats, seconds: float, position: float) -> Floats:
    """Return an excerpt with `seconds` of speech. `position` is from 0 for the first excerpt to 1 for the last."""
    frames, count = (
        np.flatnonzero(detect_speech(samples, SAMPLE_RATE, VadOptions()).speech),
        seconds * FRAMES_PER_SECOND,
    )
    frames = frames[int(position * max(len(frames) - count, 0)) :][: int(count)]
    return samples[frames[0] * HOP : frames[-1] * HOP] if len(frames) else samples


def iter_replays(samples: Floats, other_speech: Floats, rng: np.random.Generator) -> Iterator[tuple[str, Floats]]:
    def transmit(source: Floats) -> Floats:
        return simulate_telephone_channel(source, other_speech, ChannelSimulationRecipe(processed_share=0.3), rng)

    samples = samples[rng.integers(2 * HOP) :]
    yield "Opus at 6-14 kbit/s", apply_codec(samples, "opus", rng)
    yield "white noise at 10 dB", samples + 0.316 * samples.std() * rng.standard_normal(len(samples))
    yield "simulated line", transmit(samples)
    for seconds in (SHORT_SECONDS, 3):
        yield f"{seconds} s excerpt", cut_excerpt(samples, seconds, rng.random())
        yield f"{seconds} s excerpt, simulated line", transmit(cut_excerpt(samples, seconds, rng.random()))
    pieces = np.array_split(samples, len(samples) // SAMPLE_RATE)
    yield "1 s pieces, shuffled", np.concatenate([pieces[index] for index in rng.permutation(len(pieces))])
    before, after = np.split(other_speech[: 12 * SAMPLE_RATE] * samples.std() / other_speech.std(), 2)
    yield "4 s within 12 s of another voice", np.r_[before, cut_excerpt(samples, 4, rng.random()), after]


def measure_replays(system: SpeakerSystem, waveforms: Sequence[Floats], other_speech: Floats) -> Results:
    results, rng = defaultdict(list), np.random.default_rng(0)
    for samples in waveforms:
        if is_enrollable(enrollment := extract_voiceprint(system, samples)):
            for form, replay in iter_replays(samples, other_speech, rng):
                results[form].append(
                    verify_enrollments(system, [enrollment], extract_voiceprint(system, replay), Costs())
                )
    return results


def measure_new_calls(
    system: SpeakerSystem, speakers: Sequence[Sequence[Floats]], prompt: Floats, music: Floats
) -> Results:
    """`speakers` has the calls of each speaker. An enrollment with several voices is of the one that speaks last."""
    results = defaultdict(list)
    prefixes = {
        "new call": [],
        "new call, shared prompt": [prompt[: 5 * SAMPLE_RATE], music[: 5 * SAMPLE_RATE]],
        "new call, short shared prompt": [cut_excerpt(prompt, SHORT_SECONDS, 0)],
    }
    for calls in speakers:
        for form, prefix in prefixes.items():
            whole = [extract_voiceprint(system, *prefix, samples) for samples in calls]
            tests = {form: whole}
            if not prefix:
                starts = (cut_excerpt(samples, SHORT_SECONDS, 0) for samples in calls)
                tests[f"{form}, first {SHORT_SECONDS} s"] = [extract_voiceprint(system, start) for start in starts]
            for first, second in permutations(range(len(calls)), 2):
                voice = max(whole[first].voices, key=lambda voice: voice.turns[-1], default=None)
                if voice and voice.voiceprint.seconds >= MIN_ENROLLMENT_SECONDS:
                    for name, voiceprints in tests.items():
                        results[name].append(
                            verify_enrollments(system, [voice.voiceprint], voiceprints[second], Costs())
                        )
    return results


def iter_rate_rows(results: Results) -> Iterator[list[str]]:
    yield ["Test", "Trials", "Accepted without the check", "Accepted", "Flagged"]
    for form, trials in results.items():
        outcomes = [
            ((trial.llr or 0) >= trial.threshold, trial.decision == "accept", trial.reason == "replay_detected")
            for trial in trials
        ]
        yield [form, str(len(trials)), *(f"{rate:.1%}" for rate in np.mean(outcomes, axis=0))]


def iter_time_rows(speech: Floats) -> Iterator[list[str]]:
    """`speech` is treated as continuous speech of at least 40 s."""

    def compute_fingerprint(start: int, end: int) -> AcousticFingerprint:
        frame_indices = np.arange(start * FRAMES_PER_SECOND, end * FRAMES_PER_SECOND)
        return AcousticFingerprint.from_speech(
            speech[start * SAMPLE_RATE : end * SAMPLE_RATE], frame_indices, SAMPLE_RATE
        )

    test, reference = compute_fingerprint(0, 10), compute_fingerprint(10, 40)
    jobs = {"fingerprint of 10 s": lambda: compute_fingerprint(0, 10)} | {
        f"search of {count} x 30 s": lambda count=count: is_copy(test, [reference] * count) for count in (1, 10, 200)
    }
    yield ["Step", "CPU time"]
    for name, durations in measure_interleaved(jobs, 30, time.process_time).items():
        yield [name, format_elapsed(statistics.median(durations))]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--bundle", default=DEFAULT_SPEAKER_STARTER)
    parser.add_argument("--count", type=int, default=40, help="replayed recordings of each dataset")
    parser.add_argument("--calls", type=int, default=4, help="the most new calls of each speaker")
    arguments = parser.parse_args()
    pin_to_one_core()
    system, waveforms, speakers = load_speaker_system(Bundle.load(arguments.bundle)), [], defaultdict(list)
    for recordings in map(read_dataset, arguments.datasets):
        waveforms += map(read_samples, np.random.default_rng(0).permutation(recordings)[: arguments.count])
        for recording in recordings:
            if len(speakers[recording.speaker]) < arguments.calls:
                speakers[recording.speaker].append(read_samples(recording))
    other_speech = np.concatenate([read_samples(recording) for recording in read_dataset("language-calibration")[:9]])
    music = read_samples(read_dataset("non-speech")[0])[30 * SAMPLE_RATE :]
    print_table(iter_rate_rows(measure_replays(system, waveforms, other_speech)))
    print_table(iter_rate_rows(measure_new_calls(system, list(speakers.values()), other_speech, music)))
    print_table(iter_time_rows(other_speech))


if __name__ == "__main__":
    main()
