"""Fits a starter's calibration coefficients, and cross-validates them over the speakers of the bank calls.

    EIGENVOX_CORPUS=DIR python -m benchmarks.accuracy.calibration RECIPE REUSED_BUNDLE CACHE_DIRECTORY

The starters are calibrated partly on `bank-dev`, so their figures on it are optimistic. Here its speakers are divided
into `GROUP_COUNT` groups. For each pair of groups the calibration is fitted without them, and scores their whole calls.
"""

import argparse
import os
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from eigenvox.engine.backend.metrics import compute_eer
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.margin import estimate_margins
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.evaluation.trials import generate_default_trials, get_speaker_indices
from eigenvox.trainer.speaker.calibration import fit_coefficients
from eigenvox.trainer.speaker.calibration_terms import CalibrationTerms
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.speaker.train import prepare_recalibration_data, train_speaker_system
from eigenvox.trainer.speaker.trials import ScoredTrials, extract_pool_crops, score_trials
from eigenvox.trainer.train import read_recipe
from eigenvox.trainer.workspace import open_workspace

CALIBRATION_SETS = ("speaker-calibration", "speaker-calibration-languages", "bank-dev", "language-calibration")
BANK_CORPUS = "harper-valley"
GROUP_COUNT = 4


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("reused_bundle")
    parser.add_argument("cache_directory", type=Path)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    corpus_directory, recipe = Path(os.environ["EIGENVOX_CORPUS"]), read_recipe(arguments.recipe)
    recordings = [
        row for name in CALIBRATION_SETS for row in read_manifest(corpus_directory / f"{name}.csv", "speaker")
    ]

    with open_workspace(arguments.cache_directory, arguments.workers) as workspace:
        bundle = train_speaker_system(recipe, [], recordings, workspace, Bundle.load(arguments.reused_bundle))
        system = SpeakerSystem.load(bundle)
        pools = {
            pool.shards[0].recordings[0].corpus: (
                extract_pool_crops(workspace, pool.shards, system.extractor, recipe.calibration, recipe.seed),
                pool.options,
            )
            for pool in prepare_recalibration_data(recipe, [], recordings, workspace)
        }
    for name, coefficient in SpeakerRecipe.from_bundle(system.bundle).calibration.coefficients.items():
        print(f'"{name}" = {coefficient:.4g}')
    print_cross_validated_rates(system, pools)


def print_cross_validated_rates(system, pools):
    """`pools` maps each corpus to its crops' voiceprints and its options."""
    recipe, terms = (
        SpeakerRecipe.from_bundle(system.bundle),
        CalibrationTerms.from_recipe(SpeakerRecipe.from_bundle(system.bundle)),
    )

    def score_pool(crops, options):
        return score_trials(crops, system.scorers, recipe.seed, options.target_weight, options.impostor_weight)

    other_trials = [score_pool(*pool) for corpus, pool in pools.items() if corpus != BANK_CORPUS]
    calls, bank_options = pools[BANK_CORPUS]
    recordings, voiceprints = [call.recording for call in calls], [call.tests[-1] for call in calls]
    speakers = get_speaker_indices(recordings)
    models, tests = system.enroll([[voiceprint] for voiceprint in voiceprints]), system.prepare_tests(voiceprints)
    llr_sums, fold_counts = np.zeros((2, len(calls), len(calls)))
    for fold in combinations(range(GROUP_COUNT), 2):
        is_held_out = np.isin(speakers % GROUP_COUNT, fold)
        bank_trials = score_pool([calls[index] for index in np.flatnonzero(~is_held_out)], bank_options)
        trials = ScoredTrials.concatenate([*other_trials, bank_trials])
        calibration = terms.build_calibration(fit_coefficients(trials, terms, recipe.calibration.prior))
        is_in_fold = np.outer(is_held_out, is_held_out)
        llr_sums += is_in_fold * replace(system, calibration=calibration).compute_llr(models, tests)
        fold_counts += is_in_fold

    pairs, first_calls = generate_default_trials(recordings), np.unique(speakers, return_index=True)[1]
    for title, llrs in (
        ("fitted on all", system.compute_llr(models, tests)),
        ("cross-validated", llr_sums / fold_counts),
    ):
        scores = llrs[pairs.model, pairs.test]
        margins = np.full(len(calls), np.nan)
        margins[first_calls] = estimate_margins(llrs[np.ix_(first_calls, first_calls)]).speaker_margins
        in_gallery = np.isin(pairs.model, first_calls) & ~np.isin(pairs.test, first_calls)
        gallery_scores = (scores - margins[pairs.model])[in_gallery]
        print(
            f"{title}: EER {100 * compute_eer(scores[pairs.is_target], scores[~pairs.is_target]):.1f}%; "
            f"{format_rates(scores, pairs.is_target)}; "
            f"with the margin, {format_rates(gallery_scores, pairs.is_target[in_gallery])}"
        )


def format_rates(llrs, is_target):
    is_accepted = llrs >= Costs().threshold
    miss_rate, false_accept_rate = 1 - is_accepted[is_target].mean(), is_accepted[~is_target].mean()
    return f"not accepted {miss_rate:.0%}, false accepts {false_accept_rate:.2%}"


if __name__ == "__main__":
    main()
