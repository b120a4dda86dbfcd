"""An export that a signal stops."""

import signal
import subprocess
import sys

import pytest

from eigenvox.app.store.database import Database
from tests.support.privacy import read_tables

# Runs the command, which sends itself a signal once the rows have been copied.
PROGRAM = """
import signal, sys
from eigenvox.app.store import transfer
from eigenvox.cli import main

copy_tables, signal_number = transfer._copy_tables, int(sys.argv.pop())
transfer._copy_tables = lambda *arguments: (copy_tables(*arguments), signal.raise_signal(signal_number))
main()
"""


@pytest.mark.parametrize(("signal_name", "expected_suffixes"), [("SIGTERM", []), ("SIGKILL", [".partial"])])
def test_interrupted_export_is_audited_and_leaves_no_hidden_copy(tmp_path, signal_name, expected_suffixes):
    output_directory, store = tmp_path / "backups", tmp_path / "eigenvox.db"
    output_directory.mkdir()
    with Database.open(store) as database:
        arguments = ["export", output_directory / "store.db", "--database-url", f"sqlite:///{store}"]
        number = signal.Signals[signal_name].value
        process = subprocess.run([sys.executable, "-c", PROGRAM, *arguments, str(number)], check=False)
        assert process.returncode in (128 + number, -number)
        assert [path.suffix for path in output_directory.iterdir()] == expected_suffixes
        assert [(row.action, row.outcome) for row in read_tables(database)["audit_events"]] == [("export", "started")]
