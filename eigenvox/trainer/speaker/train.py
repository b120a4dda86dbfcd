"""Trains a speaker bundle from labeled recordings: the extractor, then the scorers, then the calibration."""

from collections.abc import Sequence

from eigenvox.engine.bundle import Bundle, ModelCard, hash_speaker_id
from eigenvox.engine.bundle.self_test import compute_reference_output
from eigenvox.engine.errors import DataError
from eigenvox.engine.speaker.extractor import SpeakerExtractor
from eigenvox.engine.speaker.normalized_scorer import NormalizedScorer
from eigenvox.engine.speaker.system import serialize_backend
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import (
    Shard,
    augment_shards,
    drop_speed_perturbed,
    filter_shards,
    list_recordings,
    read_shards,
)
from eigenvox.trainer.speaker.calibration import fit_coefficients
from eigenvox.trainer.speaker.calibration_terms import CalibrationTerms
from eigenvox.trainer.speaker.components import (
    load_pretrained_components,
    require_training_dependencies,
    train_extractor,
)
from eigenvox.trainer.speaker.pools import CalibrationPool, build_pools
from eigenvox.trainer.speaker.recipe import CorpusRecipe, SpeakerRecipe
from eigenvox.trainer.speaker.registry import train_scorer
from eigenvox.trainer.speaker.reuse import ReusedParts
from eigenvox.trainer.speaker.split import select_held_out_speakers, validate_calibration_data, validate_training_data
from eigenvox.trainer.speaker.trials import ScoredTrials, extract_pool_crops, score_trials
from eigenvox.trainer.workspace import Workspace

MIN_UNSCALED_SPEAKERS = 20  # with fewer calibration speakers, the LLRs are overconfident and are scaled toward 0


def train_speaker_system(
    recipe: SpeakerRecipe,
    recordings: Sequence[Recording],
    calibration_recordings: Sequence[Recording] | None,
    workspace: Workspace,
    reused_bundle: Bundle | None = None,
) -> Bundle:
    """Return the bundle that `recipe` describes.

    Without `calibration_recordings`, speakers are held out of `recordings` for calibration. Components and scorers
    that `reused_bundle` has with the same settings are taken from it. If that leaves nothing to train, `recordings`
    are not decoded, and without `calibration_recordings` the recipe's own `coefficients` are the calibration.
    """
    terms = CalibrationTerms.from_recipe(recipe)
    recipe, pretrained_components = load_pretrained_components(recipe)
    reused = ReusedParts.from_bundle(reused_bundle, recipe) if reused_bundle else ReusedParts()
    require_training_dependencies(recipe, reused.components)

    training_shards: list[Shard] = []
    if reused.is_complete(recipe):
        pools = prepare_recalibration_data(recipe, recordings, calibration_recordings, workspace)
    else:
        training_shards, pools = prepare_data(recipe, recordings, calibration_recordings, workspace)
    extractor = train_extractor(workspace, training_shards, recipe, reused.components | pretrained_components)
    normalized_scorers = [
        reused.normalized_scorers.get(index) or train_scorer(workspace, training_shards, extractor, options, recipe)
        for index, options in enumerate(recipe.scorers)
    ]
    coefficients = recipe.calibration.coefficients
    if pools:
        coefficients = _fit_on_pools(workspace, pools, extractor, normalized_scorers, recipe, terms)
    if recipe.calibration.coefficients:
        options = recipe.calibration.model_copy(update={"coefficients": coefficients})
        recipe = recipe.model_copy(update={"calibration": options})

    arrays = extractor.to_arrays() | compute_reference_output(extractor.select_self_tested())
    arrays |= serialize_backend(normalized_scorers, terms.build_calibration(coefficients))
    card = _build_card(training_shards, [shard for pool in pools for shard in pool.shards], reused.card)
    return Bundle.create(recipe, arrays, card, reused.extractor_fingerprint)


def prepare_data(
    recipe: SpeakerRecipe,
    recordings: Sequence[Recording],
    calibration_recordings: Sequence[Recording] | None,
    workspace: Workspace,
) -> tuple[list[Shard], list[CalibrationPool]]:
    """Decode and augment the recordings, and return the training shards and the calibration pools."""
    _split_and_validate(recipe, recordings, calibration_recordings)  # fails before any audio is decoded
    shards = _read_shards(workspace, recordings, recipe)
    calibration_shards = _read_shards(workspace, calibration_recordings, recipe) if calibration_recordings else []
    held_out = _split_and_validate(
        recipe, list_recordings(shards), list_recordings(calibration_shards) if calibration_recordings else None
    )
    pools = build_pools(workspace, calibration_shards, recipe)
    shards = augment_shards(workspace, shards, recipe.augmentation, recipe.seed)
    if held_out_shards := filter_shards(shards, lambda recording: recording.speaker in held_out):
        pools.append(CalibrationPool([drop_speed_perturbed(shard) for shard in held_out_shards], CorpusRecipe()))
    return filter_shards(shards, lambda recording: recording.speaker not in held_out), pools


