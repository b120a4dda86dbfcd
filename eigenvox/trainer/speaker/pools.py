"""Divides calibration data into pools. Trials stay within a pool, and each pool has its own weight in the fit."""

from collections.abc import Sequence
from dataclasses import dataclass

from eigenvox.trainer.augmentation.recipe import AugmentationRecipe
from eigenvox.trainer.data.shards import Shard, augment_shards, filter_shards
from eigenvox.trainer.speaker.recipe import CorpusRecipe, SpeakerRecipe
from eigenvox.trainer.speaker.split import split_single_recording_speakers
from eigenvox.trainer.workspace import Workspace


@dataclass(frozen=True)
class CalibrationPool:
    shards: Sequence[Shard]
    options: CorpusRecipe


def build_pools(workspace: Workspace, shards: Sequence[Shard], recipe: SpeakerRecipe) -> list[CalibrationPool]:
    """Augment the labeled recordings of `shards`, and return their pools.

    Each corpus in the recipe's `calibration.corpora` is one pool. The other recordings make one pool, or two if many
    speakers have a single recording.
    """
    corpora = recipe.calibration.corpora
    augmentation = AugmentationRecipe(
        augmented_copy_count=recipe.calibration.augmented_copy_count,
        channel_simulation=recipe.calibration.channel_simulation,
    )
    labeled = filter_shards(shards, lambda recording: bool(recording.speaker))

    def select_corpus(corpus: str) -> list[Shard]:
        selected = filter_shards(labeled, lambda recording: recording.corpus == corpus)
        return augment_shards(workspace, selected, augmentation, recipe.seed) if corpora[corpus].augment else selected

    unlisted = filter_shards(labeled, lambda recording: recording.corpus not in corpora)
    parts = split_single_recording_speakers(augment_shards(workspace, unlisted, augmentation, recipe.seed))
    pools = [CalibrationPool(part, CorpusRecipe()) for part in parts]
    pools += [CalibrationPool(select_corpus(corpus), options) for corpus, options in corpora.items()]
    return [pool for pool in pools if pool.shards]
