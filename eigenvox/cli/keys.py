"""`eigenvox keys`."""

import time
from typing import Annotated

import typer

from eigenvox.app.scopes import Scope
from eigenvox.cli.options import DatabaseUrl, DataDir
from eigenvox.cli.store import open_store

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)

KeyName = Annotated[str, typer.Argument(help="The key's name in the audit trail.")]


@app.command("create")
def create_key(
    name: KeyName,
    scope: Annotated[list[Scope], typer.Option(help="A permission; repeatable. admin includes all others.")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Create a key and print it. It is valid immediately, and cannot be shown again."""
    from eigenvox.app.store.audit import COMMAND_LINE
    from eigenvox.app.store.keys import ApiKeyRepository

    with open_store(data_dir, database_url, create=True) as database:
        typer.echo(ApiKeyRepository(database).create_key(name, scope, COMMAND_LINE))
        typer.echo(f"Made the key {name} in {database}. Keep it now: it cannot be shown again.", err=True)


@app.command("list")
def list_keys(data_dir: DataDir = None, database_url: DatabaseUrl = None) -> None:
    """Show each key's name, scopes and state."""
    from eigenvox.app.store.keys import ApiKeyRepository

    with open_store(data_dir, database_url) as database:
        keys = ApiKeyRepository(database).list_keys()
    for key in keys:
        state = f"revoked {key.revoked_at:%Y-%m-%d}" if key.revoked_at else "live"
        typer.echo(f"{key.name:24} {','.join(sorted(key.scopes)):18} created {key.created_at:%Y-%m-%d}  {state}")
    if not keys:
        typer.echo("The store has no keys.", err=True)


@app.command("revoke")
def revoke_key(name: KeyName, data_dir: DataDir = None, database_url: DatabaseUrl = None) -> None:
    """Revoke a key. When this returns, every replica rejects it."""
    from eigenvox.app.store.audit import COMMAND_LINE
    from eigenvox.app.store.keys import KEY_CACHE_TTL_SECONDS, ApiKeyRepository

    with open_store(data_dir, database_url) as database:
        ApiKeyRepository(database).revoke_key(name, COMMAND_LINE)
    time.sleep(KEY_CACHE_TTL_SECONDS)
    typer.echo(f"Revoked {name}.")
