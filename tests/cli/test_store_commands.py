"""`eigenvox compare`, `enroll`, `keys`, `export` and `import`."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from eigenvox.app.errors import ConflictError
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from eigenvox.cli import app
from tests.support.server import run_eigenvox
from tests.support.stores import TEST_ACTOR, verify
from tests.support.voices import encode_wav, synthesize_speech, synthesize_wav


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_compare_needs_no_server(tmp_path, speaker_bundle):
    files = [tmp_path / f"{number}.wav" for number in range(3)]
    for file, (speaker, utterance_index) in zip(files, [("ann", 0), ("ann", 1), ("bob", 0)], strict=True):
        file.write_bytes(synthesize_wav(speaker, 8, utterance_index))
    assert run_command("compare", *files[:2], "--bundle", speaker_bundle).stdout.startswith("accept")
    assert (
        json.loads(run_command("compare", *files[1:], "--bundle", speaker_bundle, "--json").stdout)["decision"]
        == "reject"
    )


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["serve"], {"EIGENVOX_PORT": "eighty"}, "EIGENVOX_PORT"),
        (["keys", "list"], {}, "There is no store at"),
    ],
)
def test_user_error_is_reported_in_one_line(tmp_path, arguments, env, message):
    result = run_eigenvox(*arguments, "--data-dir", tmp_path, env=env)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert message in result.stderr


def test_keys_are_created_and_listed_without_their_secrets(tmp_path):
    key = run_command(
        "keys", "create", "ivr", "--scope", "score", "--scope", "enroll", "--data-dir", tmp_path
    ).stdout.strip()
    listing = run_command("keys", "list", "--data-dir", tmp_path).stdout
    assert len(key) > 40
    assert key not in listing
    assert listing.split()[:2] == ["ivr", "enroll,score"]


@pytest.mark.parametrize("name", ["command-line", "expiry", "twilio", "EIGENVOX_API_KEY"])
def test_key_cannot_take_the_name_of_an_internal_audit_actor(tmp_path, name):
    with pytest.raises(ConflictError, match="taken"):
        run_command("keys", "create", name, "--scope", "score", "--data-dir", tmp_path)


def test_bulk_enrollment_and_reenrollment_for_another_extractor(tmp_path, speaker_bundle, other_extractor_bundle):
    (tmp_path / "both.wav").write_bytes(encode_wav(np.r_[synthesize_speech("ann", 7), synthesize_speech("bob", 7)]))
    (tmp_path / "cy.wav").write_bytes(synthesize_wav("cy"))
    (tmp_path / "broken.wav").write_text("not audio")
    rows = ["both.wav,ann,0,7", "both.wav,bob,7,14", "cy.wav,cy,,", "broken.wav,di,,", "cy.wav,Eve Smith,1,6"]
    manifest, store = tmp_path / "calls.csv", tmp_path / "store"
    manifest.write_text("\n".join(["path,speaker,start,end", *rows]))

    first = run_command("enroll", manifest, "--data-dir", store, "--speaker-bundle", speaker_bundle)
    assert "3 enrolled, 2 skipped" in first.stdout
    assert "broken.wav" in first.stderr
    assert "Eve Smith" in first.stderr
    assert "3 already enrolled" in run_command("enroll", manifest, "--data-dir", store).stdout
    with Service.open(Settings(data_dir=store)) as service:
        assert [verify(service, name).decision for name in ("ann", "bob")] == ["accept"] * 2
        service.speakers.writer.delete_speaker("cy", TEST_ACTOR)
        old = service.speakers.fingerprint

    again = run_command("enroll", manifest, "--data-dir", store)
    assert "2 already enrolled, 3 skipped" in again.stdout
    assert "cy was deleted" in again.stderr

    moved = run_command(
        "enroll", manifest, "--data-dir", store, "--speaker-bundle", other_extractor_bundle, "--existing-only"
    )
    assert "2 enrolled, 2 not in the store" in moved.stdout
    run_command("export", tmp_path / "export.db", "--data-dir", store)
    assert (
        "2 speakers, 4 voiceprints"
        in run_command("import", tmp_path / "export.db", "--data-dir", tmp_path / "copy").stdout
    )
    [in_use] = [
        line
        for line in run_command("bundles", "--data-dir", tmp_path / "copy").stdout.splitlines()
        if "tiny" in line and "in use" in line
    ]
    assert in_use.startswith(old)
    with Service.open(Settings(data_dir=tmp_path / "copy", speaker_bundle=moved.stdout.split()[-1])) as service:
        assert service.speakers.fingerprint != old
        assert verify(service, "bob").llr > 0
    assert "1 enrolled" in run_command("enroll", manifest, "--data-dir", store, "--revive").stdout
