"""`eigenvox train`: read the recipe and the data, train, and credit the corpora."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import RecipeError
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.language.cascade import train_cascade
from eigenvox.trainer.language.recipe import CascadeRecipe, LanguageRecipe
from eigenvox.trainer.language.train import train_language_system
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.speaker.train import train_speaker_system
from eigenvox.trainer.workspace import Workspace

type Recipe = SpeakerRecipe | LanguageRecipe | CascadeRecipe

RECIPE_DIRECTORY = Path(__file__).parents[1] / "recipes"
CREDITS_PATH = Path(__file__).with_name("credits.toml")


def read_recipe(name_or_path: str | Path) -> Recipe:
    """Parse the shipped recipe of that name, or else the TOML file at that path. Raises `RecipeError`."""
    shipped_paths = {path.stem: path for path in RECIPE_DIRECTORY.glob("*.toml")}
    path = shipped_paths.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise RecipeError(f"{path} is neither a recipe file nor one of: {', '.join(sorted(shipped_paths))}.")
    try:
        settings = {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if settings.get("task") not in ("speaker", "language"):
            raise RecipeError(f'{path} must begin with task = "speaker" or task = "language".')
        language_type = CascadeRecipe if "stages" in settings else LanguageRecipe
        recipe_type = SpeakerRecipe if settings["task"] == "speaker" else language_type
        recipe: Recipe = recipe_type.model_validate(settings, by_name=False, context={"directory": path.parent})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RecipeError(f"{path} is not TOML in UTF-8: {error}") from error
    except ValidationError as error:
        messages = (f"{'.'.join(map(str, item['loc'])) or 'recipe'}: {item['msg']}" for item in error.errors())
        raise RecipeError(f"{path}: {'; '.join(messages)}") from error
    return recipe


def train(
    recipe: Recipe,
    recordings: Sequence[Recording],
    calibration: Sequence[Recording] | None,
    workspace: Workspace,
    reused_bundle: Bundle | None = None,
) -> Bundle:
    """Train `recipe` on `recordings`, and credit their corpora. It can take parts of `reused_bundle`."""
    if recipe.task == "speaker":
        bundle = train_speaker_system(recipe, recordings, calibration, workspace, reused_bundle)
    elif isinstance(recipe, LanguageRecipe):
        bundle = train_language_system(recipe, recordings, calibration, workspace, reused_bundle)
    elif reused_bundle:
        raise RecipeError(f"{recipe.name} is a cascade, which takes no --reuse: it reuses the bundles in its stages.")
    else:
        bundle = train_cascade(recipe, calibration or recordings, workspace)
    credit_by_name = tomllib.loads(CREDITS_PATH.read_text(encoding="utf-8"))
    corpora = {recording.corpus for recording in (*recordings, *(calibration or ())) if recording.corpus}
    credits = [*bundle.header.card.credits, *(credit_by_name.get(name, name) for name in sorted(corpora))]
    return bundle.with_card(credits=list(dict.fromkeys(credits)))
