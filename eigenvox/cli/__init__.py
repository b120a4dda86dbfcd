"""The `eigenvox` command. Each command defers its slow imports until it runs."""

import sys

import typer

from eigenvox.cli import (
    calibrate,
    compare,
    demo,
    diarize,
    enroll,
    evaluate,
    keys,
    language,
    models,
    score,
    serve,
    store,
    train,
)
from eigenvox.engine.errors import EigenvoxError

app = typer.Typer(
    help="Speaker and language recognition for telephone audio.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show keys and voiceprints
)


# In the order of `eigenvox --help`.
app.command("serve")(serve.serve)
app.command("demo")(demo.run_demo)
app.command("compare")(compare.compare_recordings)
app.command("score")(score.score_trial_list)
app.command("diarize")(diarize.diarize_recordings)
app.command("language")(language.identify_languages)
app.command("train")(train.train)
app.command("calibrate")(calibrate.calibrate)
app.command("evaluate")(evaluate.evaluate)
app.command("enroll")(enroll.enroll_recordings)
app.command("export")(store.export_store)
app.command("import")(store.import_store)
app.command("apply-erasures")(store.apply_erasures)
app.command("bundles")(store.list_bundles)
app.add_typer(models.app, name="models")
app.add_typer(keys.app, name="keys")


def main() -> None:
    """Run the command. An error that the user can correct is printed without a traceback, with exit status 1."""
    try:
        app()
    except (EigenvoxError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
