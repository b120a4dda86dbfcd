"""The training cache returns a stored result only for the same step, arguments, source code and library versions."""

import inspect
import shutil
import subprocess
import sys
from importlib import metadata, util

import pytest

from eigenvox.trainer import code_version
from eigenvox.trainer.workspace import open_workspace

STEP_MODULE = """
def run_step(shard):
    from eigenvox.engine.example_helper import get_scale

    print("computed")
    return shard * get_scale()
"""


def main(workers, edit_helper):
    """Runs in a new process, on the copy of the package."""
    from importlib import import_module
    from pathlib import Path

    from eigenvox.trainer.workspace import open_workspace

    run_step = import_module("eigenvox.trainer.example_step").run_step
    with open_workspace(Path("cache"), workers, quiet=True) as workspace:
        if edit_helper:
            Path("eigenvox/engine/example_helper.py").write_text("get_scale = lambda: 3")
        print(workspace.map("", run_step, [1])[0].load(), workspace.run_cached("single", 10, lambda: run_step(10)))


@pytest.fixture
def checkout(tmp_path):
    """A copy of the package, with a step that lazily imports a helper from another module."""
    package = tmp_path / "eigenvox"
    shutil.copytree(code_version.PACKAGE_DIRECTORY, package, ignore=shutil.ignore_patterns("*.eigenvox", "__pycache__"))
    (package / "trainer/example_step.py").write_text(STEP_MODULE)
    write_helper(tmp_path, 2)
    return tmp_path


def write_helper(checkout, scale):
    (checkout / "eigenvox/engine/example_helper.py").write_text(f"def get_scale():\n    return {scale}\n")


def run_script(checkout, workers=1, edit_helper=False):
    command = [sys.executable, "-B", "-c", f"{inspect.getsource(main)}main({workers}, {edit_helper})"]
    result = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    return result.stdout.split() if result.returncode == 0 else result.stderr


def test_editing_a_helper_invalidates_cached_results(checkout):
    assert run_script(checkout) == ["computed", "computed", "2", "20"]
    assert run_script(checkout) == ["2", "20"]
    write_helper(checkout, 3)
    assert run_script(checkout) == ["computed", "computed", "3", "30"]


def test_replacing_packaged_weights_invalidates_cached_results(checkout):
    run_script(checkout)
    (checkout / "eigenvox/engine/vad/classifier.safetensors").write_bytes(b"retrained")
    assert run_script(checkout) == ["computed", "computed", "2", "20"]


def test_only_versions_of_imported_libraries_invalidate_cached_results(checkout):
    def install_metadata(name):
        (checkout / f"{name}-99.dist-info").mkdir()
        (checkout / f"{name}-99.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 99\n")

    run_script(checkout)
    install_metadata("unrelated")
    assert run_script(checkout) == ["2", "20"]
    install_metadata("soxr")
    assert run_script(checkout) == ["computed", "computed", "2", "20"]


def test_worker_with_different_source_is_rejected_and_caches_nothing(checkout):
    assert "different eigenvox source code" in run_script(checkout, workers=2, edit_helper=True)
    assert not list(checkout.glob("cache/run_step/*"))


def test_every_installed_import_has_its_version_in_the_key():
    """Fails for a library whose distribution is not named after its module, which the key would omit."""
    versions = code_version.get_library_versions()
    assert {name for name in code_version.IMPORTED_LIBRARIES if util.find_spec(name)} == versions.keys() - {"python"}
    for name in ("numpy", "scipy", "soxr", "soundfile", "av", "onnxruntime"):
        assert versions[name] == metadata.version(name)


class Doubler:
    @staticmethod
    def run_step(shard):
        return 2 * shard


class Tripler:
    @staticmethod
    def run_step(shard):
        return 3 * shard


def test_steps_with_the_same_name_have_separate_entries(tmp_path):
    with open_workspace(tmp_path, 1, quiet=True) as workspace:
        assert [workspace.map("", owner.run_step, [1])[0].load() for owner in (Doubler, Tripler)] == [2, 3]
