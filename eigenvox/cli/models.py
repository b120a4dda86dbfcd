"""`eigenvox models`."""

from typing import Annotated

import typer

from eigenvox.app.download_progress import create_progress_printer

app = typer.Typer(help="The neural weights that bundles need.", no_args_is_help=True)


@app.command("fetch")
def fetch_models(
    bundles: Annotated[
        list[str] | None, typer.Argument(help="Bundle files or starter names. Default: those that a new store uses.")
    ] = None,
) -> None:
    """Download and verify the bundles' weights, and build their graphs. A failure does not stop the other bundles.

    Without arguments, an unavailable speaker starter is only a warning, because a new store falls back to the next.
    """
    from eigenvox.engine.bundle import Bundle
    from eigenvox.engine.errors import BundleError, WeightsUnavailableError
    from eigenvox.engine.language.system import LanguageSystem
    from eigenvox.engine.loading import DEFAULT_LANGUAGE_STARTER, DEFAULT_SPEAKER_STARTERS
    from eigenvox.engine.runtime.weights import fetch_bundle_weights
    from eigenvox.engine.speaker.system import SpeakerSystem

    has_failed = False
    for name in bundles or (*DEFAULT_SPEAKER_STARTERS, DEFAULT_LANGUAGE_STARTER):
        try:
            bundle = Bundle.load(name)
            paths = fetch_bundle_weights(bundle, create_progress_printer())
            (SpeakerSystem if bundle.header.task == "speaker" else LanguageSystem).load(bundle)
        except (BundleError, WeightsUnavailableError) as error:
            is_required = bool(bundles) or name not in DEFAULT_SPEAKER_STARTERS
            has_failed |= is_required
            typer.echo(f"{'Error' if is_required else 'Warning'}: {name} is not ready. {error}", err=True)
        else:
            typer.echo(f"{bundle.header.name} is ready, with {', '.join(map(str, paths)) or 'no weights to fetch'}")
    if has_failed:
        raise typer.Exit(1)
