"""False accepts and rejected targets at the default threshold, with and without the margin.

    python -m benchmarks.accuracy.margin BUNDLE MANIFEST... [--minority MANIFEST] [--galleries 50]

Each gallery enrolls one random recording of each speaker, and all other recordings are tests. Impostors have the
enrolled speaker's gender and language. Targets come from another session, unless few speakers have one. Rates are in
percent, averaged over the galleries. `--minority` is also measured enrolled beside all speakers of the other manifests.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.support.cli import create_parser
from eigenvox.engine.arrays import Floats, Integers, Mask
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.loading import load_speaker_system
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.margin import estimate_margins
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording

MIN_ENROLLMENT_SECONDS = 5
SECOND_ID_FRACTION = 0.05
COLUMNS = ("FA without", "FA with", "FA, worst", "Not acc. without", "Not acc. with", "Mean margin")


@dataclass(frozen=True)
class ScoredSet:
    """One manifest's N recordings."""

    indices: Integers  # [N], into the LLR matrix of all manifests
    speakers: np.ndarray  # [N]
    can_enroll: Mask  # [N]
    is_target: Mask  # [N models, N tests]
    is_impostor: Mask  # [N models, N tests]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("bundle")
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--minority", type=Path)
    parser.add_argument("--galleries", type=int, default=50)
    arguments = parser.parse_args()

    system = load_speaker_system(Bundle.load(arguments.bundle))
    voiceprints: list[Voiceprint] = []
    sets = {}
    for path in [*arguments.manifests, *filter(None, [arguments.minority])]:
        extracted = {
            recording: voiceprint
            for recording in read_manifest(path, "speaker")
            if (
                voiceprint := system.extractor.extract_from_audio(
                    decode_audio(recording.path, recording.decode_options)
                )
            ).has_enough_speech
        }
        speech_seconds = np.array([voiceprint.seconds for voiceprint in extracted.values()])
        sets[path.stem] = build_scored_set(list(extracted), speech_seconds, len(voiceprints))
        voiceprints += extracted.values()
    llrs = system.compute_llr(
        system.enroll([[voiceprint] for voiceprint in voiceprints]), system.prepare_tests(voiceprints)
    )

    rows = {}
    for name, scored_set in sets.items():
        rows[name] = measure_galleries(llrs, scored_set, arguments.galleries)
        rows[f"{name}, {SECOND_ID_FRACTION:.0%} second ids"] = measure_galleries(
            llrs, scored_set, arguments.galleries, second_id_fraction=SECOND_ID_FRACTION
        )
    if arguments.minority:
        *majority, minority = sets.values()
        rows[f"{arguments.minority.stem}, as a minority"] = measure_galleries(
            llrs, minority, arguments.galleries, other_sets=majority
        )
    print(f"| {system.bundle.header.name} | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in values)} |")


def build_scored_set(recordings: Sequence[Recording], speech_seconds: Floats, first_index: int) -> ScoredSet:
    speakers, sessions, genders, languages = (
        np.array([getattr(recording, field) for recording in recordings])
        for field in ("speaker", "session", "gender", "language")
    )
    is_same_speaker = speakers[:, None] == speakers
    is_target = is_same_speaker & (sessions[:, None] != sessions)
    if len(set(speakers[is_target.any(axis=1)])) <= len(set(speakers)) / 4:
        is_target = is_same_speaker & ~np.eye(len(speakers), dtype=bool)
    is_impostor = ~is_same_speaker & (genders[:, None] == genders) & (languages[:, None] == languages)
    indices = first_index + np.arange(len(recordings))
    return ScoredSet(indices, speakers, speech_seconds >= MIN_ENROLLMENT_SECONDS, is_target, is_impostor)


def measure_galleries(
    llrs: Floats,
    scored_set: ScoredSet,
    gallery_count: int,
    second_id_fraction: float = 0,
    other_sets: Sequence[ScoredSet] = (),
) -> list[float]:
    """Return the values of `COLUMNS` for `scored_set`, from `llrs` [models, tests] of all manifests.

    `other_sets` are enrolled in the same gallery. Second ids are enrolled on another recording of a random speaker,
    and only affect the margins: every gallery has the same trials with and without them.
    """
    threshold, results = Costs().threshold, []
    for seed in range(gallery_count):
        rng = np.random.default_rng(seed)
        enrolled = draw_enrollments(scored_set, rng)
        is_test = ~np.isin(np.arange(len(scored_set.indices)), enrolled)
        second_id_count = int(np.ceil(len(enrolled) * second_id_fraction / (1 - second_id_fraction)))
        second_ids = rng.permutation(draw_enrollments(scored_set, rng, is_test))[:second_id_count]
        gallery = np.concatenate(
            [
                scored_set.indices[enrolled],
                scored_set.indices[second_ids],
                *(other.indices[draw_enrollments(other, rng)] for other in other_sets),
            ]
        )
        margins = estimate_margins(llrs[np.ix_(gallery, gallery)]).speaker_margins[: len(enrolled)]
        scores = llrs[np.ix_(scored_set.indices[enrolled], scored_set.indices)]
        is_target, is_impostor = (mask[enrolled] & is_test for mask in (scored_set.is_target, scored_set.is_impostor))
        decisions = (scores >= threshold, scores - margins[:, None] >= threshold)
        false_accepts = [100 * is_accepted[is_impostor].mean() for is_accepted in decisions]
        not_accepted = [100 - 100 * is_accepted[is_target].mean() for is_accepted in decisions]
        results.append([*false_accepts, *not_accepted, margins.mean()])
    means = np.mean(results, axis=0).tolist()
    return [*means[:2], max(result[1] for result in results), *means[2:]]


def draw_enrollments(scored_set: ScoredSet, rng: np.random.Generator, is_allowed: Mask | bool = True) -> Integers:
    """Return the position in `scored_set` of one random recording for each speaker who can be enrolled."""
    shuffled = rng.permutation(np.flatnonzero(scored_set.can_enroll & is_allowed))
    return shuffled[np.unique(scored_set.speakers[shuffled], return_index=True)[1]]


if __name__ == "__main__":
    main()
