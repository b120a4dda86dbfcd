"""Trains one i-vector back end for each gender and type of channel (ATVS 2010, 4)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import DataError
from eigenvox.engine.speaker.condition_dependent import ConditionDependentScorer
from eigenvox.engine.speaker.gender import GenderClassifier, compute_unit_supervectors
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.trainer.gmm.eigenanalysis import compute_principal_directions
from eigenvox.trainer.speaker.cohort import train_cohort
from eigenvox.trainer.speaker.examples import Example, Examples, load_voiceprints, select_multi_recording_speakers
from eigenvox.trainer.speaker.recipe import ConditionDependentRecipe
from eigenvox.trainer.speaker.scorers import TrainingData, train_embedding_scorer
from eigenvox.trainer.speaker.split import MIN_SPEAKERS
from eigenvox.trainer.workspace import Workspace

GENDER_SPEAKER_COUNT = 1000  # the approximate number that train the gender classifier


@dataclass(frozen=True)
class ExampleSubset:
    shard: Examples
    rows: tuple[int, ...]

    def load(self) -> list[Example]:
        examples = self.shard.load()
        return [examples[row] for row in self.rows]


def train_condition_dependent_scorer(data: TrainingData, options: ConditionDependentRecipe) -> ConditionDependentScorer:
    genders = _train_gender_classifier(data.workspace, data.shards) if options.by_gender else None
    spaces = []
    for shards in _split_by_space(data.workspace, data.shards, options, genders):
        scorer = train_embedding_scorer(replace(data, shards=shards), options.space_scorer)
        cohort = train_cohort(data.workspace, shards, scorer, options.space_scorer.normalization, data.seed)
        spaces.append(NormalizedScorer(scorer, cohort))
    return ConditionDependentScorer(options, genders, tuple(spaces))


def _train_gender_classifier(workspace: Workspace, shards: Sequence[Examples]) -> GenderClassifier:
    entries = workspace.map("Genders", compute_speaker_supervectors, shards, -(-GENDER_SPEAKER_COUNT // len(shards)))
    supervectors, labels = (np.concatenate(column) for column in zip(*(entry.load() for entry in entries), strict=True))
    return fit_gender_classifier(supervectors, labels.tolist())


def fit_gender_classifier(supervectors: Floats, labels: Sequence[str]) -> GenderClassifier:
    """Fit to `labels` ("f", "m" or ""). With too few of either gender, split on the first principal component."""
    is_female, is_male = (np.array([label == gender for label in labels]) for gender in "fm")
    if min(is_female.sum(), is_male.sum()) < MIN_SPEAKERS:
        centered = supervectors - supervectors.mean(axis=0)
        projections = centered @ compute_principal_directions(centered, 1)[0]
        is_female = projections * (1 if projections[is_female].sum() >= projections[is_male].sum() else -1) > 0
        is_male = ~is_female
    means = supervectors[is_female].mean(axis=0), supervectors[is_male].mean(axis=0)
    direction = means[0] - means[1]
    return GenderClassifier(direction, float(direction @ (means[0] + means[1]) / 2))


def compute_speaker_supervectors(shard: Examples, count: int) -> tuple[Floats, list[str]]:
    """Return the mean supervector and the gender label of the `count` speakers with the most speech."""
    groups = sorted(
        _group_by_speaker(shard.load()).values(), key=lambda group: -sum(example.seconds for example in group)
    )[:count]
    supervectors = np.array([compute_unit_supervectors(load_voiceprints(group)).mean(axis=0) for group in groups])
    return supervectors, [group[0].recording.gender for group in groups]


def _split_by_space(
    workspace: Workspace,
    shards: Sequence[Examples],
    options: ConditionDependentRecipe,
    genders: GenderClassifier | None,
) -> list[list[ExampleSubset]]:
    """Return the examples of each of `options.spaces`."""
    assignments = [entry.load() for entry in workspace.map("Spaces", assign_spaces, shards, options.spaces, genders)]
    subsets = []
    for space_index, space in enumerate(options.spaces):
        speaker_count = sum(spaces[space_index][1] for spaces in assignments)
        if speaker_count < (min_count := max(MIN_SPEAKERS, options.space_scorer.lda + 1)):
            raise DataError(
                f"The space for {' '.join(filter(None, space))} speech needs {min_count} speakers with two recordings "
                f"or more, and has {speaker_count}. Add speakers or telephone lines, or change the recipe's spaces."
            )
        shard_rows = zip(shards, (spaces[space_index][0] for spaces in assignments), strict=True)
        subsets.append([ExampleSubset(shard, rows) for shard, rows in shard_rows if rows])
    return subsets


def assign_spaces(
    shard: Examples, spaces: Sequence[tuple[str, str]], genders: GenderClassifier | None
) -> list[tuple[tuple[int, ...], int]]:
    """Return, for each space, its example indices and its number of speakers with several recordings."""
    examples = shard.load()
    gender_by_example, is_telephone = {}, {}
    for group in _group_by_speaker(examples).values():
        voiceprints = load_voiceprints(group)
        gender = group[0].recording.gender or (
            "f" if genders and genders.compute_scores(voiceprints).sum() > 0 else "m"
        )
        for example, voiceprint in zip(group, voiceprints, strict=True):
            gender_by_example[id(example)], is_telephone[id(example)] = (
                gender,
                voiceprint.quality.condition == "telephone",
            )
    assignments = []
    for gender, condition in spaces:
        rows = tuple(
            row
            for row, example in enumerate(examples)
            if gender in ("", gender_by_example[id(example)])
            and (condition != "telephone" or is_telephone[id(example)])
        )
        assignments.append((rows, len(set(select_multi_recording_speakers([examples[row] for row in rows])[1]))))
    return assignments


def _group_by_speaker(examples: Sequence[Example]) -> dict[object, list[Example]]:
    groups: dict[object, list[Example]] = defaultdict(list)
    for example in examples:
        groups[example.speaker_label if example.recording.speaker else example.recording].append(example)
    return groups
