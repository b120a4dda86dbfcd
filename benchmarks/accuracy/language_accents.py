"""Where a default English and Mandarin router sends English with a Mandarin accent, and Mandarin.

    EIGENVOX_CORPUS=DIR python -m benchmarks.accuracy.language_accents [BUNDLE] [--per-speaker 3]

The calls are recordings of `train` through a simulated telephone channel. They are by the speakers of speechocean762
that the bundle has not seen, and by as many unseen Mandarin speakers of Common Voice.
"""

from collections import defaultdict

from benchmarks.support.cli import create_parser, print_table, report_checks
from benchmarks.support.corpus import read_dataset, select_evenly
from benchmarks.support.routing import OUTCOME_TITLES, compute_outcome_percentages, route_stream, route_upload
from benchmarks.support.streams import simulate_calls
from eigenvox.engine.bundle import Bundle, hash_speaker_id
from eigenvox.engine.language.routing import Router
from eigenvox.engine.loading import DEFAULT_LANGUAGE_STARTER, load_language_system
from eigenvox.trainer.data.recording import Recording

MAX_MISROUTED_PERCENT = 3


def list_unseen_speakers(bundle: Bundle, language: str, corpus: str) -> list[list[Recording]]:
    """Return the recordings of each speaker of `language` in `corpus` who is not on the model card of `bundle`."""
    seen_speakers, recordings_by_speaker = set(bundle.header.card.seen_speakers), defaultdict(list)
    for row in read_dataset("train"):
        if (row.language, row.corpus) == (language, corpus) and hash_speaker_id(row.speaker) not in seen_speakers:
            recordings_by_speaker[row.speaker].append(row)
    return list(recordings_by_speaker.values())


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("bundle", nargs="?", default=DEFAULT_LANGUAGE_STARTER)
    parser.add_argument("--per-speaker", type=int, default=3, help="the most recordings of one speaker")
    arguments = parser.parse_args()
    system = load_language_system(Bundle.load(arguments.bundle))
    router = Router(routes={"en": "en", "zh": "zh"})
    accented_speakers = list_unseen_speakers(system.bundle, "en", "speechocean762")
    mandarin_speakers = select_evenly(list_unseen_speakers(system.bundle, "zh", "commonvoice"), len(accented_speakers))

    rows, misrouted_percentages = [["Language", "Speakers", "Calls", "Interface", *OUTCOME_TITLES]], []
    for language, speakers in (("en", accented_speakers), ("zh", mandarin_speakers)):
        calls = list(simulate_calls([row for speaker in speakers for row in speaker[: arguments.per_speaker]]))
        for interface, route_call in (("Upload", route_upload), ("Stream", route_stream)):
            percentages = compute_outcome_percentages([route_call(system, router, call) for call in calls], language)
            misrouted_percentages.append(percentages.misrouted)
            counts = str(len(speakers)), str(len(calls))
            rows.append([language, *counts, interface, *(f"{value:.1f}" for value in percentages)])
    print_table(rows)
    report_checks({"at most 3% are misrouted": max(misrouted_percentages) <= MAX_MISROUTED_PERCENT})


if __name__ == "__main__":
    main()
