import subprocess
import sys

import pytest

import eigenvox


def list_imported_packages(statement):
    """Return the modules outside the standard library that `statement` imports in a new interpreter."""
    program = f"import sys; before = set(sys.modules); {statement}; print(*set(sys.modules) - before)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    return {module for module in modules if module.partition(".")[0] not in sys.stdlib_module_names}


def test_import_loads_only_the_top_level_module():
    assert list_imported_packages("import eigenvox; eigenvox.__version__") == {"eigenvox"}


def test_public_names_import_no_server_sql_or_training_code():
    modules = list_imported_packages("from eigenvox import *")
    assert "eigenvox.library.client.rest" in modules
    assert modules.isdisjoint(["fastapi", "starlette", "sqlalchemy", "alembic", "torch", "eigenvox.trainer"])


def test_command_line_startup_imports_no_numerical_library():
    from eigenvox.cli import main

    assert "numpy" not in list_imported_packages(f"import {main.__module__}")


def test_public_names_are_listed_and_unknown_names_raise():
    assert {"Client", "load_speaker_model", "VerificationResult"} < set(dir(eigenvox))
    assert all(getattr(eigenvox, name) for name in eigenvox.__all__)
    with pytest.raises(AttributeError, match="load_model"):
        _ = eigenvox.load_model
