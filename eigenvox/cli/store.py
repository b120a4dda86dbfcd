"""`eigenvox export`, `import`, `apply-erasures` and `bundles`: the store as a whole."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eigenvox.cli.options import DatabaseUrl, DataDir

if TYPE_CHECKING:
    from eigenvox.app.privacy.erasure_log import ErasureLog
    from eigenvox.app.store.database import Database

TERMINATION_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP")]


def open_store(data_dir: Path | None, database_url: str | None, *, create: bool = False) -> Database:
    from eigenvox.app.settings import Settings
    from eigenvox.app.store.database import Database

    return Database.open(Settings.load(data_dir=data_dir, database_url=database_url), create=create)


def export_store(
    file: Annotated[Path, typer.Argument(help="The file to create. It holds voiceprints, so keep it private.")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Write the whole store to one file. The service can keep running."""
    from eigenvox.app.store import transfer
    from eigenvox.app.store.audit import COMMAND_LINE

    with _exit_on_signals(), open_store(data_dir, database_url) as database:
        row_counts = transfer.export_store(database, file, COMMAND_LINE)
    typer.echo(f"Exported {_format_row_counts(row_counts)} from {database} to {file}.")


def import_store(
    file: Annotated[Path, typer.Argument(help="A file made by `eigenvox export`.")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    erasure_log: Annotated[
        list[Path] | None, typer.Option(help="Also apply this erasure log of the exported store; repeatable.")
    ] = None,
) -> None:
    """Fill an empty store, SQLite or PostgreSQL, from an export."""
    from eigenvox.app.privacy.erasure_log import read_logs
    from eigenvox.app.store import transfer
    from eigenvox.app.store.audit import COMMAND_LINE

    with _exit_on_signals(), open_store(data_dir, database_url, create=True) as database:
        own_log = _open_erasure_log(data_dir, database)
        own_log.sync()
        row_counts = transfer.import_store(file, database, COMMAND_LINE, read_logs(erasure_log or ()))
        own_log.sync()
    typer.echo(f"Imported {_format_row_counts(row_counts)} into {database}.")
    if not erasure_log:
        typer.echo(
            "If the store was restored to a new address, run `eigenvox apply-erasures` with its old erasure log."
        )
    typer.echo("Restart any service that runs on this store, so that it loads the imported bundles.")


def apply_erasures(
    logs: Annotated[list[Path] | None, typer.Argument(help="Erasure logs, besides the store's own.")] = None,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Repeat, in a restored store, the erasures and opt-outs that came after its backup. Safe to repeat."""
    from eigenvox.app.privacy.erasure_log import read_logs
    from eigenvox.app.store.audit import COMMAND_LINE
    from eigenvox.app.store.erasure_recovery import apply_records

    records = read_logs(logs or ())
    with open_store(data_dir, database_url) as database:
        with database.begin_secure_delete() as connection:
            applied_count = apply_records(connection, records, COMMAND_LINE)
        own_log = _open_erasure_log(data_dir, database)
        applied_count += own_log.reconcile()
    typer.echo(f"Applied {applied_count:,} records that {database} lacked. Its erasure log is {own_log.path}.")


def list_bundles(
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Free the scoring models of bundles not in use. They can be rebuilt.")
    ] = False,
) -> None:
    """List the bundles saved in the store. `serve` accepts their fingerprints as names."""
    from eigenvox.app.speakers.scoring_models import prune_models
    from eigenvox.app.store.bundles import BundleRepository

    with open_store(data_dir, database_url) as database:
        repository = BundleRepository(database)
        for header in repository.list_headers():
            status = "in use" if repository.get_active_fingerprint(header.task) == header.fingerprint else ""
            typer.echo(f"{header.fingerprint}  {header.name:24} extractor {header.extractor_fingerprint}  {status}")
        if prune and (active_fingerprint := repository.get_active_fingerprint("speaker")):
            typer.echo(f"Freed {prune_models(database, active_fingerprint)} scoring models.")


def _open_erasure_log(data_dir: Path | None, database: Database) -> ErasureLog:
    from eigenvox.app.privacy.erasure_log import ErasureLog, get_log_path
    from eigenvox.app.settings import Settings

    return ErasureLog(database, get_log_path(Settings.load(data_dir=data_dir), database))


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Raise SystemExit on a termination signal, so that temporary copies of the store are deleted.

    A signal that is ignored, as under `nohup`, stays ignored.
    """
    handled_signals = [member for member in TERMINATION_SIGNALS if signal.getsignal(member) == signal.SIG_DFL]
    for member in handled_signals:
        signal.signal(member, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for member in handled_signals:
            signal.signal(member, signal.SIG_DFL)


def _format_row_counts(row_counts: dict[str, int]) -> str:
    return ", ".join(f"{row_counts[table]:,} {table}" for table in ("speakers", "voiceprints", "bundles"))
