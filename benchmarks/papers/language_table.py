"""The language table of `benchmarks.papers.tables`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax

from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.backend.language_metrics import compute_cavg
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.language.extractor import SCORES_KEY, compute_mean_vectors
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.train import read_recipe, train
from eigenvox.trainer.workspace import Workspace
from tests.support.recipes import override_recipe

TEST_SECONDS = (10, 3)

SMALL = {"extractor.gmm.gaussians": 256, "extractor.eigenchannels.test_gaussians": None}
NO_CHANNELS, NO_MMI = {"extractor.eigenchannels": None}, {"extractor.mmi": None}
MODEL_DOMAIN = SMALL | NO_MMI | {"extractor.eigenchannels.domain": "model"}
ROWS = {
    "Baseline": SMALL | NO_CHANNELS | NO_MMI,
    "Model domain, languages as classes": MODEL_DOMAIN | {"extractor.eigenchannels.classes": "language"},
    "Model domain, language-by-corpus classes": MODEL_DOMAIN,
    "Feature domain": SMALL | NO_MMI,
    "MMI": SMALL | NO_CHANNELS,
    "Feature domain and MMI": SMALL,
    "The same at 2048 Gaussians, tests compensated at 256": {},
}


def iter_language_rows(workspace: Workspace, corpus_directory: Path) -> Iterator[Sequence[str]]:
    yield [
        "C_avg in %, 256 Gaussians",
        *(f"{seconds} s, {kind}" for seconds in TEST_SECONDS for kind in ("raw", "calibrated")),
    ]
    base_recipe = read_recipe("hubeika-2008-language")
    recordings, calibration, tests = (
        read_manifest(corpus_directory / f"{part}.csv", "language")
        for part in ("train", "language-calibration", "language-eval-phone")
    )
    codes, labels = np.unique([test.language for test in tests], return_inverse=True)
    calls = [(audio.read_samples(), audio.sample_rate) for audio in (decode_audio(test.path) for test in tests)]
    for title, overrides in ROWS.items():
        system = LanguageSystem.load(train(override_recipe(base_recipe, overrides), recordings, calibration, workspace))
        costs = []
        for seconds in TEST_SECONDS:
            voiceprints = [
                system.extractor.extract([samples[: seconds * sample_rate]], sample_rate)
                for samples, sample_rate in calls
            ]
            raw_posteriors = softmax(
                np.array([get_raw_scores(system, voiceprint, codes.tolist()) for voiceprint in voiceprints]), axis=1
            )
            costs += [
                compute_cavg(raw_posteriors, labels),
                compute_cavg(system.compute_posteriors(voiceprints, codes.tolist()), labels),
            ]
        yield [title, *(f"{100 * cost:.1f}" for cost in costs)]


def get_raw_scores(system: LanguageSystem, voiceprint: Voiceprint, codes: Sequence[str]) -> list[float]:
    """Return the GMMs' log-likelihood ratios per frame, before the back end."""
    if not voiceprint.has_enough_speech:
        return [0.0] * len(codes)
    scores = dict(
        zip(system.stages[0].extractor.languages, compute_mean_vectors(voiceprint.stats)[SCORES_KEY], strict=True)
    )
    return [scores[code] for code in codes]
