"""Members flagged and false alarms of random watchlists, at the threshold that the service computes.

    EIGENVOX_CORPUS=DIR python -m benchmarks.accuracy.watchlist CACHE_DIRECTORY [--bundle BUNDLE] [--lists 200]

Each list enrolls one random recording of each of ten speakers. Their recordings from other sessions are the members'
calls, and all other speakers' recordings are the other calls. Rates are in percent, averaged over the lists. A larger
list is filled with LibriSpeech speakers of `train.csv`: 15 s each, through a simulated channel.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.support.cli import DEFAULT_SPEAKER_STARTER, create_parser, print_table
from benchmarks.support.corpus import read_dataset
from benchmarks.support.voiceprints import load_voiceprints
from eigenvox.app.speakers.margin_tracker import MAX_MEMBER_SAMPLE_SIZE
from eigenvox.app.speakers.results import MIN_ENROLLED_SECONDS
from eigenvox.app.watchlists.results import DEFAULT_FALSE_ALARM_RATE
from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.loading import load_speaker_system
from eigenvox.engine.speaker.impostor_tail import compute_watchlist_threshold
from eigenvox.engine.speaker.margin import estimate_margins
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.engine.speaker.verification import compute_any_voice_llrs, prepare_voice_tests
from eigenvox.trainer.data.recording import Recording

MEMBER_COUNT = 10
CUSTOMER_COUNT = 15
LARGE_LIST_SIZES = (30, 100, 250)
SIMULATED_SETS = ("train", "speaker-calibration")
MAX_SECONDS = {"train": 15, "speaker-calibration-languages": 15}
EVALUATION_SET = "speaker-eval-phone"
CALIBRATION_SETS = ("speaker-calibration", "bank-dev", "speaker-calibration-languages")


@dataclass(frozen=True)
class ScoredSet:
    """N recordings: those of one manifest, followed by any that only fill large lists."""

    llrs: Floats  # [N models, N tests]
    speakers: np.ndarray
    sessions: np.ndarray
    speech_seconds: Floats
    can_enroll: Mask
    is_filler: Mask


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("cache_directory", type=Path)
    parser.add_argument("--bundle", default=DEFAULT_SPEAKER_STARTER)
    parser.add_argument("--lists", type=int, default=200)
    arguments = parser.parse_args()
    system = load_speaker_system(Bundle.load(arguments.bundle))
    print_table(
        iter_rows(system, arguments.cache_directory / system.bundle.header.extractor_fingerprint, arguments.lists)
    )


def iter_rows(system: SpeakerSystem, cache_directory: Path, list_count: int) -> Iterator[list[str]]:
    yield ["Set", "Members", "Speakers", "Target", "Flagged", "False alarms", "90th percentile", "Threshold"]
    for name in (EVALUATION_SET, *CALIBRATION_SETS):
        fillers = load_set(system, "train", cache_directory) if name == EVALUATION_SET else []
        scored_set = score_set(system, load_set(system, name, cache_directory), fillers)
        cases = [(MEMBER_COUNT, customer_count, DEFAULT_FALSE_ALARM_RATE) for customer_count in (0, CUSTOMER_COUNT)]
        if fillers:
            cases += [(MEMBER_COUNT, 0, rate) for rate in (0.005, 0.01, 0.05)]
            cases += [(size, 0, DEFAULT_FALSE_ALARM_RATE) for size in LARGE_LIST_SIZES]
        for size, customer_count, rate in cases:
            flagged, false_alarms, thresholds = np.transpose(
                [screen_random_list(scored_set, size, customer_count, rate, seed) for seed in range(list_count)]
            )
            figures = (100 * flagged.mean(), 100 * false_alarms.mean(), 100 * np.quantile(false_alarms, 0.9))
            cells = [f"{value:.1f}" for value in (100 * rate, *figures, thresholds.mean())]
            yield [name, str(size), str(customer_count), *cells]


def load_set(system: SpeakerSystem, name: str, cache_directory: Path) -> list[tuple[Recording, Voiceprint]]:
    recordings, max_seconds = read_dataset(name), MAX_SECONDS.get(name, 600)
    if name == "train":
        recordings = list({row.speaker: row for row in recordings if row.corpus == "librispeech"}.values())
    cache_file = cache_directory / f"{name}-{max_seconds}.pickle"
    voiceprints = load_voiceprints(
        system, recordings, cache_file, simulate_channel=name in SIMULATED_SETS, max_seconds=max_seconds
    )
    return [pair for pair in zip(recordings, voiceprints, strict=True) if pair[1].has_enough_speech]


def score_set(
    system: SpeakerSystem,
    calls: Sequence[tuple[Recording, Voiceprint]],
    fillers: Sequence[tuple[Recording, Voiceprint]],
) -> ScoredSet:
    recordings, voiceprints = zip(*calls, *fillers, strict=True)
    models = system.enroll([[voiceprint] for voiceprint in voiceprints])
    llrs = system.compute_llr(models, system.prepare_tests(voiceprints))
    has_one_voice = np.array([len(voiceprint.list_voices()) == 1 for voiceprint in voiceprints])
    for index in np.flatnonzero(~has_one_voice):
        llrs[:, index] = compute_any_voice_llrs(system, models, prepare_voice_tests(system, voiceprints[index]))
    speech_seconds = np.array([voiceprint.seconds for voiceprint in voiceprints])
    return ScoredSet(
        llrs,
        np.array([recording.speaker for recording in recordings]),
        np.array([recording.session for recording in recordings]),
        speech_seconds,
        has_one_voice & (speech_seconds >= MIN_ENROLLED_SECONDS),
        np.arange(len(recordings)) >= len(calls),
    )


def screen_random_list(
    scored_set: ScoredSet, size: int, customer_count: int, false_alarm_rate: float, seed: int
) -> tuple[float, float, float]:
    """Return the fraction of members' calls flagged, that of other calls, and the mean threshold.

    `customer_count` of the other callers are enrolled as speakers, which gives the threshold more impostor trials.
    """
    rng, speakers, llrs = np.random.default_rng(seed), scored_set.speakers, scored_set.llrs
    shuffled = rng.permutation(np.flatnonzero(scored_set.can_enroll & ~scored_set.is_filler))
    enrolled = rng.permutation(shuffled[np.unique(speakers[shuffled], return_index=True)[1]])
    callers, customers = enrolled[:MEMBER_COUNT], enrolled[MEMBER_COUNT:][:customer_count]
    fillers = rng.permutation(np.flatnonzero(scored_set.can_enroll & scored_set.is_filler))
    members = rng.permutation(np.concatenate([callers, fillers[: size - MEMBER_COUNT]]))
    assert len(members) == size

    samples = (members[:MAX_MEMBER_SAMPLE_SIZE], customers)
    tails = [estimate_margins(llrs[np.ix_(sample, sample)]).tail for sample in samples]
    call_count = np.count_nonzero(~scored_set.is_filler)
    thresholds = np.array(
        [
            compute_watchlist_threshold(tails, size, false_alarm_rate, seconds)
            for seconds in scored_set.speech_seconds[:call_count]
        ]
    )
    is_flagged = llrs[members, :call_count].max(axis=0) >= thresholds

    is_unused = ~np.isin(np.arange(call_count), [*callers, *customers])
    is_same_speaker = speakers[callers, None] == speakers[:call_count]
    is_target = (is_same_speaker & (scored_set.sessions[callers, None] != scored_set.sessions[:call_count])).any(axis=0)
    if not is_target.any():  # the set has one session for each speaker
        is_target = is_same_speaker.any(axis=0) & is_unused
    is_other = ~is_same_speaker.any(axis=0) & is_unused
    return is_flagged[is_target].mean(), is_flagged[is_other].mean(), thresholds.mean()


if __name__ == "__main__":
    main()
