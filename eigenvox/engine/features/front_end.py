"""The GMM front end: speech samples to normalized cepstral features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from eigenvox.engine.arrays import Floats
from eigenvox.engine.bundle.parameters import Key, Parameters
from eigenvox.engine.features.deltas import append_deltas
from eigenvox.engine.features.mfcc import MfccOptions, compute_cepstra, compute_spectra, get_mel_filters
from eigenvox.engine.features.rasta import apply_rasta
from eigenvox.engine.features.shifted_deltas import ShiftedDeltaOptions, compute_shifted_deltas
from eigenvox.engine.features.vtln import VtlnOptions, select_warp_index
from eigenvox.engine.features.warping import warp_features
from eigenvox.engine.features.wiener import WienerOptions, compute_wiener_gains
from eigenvox.engine.gmm.diag_gmm import DiagGmm
from eigenvox.engine.gmm.feature_domain import FeatureCompensation
from eigenvox.engine.options import Options

STD_FLOOR = 1e-3


class HldaOptions(Options):
    dimensions: int = Field(39, ge=1)
    gaussians: int = Field(256, ge=2)  # each Gaussian is one HLDA class
    iterations: int = Field(20, ge=1)


class FrontEndOptions(Options):
    """The stages of the front end, in the order in which they run.

    `vtln` and `hlda` include their training keys, because the GMM component's fingerprint covers every key here.
    """

    wiener: WienerOptions | None = None
    vtln: VtlnOptions | None = None
    mfcc: MfccOptions = MfccOptions()
    subtract_mean: bool = True
    rasta_pole: float | None = Field(None, gt=0, lt=1)
    unit_variance: bool = False
    warp_seconds: float = Field(0, ge=0, le=10)
    deltas: int = Field(2, ge=0, le=3)
    delta_half_window: int = Field(2, ge=1, le=9, validation_alias="delta_reach", serialization_alias="delta_reach")
    # compute deltas first, so that CMN, RASTA, variance normalization and warping apply to them too
    normalize_deltas: bool = Field(False, validation_alias="normalise_deltas", serialization_alias="normalise_deltas")
    shifted_deltas: ShiftedDeltaOptions | None = None
    hlda: HldaOptions | None = None


@dataclass(frozen=True, eq=False)
class FrontEnd(Parameters):
    """The trained parameters of the front end."""

    vtln_reference: Annotated[DiagGmm | None, Key("vtln_reference")] = None
    hlda: Annotated[Floats | None, Key("hlda")] = None  # [input dimensions, output dimensions]
    compensation: Annotated[FeatureCompensation | None, Key("compensation")] = None

    def compute_features(self, speech: Floats, sample_rate: int, options: FrontEndOptions) -> Floats:
        """Return the features [frames, dimensions] of the mono samples `speech`, at `sample_rate` Hz."""
        spectra = _compute_denoised_spectra(speech, sample_rate, options)
        factor = 1.0
        if options.vtln and self.vtln_reference:
            candidates = _iter_vtln_candidates(spectra, sample_rate, options, options.vtln)
            factor = options.vtln.grid[select_warp_index(candidates, self.vtln_reference)]
        frames = _compute_features(spectra, sample_rate, options, factor)
        if self.hlda is not None:
            frames = frames @ self.hlda
        return self.compensation(frames) if self.compensation else frames


def compute_vtln_candidates(speech: Floats, sample_rate: int, options: FrontEndOptions, vtln: VtlnOptions) -> Floats:
    """Return the subsampled features of `speech` under each VTLN warp factor: [factors, frames, dimensions]."""
    return np.stack(
        list(_iter_vtln_candidates(_compute_denoised_spectra(speech, sample_rate, options), sample_rate, options, vtln))
    )


def _iter_vtln_candidates(
    spectra: Floats, sample_rate: int, options: FrontEndOptions, vtln: VtlnOptions
) -> Iterator[Floats]:
    # Variance normalization replaces the Jacobian: without it, the factor that shrinks the cepstra most would be
    # selected.
    scoring_options = options.model_copy(update={"subtract_mean": True, "unit_variance": True, "warp_seconds": 0})
    return (
        _compute_features(spectra, sample_rate, scoring_options, factor)[:: vtln.frame_step] for factor in vtln.grid
    )


def _compute_denoised_spectra(speech: Floats, sample_rate: int, options: FrontEndOptions) -> Floats:
    spectra = compute_spectra(speech, sample_rate, options.mfcc)
    if options.wiener and options.mfcc.exponent == 1:
        spectra *= compute_wiener_gains(np.square(spectra), options.wiener)
    elif options.wiener:
        spectra *= np.square(compute_wiener_gains(spectra, options.wiener))
    return spectra


def _compute_features(spectra: Floats, sample_rate: int, options: FrontEndOptions, vtln_factor: float) -> Floats:
    statics = compute_cepstra(spectra, get_mel_filters(sample_rate, options.mfcc, vtln_factor), options.mfcc)
    if options.normalize_deltas:
        frames = _normalize_features(append_deltas(statics, options.deltas, options.delta_half_window), options)
    else:
        frames = append_deltas(_normalize_features(statics, options), options.deltas, options.delta_half_window)
    if options.shifted_deltas:
        return np.concatenate(
            [frames, compute_shifted_deltas(frames[:, : statics.shape[1]], options.shifted_deltas)], axis=1
        )
    return frames


def _normalize_features(frames: Floats, options: FrontEndOptions) -> Floats:
    if options.subtract_mean:
        frames -= frames.mean(axis=0)
    if options.rasta_pole:
        frames = apply_rasta(frames, options.rasta_pole)
    if options.unit_variance:
        frames /= np.maximum(frames.std(axis=0), STD_FLOOR)
    if options.warp_seconds:
        frames = warp_features(frames, round(options.warp_seconds * 500 / options.mfcc.hop_ms))
    return frames
