"""Labeled segments, as the back end of one trained stage sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.language.backend import BackendInputs, LanguageBackend
from eigenvox.engine.language.models import LanguageModels
from eigenvox.engine.language.stage import LanguageStage
from eigenvox.trainer.data.shards import Shard
from eigenvox.trainer.language.labels import Labels, get_speaker_label
from eigenvox.trainer.language.recipe import LanguageRecipe
from eigenvox.trainer.language.segments import ExtractorSpec, extract_segments
from eigenvox.trainer.workspace import Workspace


@dataclass(frozen=True, eq=False)
class StageData:
    """One row for each segment."""

    inputs: BackendInputs
    languages: Labels
    speakers: Labels

    def __getitem__(self, rows: Integers) -> StageData:
        return StageData(self.inputs[rows], self.languages[rows], self.speakers[rows])


def extract_stage_data(
    bundle: Bundle,
    stage: LanguageStage,
    shards: Sequence[Shard],
    segment_seconds: Sequence[float],
    seed: int,
    workspace: Workspace,
) -> StageData:
    """Run `stage`, which was loaded from `bundle`, on crops of `shards`. An equal `seed` gives equal crops."""
    arrays = {name: array for name, array in bundle.arrays.items() if name.startswith("extractor.")}
    spec = ExtractorSpec(LanguageRecipe.from_bundle(bundle).extractor, arrays)
    recordings, outputs, seconds = zip(*extract_segments(workspace, shards, spec, segment_seconds, seed), strict=True)
    inputs = stage.backend.compute_inputs(outputs, np.array(seconds, np.float32), stage.backend_configs)
    languages = np.array([recording.language for recording in recordings])
    return StageData(inputs, languages, np.array(list(map(get_speaker_label, recordings))))


def score_languages(backend: LanguageBackend, models: LanguageModels, inputs: BackendInputs, codes: Labels) -> Floats:
    """Return log-likelihoods [segments, codes]. A code without a model gets the segment's lowest score."""
    all_scores = backend.compute_log_likelihoods(inputs, models)
    columns = [models.codes.index(code) if code in models.codes else -1 for code in codes]
    scores: Floats = np.column_stack([all_scores, all_scores.min(axis=1)])[:, columns]
    return scores
