"""Adds accent models to a trained language bundle. Each is estimated as an enrolled language is."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

from eigenvox.engine.bundle import Bundle, hash_speaker_id
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.language.models import LanguageModels
from eigenvox.engine.language.stage import ACCENTS_PREFIX, LanguageStage
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import list_recordings, prepare_shards
from eigenvox.trainer.language.labels import get_speaker_label
from eigenvox.trainer.language.recipe import AccentRecipe, LanguageRecipe
from eigenvox.trainer.language.stage_data import extract_stage_data
from eigenvox.trainer.workspace import Workspace

CARD_SEPARATOR = "; accents: "


def add_accents(
    bundle: Bundle, recipe: LanguageRecipe, recordings: Sequence[Recording], workspace: Workspace
) -> Bundle:
    """Return `bundle` with the accents of `recipe` instead of its own. An accent without `recordings` is skipped."""
    stage, card = LanguageStage.load(bundle), bundle.header.card
    models, descriptions, speaker_hashes = [], [], set(card.seen_speakers)
    for accent in recipe.accents:
        if accent.language not in stage.built_in_models.codes:
            raise RecipeError(f"accents names {accent.language}, which is not a language of {recipe.name}.")
        if not (selected := _select_recordings(recordings, accent)):
            message = f"Not training an accent: no recording has language {accent.language} and corpus {accent.corpus}"
            workspace.console.print(message, markup=False)
            continue
        shards = prepare_shards(workspace, selected, recipe.extractor.preprocessing, recipe.augmentation, recipe.seed)
        shards = [replace(shard, copies=shard.copies[-1:]) for shard in shards]  # an augmented copy, if there is one
        segment_seconds = [max(recipe.sampling.training_segment_seconds)]
        data = extract_stage_data(bundle, stage, shards, segment_seconds, recipe.seed, workspace)
        models.append(stage.backend.enroll(accent.language, data.inputs))
        descriptions.append(f"{accent.language} from {len(data.speakers)} speakers of {accent.corpus}")
        speaker_hashes |= {hash_speaker_id(row.speaker) for row in list_recordings(shards) if row.speaker}

    arrays = {name: array for name, array in bundle.arrays.items() if not name.startswith(f"{ACCENTS_PREFIX}.")}
    trained_on = card.trained_on.partition(CARD_SEPARATOR)[0]
    if models:
        arrays |= LanguageModels.concatenate(models).to_arrays(ACCENTS_PREFIX)
        trained_on += CARD_SEPARATOR + ", ".join(descriptions)
    card = card.model_copy(update={"trained_on": trained_on, "seen_speakers": sorted(speaker_hashes), "measured": []})
    return Bundle.create(recipe, arrays, card, bundle.header.extractor_fingerprint)


def _select_recordings(recordings: Sequence[Recording], accent: AccentRecipe) -> list[Recording]:
    """Return the first recording of each speaker that `accent` trains on."""
    recording_by_speaker: dict[str, Recording] = {}
    for recording in recordings:
        speaker = get_speaker_label(recording)
        is_held_out = accent.hold_out_half and zlib.crc32(speaker.encode()) % 2 == 0
        if (recording.language, recording.corpus) == (accent.language, accent.corpus) and not is_held_out:
            recording_by_speaker.setdefault(speaker, recording)
    return list(recording_by_speaker.values())
