"""Where a default English and Spanish router sends a Spanish caller after an English prompt, with no hint.

    EIGENVOX_CORPUS=DIR python -m benchmarks.accuracy.language_prompts [BUNDLE]

Each Spanish call of `language-eval-phone` follows the start of one of its English calls, which stands for the prompt.
The calls are also routed without a prompt, and with `prompt_language` null, which shows what the mechanism changes.
"""

from itertools import cycle

import numpy as np

from benchmarks.support.cli import create_parser, print_table
from benchmarks.support.corpus import read_dataset, read_samples
from benchmarks.support.routing import OUTCOME_TITLES, compute_outcome_percentages, route_stream, route_upload
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.language.routing import Router
from eigenvox.engine.loading import DEFAULT_LANGUAGE_STARTER, load_language_system

PROMPT_SECONDS = (3, 5, 7)
CALLER_SECONDS = 10


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("bundle", nargs="?", default=DEFAULT_LANGUAGE_STARTER)
    system = load_language_system(Bundle.load(parser.parse_args().bundle))
    recordings, caller_length = read_dataset("language-eval-phone"), CALLER_SECONDS * TELEPHONE_SAMPLE_RATE
    english, spanish = (
        [read_samples(row)[:caller_length] for row in recordings if row.language == code] for code in ("en", "es")
    )
    pause = np.zeros(TELEPHONE_SAMPLE_RATE // 2, np.float32)
    prompts = (samples[: seconds * TELEPHONE_SAMPLE_RATE] for seconds in PROMPT_SECONDS for samples in english)
    prompted = [np.concatenate([prompt, pause, caller]) for prompt, caller in zip(prompts, cycle(spanish))]
    router = Router(routes={"en": "en", "es": "es"})
    conditions = (
        ("Prompt, then Spanish", prompted, "es", router),
        ("The same, `prompt_language` null", prompted, "es", router.model_copy(update={"prompt_language": None})),
        ("Spanish", spanish, "es", router),
        ("English", english, "en", router),
    )
    rows = [["Audio", "Calls", "Interface", *OUTCOME_TITLES]]
    for title, calls, language, condition_router in conditions:
        for interface, route_call in (("Upload", route_upload), ("Stream", route_stream)):
            routes = [route_call(system, condition_router, call) for call in calls]
            percentages = compute_outcome_percentages(routes, language)
            rows.append([title, str(len(calls)), interface, *(f"{value:.1f}" for value in percentages)])
    print_table(rows)


if __name__ == "__main__":
    main()
