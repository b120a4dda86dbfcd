"""Trains the front end's parameters: the VTLN reference GMM and the HLDA projection."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.features.front_end import FrontEnd, FrontEndOptions, HldaOptions, compute_vtln_candidates
from eigenvox.engine.features.vtln import VtlnOptions, select_warp_index
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.gmm.top_n import select_top_gaussians
from eigenvox.trainer.data.shards import Shard
from eigenvox.trainer.gmm.em import ITERATIONS_PER_SPLIT, accumulate_gmm_stats, gmm_m_step, train_gmm
from eigenvox.trainer.gmm.hlda import ClassScatter, estimate_hlda
from eigenvox.trainer.gmm.recipe import UbmRecipe
from eigenvox.trainer.gmm.ubm import MAX_SAMPLED_SECONDS, sample_frames
from eigenvox.trainer.workspace import CacheEntry, Workspace


def train_front_end(workspace: Workspace, shards: Sequence[Shard], options: UbmRecipe, seed: int) -> FrontEnd:
    """Train the stages that `options.front_end` enables, on `shards`."""
    front_end, stages = FrontEnd(), options.front_end
    if stages.vtln:
        front_end = FrontEnd(train_vtln_reference(workspace, shards, stages, stages.vtln, seed))
    if stages.hlda:
        frames = sample_frames(workspace, shards, options, seed, front_end)
        front_end = replace(front_end, hlda=train_hlda(workspace, frames, stages.hlda))
    return front_end


def train_vtln_reference(
    workspace: Workspace, shards: Sequence[Shard], options: FrontEndOptions, vtln: VtlnOptions, seed: int
) -> DiagGmm:
    """Speaker-adaptive training: alternately select each recording's warp factor and re-estimate the GMM."""
    seconds = sum(len(shard.copies) * np.minimum(shard.seconds, MAX_SAMPLED_SECONDS).sum() for shard in shards)
    fraction = float(min(1, vtln.training_frames * vtln.frame_step * options.mfcc.hop_ms / 1000 / seconds))
    candidates = workspace.map("VTLN: warping", extract_vtln_candidates, shards, options, vtln, fraction, seed)
    frames = workspace.map("", select_warped_frames, candidates, None)
    reference = train_gmm(workspace, frames, vtln.gaussians, ITERATIONS_PER_SPLIT)
    for round_number in range(1, vtln.rounds + 1):
        label = f"VTLN, round {round_number} of {vtln.rounds}"
        frames = workspace.map(label, select_warped_frames, candidates, reference)
        reference = _reestimate_gmm(workspace, frames, reference)
    return reference


def _reestimate_gmm(workspace: Workspace, frames: Sequence[CacheEntry[Floats]], gmm: DiagGmm) -> DiagGmm:
    def run_em_step() -> DiagGmm:
        return gmm_m_step(workspace.map_reduce("", accumulate_gmm_stats, frames, gmm))

    return workspace.run_cached("vtln_reference", (frames, gmm), run_em_step)


def extract_vtln_candidates(
    shard: Shard, options: FrontEndOptions, vtln: VtlnOptions, fraction: float, seed: int
) -> list[Floats]:
    """Return features [factors, frames, D] for a random `fraction` of the utterances, and always the first."""
    rng = shard.create_rng(seed)
    return [
        compute_vtln_candidates(
            utterance.crop(MAX_SAMPLED_SECONDS, rng).speech, shard.preprocessing.sample_rate, options, vtln
        )
        for index, utterance in enumerate(shard.iter_utterances())
        if rng.random() < fraction or not index
    ]


def select_warped_frames(utterances: CacheEntry[list[Floats]], reference: DiagGmm | None) -> Floats:
    """Concatenate each utterance's features at its best warp factor, or at factor 1 if `reference` is None."""
    return np.concatenate(
        [
            candidates[select_warp_index(candidates, reference) if reference else len(candidates) // 2]
            for candidates in utterances.load()
        ]
    )


def train_hlda(workspace: Workspace, frames: Sequence[CacheEntry[Floats]], options: HldaOptions) -> Floats:
    """Return the HLDA projection. Its classes are the Gaussians of a GMM trained on the unprojected `frames`."""
    if options.dimensions > (available := frames[0].load().shape[1]):
        raise RecipeError(f"HLDA cannot keep {options.dimensions} dimensions, as the features have {available}.")
    gmm = train_gmm(workspace, frames, options.gaussians, ITERATIONS_PER_SPLIT)

    def estimate() -> Floats:
        scatter = workspace.map_reduce("HLDA", accumulate_class_scatter, frames, gmm)
        return estimate_hlda(scatter, options.dimensions, options.iterations)

    return workspace.run_cached("hlda", (frames, gmm, options), estimate)


def accumulate_class_scatter(frames: CacheEntry[Floats], gmm: DiagGmm) -> ClassScatter:
    loaded = frames.load()
    return ClassScatter.from_frames(loaded, select_top_gaussians(gmm, loaded, 1)[0][:, 0], len(gmm.weights))