def prepare_recalibration_data(
    recipe: SpeakerRecipe,
    recordings: Sequence[Recording],
    calibration_recordings: Sequence[Recording] | None,
    workspace: Workspace,
) -> list[CalibrationPool]:
    """Return the calibration pools when nothing is trained. The training `recordings` must share no speaker."""
    if calibration_recordings:
        shards = _read_shards(workspace, calibration_recordings, recipe)
        validate_calibration_data(list_recordings(shards), recordings)
        return build_pools(workspace, shards, recipe)
    if not recipe.calibration.coefficients:
        raise DataError("Every trained part is reused, so no speakers can be held out of training. Give --calibration.")
    return []


def _read_shards(workspace: Workspace, recordings: Sequence[Recording], recipe: SpeakerRecipe) -> list[Shard]:
    return read_shards(workspace, recordings, recipe.extractor.preprocessing, recipe.extractor.campplus is not None)


def _split_and_validate(
    recipe: SpeakerRecipe, recordings: Sequence[Recording], calibration_recordings: Sequence[Recording] | None
) -> set[str]:
    """Return the speakers of `recordings` to hold out for calibration."""
    held_out = select_held_out_speakers(recipe, recordings, calibration_recordings)
    validate_training_data(recipe, recordings, held_out)
    if calibration_recordings is not None:
        validate_calibration_data(calibration_recordings, recordings)
    return held_out


def _fit_on_pools(
    workspace: Workspace,
    pools: Sequence[CalibrationPool],
    extractor: SpeakerExtractor,
    normalized_scorers: Sequence[NormalizedScorer],
    recipe: SpeakerRecipe,
    terms: CalibrationTerms,
) -> dict[str, float]:
    """Return the coefficients of `terms`, scaled toward 0 if the pools have few speakers."""
    parts = []
    for pool in pools:
        crops = extract_pool_crops(workspace, pool.shards, extractor, recipe.calibration, recipe.seed)
        parts.append(
            score_trials(
                crops, normalized_scorers, recipe.seed, pool.options.target_weight, pool.options.impostor_weight
            )
        )
    trials = ScoredTrials.concatenate(parts)
    if trials.is_target.all() or not trials.is_target.any():
        raise DataError("The weights in calibration.corpora leave no target trials or no impostor trials.")
    speaker_count = len({recording.speaker for pool in pools for recording in list_recordings(pool.shards)})
    if speaker_count < MIN_UNSCALED_SPEAKERS:
        workspace.console.print(f"Only {speaker_count} speakers calibrate the bundle, so its LLRs are scaled toward 0.")
    factor = min(1, speaker_count / MIN_UNSCALED_SPEAKERS)
    return {name: factor * value for name, value in fit_coefficients(trials, terms, recipe.calibration.prior).items()}


def _build_card(
    training_shards: Sequence[Shard], calibration_shards: Sequence[Shard], reused_card: ModelCard
) -> ModelCard:
    speakers = {recording.speaker for recording in list_recordings([*training_shards, *calibration_shards])} - {""}
    trained_on = [reused_card.trained_on, _describe_shards(training_shards)]
    return ModelCard(
        trained_on="; then ".join(filter(None, trained_on)),
        calibrated_on=_describe_shards(calibration_shards) or "the data behind the recipe's coefficients",
        credits=reused_card.credits,
        seen_speakers=sorted({*map(hash_speaker_id, speakers), *reused_card.seen_speakers}),
    )


def _describe_shards(shards: Sequence[Shard]) -> str:
    if not shards:
        return ""
    recordings = list_recordings(shards)
    speakers = {recording.speaker for recording in recordings} - {""}
    hours = sum(sum(shard.seconds) for shard in shards) / 3600
    copy_count = max(len(shard.copies) for shard in shards) - 1
    copies = f", with up to {copy_count} copies of each through simulated telephone channels" if copy_count else ""
    return f"{len(recordings):,} recordings of {len(speakers):,} speakers, {hours:.1f} h of speech{copies}"
