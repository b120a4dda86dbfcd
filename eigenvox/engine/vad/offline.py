"""The papers' offline VAD, which needs the whole recording (Hubeika 2008, 6.1.4; ATVS 2010, 3)."""

import numpy as np
from pydantic import Field

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.options import Options
from eigenvox.engine.vad.energy import compute_energy_mask, compute_frame_energy_db, drop_quiet_segments


class OfflineVadOptions(Options):
    # speech must also pass the energy VAD
    use_energy_vad: bool = Field(True, validation_alias="second_detector", serialization_alias="second_detector")
    # the energy VAD's threshold: 0 at the mean of the quiet frames, 1 at that of the loud frames
    energy_threshold_fraction: float = Field(
        0.15, ge=0, le=1, validation_alias="energy_rise", serialization_alias="energy_rise"
    )
    range_db: float | None = Field(30, gt=0)  # drop segments this far below the loudest speech frame
    # crosstalk suppression; applies when one of two channels is requested
    crosstalk_margin_db: float | None = Field(
        3, ge=0, validation_alias="other_party_db", serialization_alias="other_party_db"
    )


def apply_offline_vad(speech: Mask, samples: Floats, sample_rate: int, options: OfflineVadOptions) -> Mask:
    """Return the frames of the mask `speech`, from `detect_speech(samples)`, that also pass the offline tests."""
    energy_db = compute_frame_energy_db(samples, sample_rate)[: len(speech)]
    if options.use_energy_vad:
        speech = np.logical_and(speech, compute_energy_mask(energy_db, options.energy_threshold_fraction))
    return drop_quiet_segments(speech, energy_db, options.range_db) if options.range_db else speech
