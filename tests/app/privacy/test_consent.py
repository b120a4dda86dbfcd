"""Consent references, and bulk enrollment after an erasure."""

from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.store.consent import Consent
from eigenvox.app.streaming.results import CallResult
from eigenvox.cli import app
from tests.support.api import ANN_SECOND_WAV, ANN_WAV, BOB_WAV, get_error
from tests.support.stores import TEST_ACTOR, extract_sample


def list_references(service, speaker_id):
    speaker = service.client.get(f"/v1/speakers/{speaker_id}").json()
    return [enrollment["consent_reference"] for enrollment in speaker["enrollments"]]


def post_enrollment(service, audio, **params):
    return service.client.post("/v1/speakers/ann/enrollments", content=audio, params=params)


@pytest.fixture
def run_enroll(deployment, tmp_path):
    for name, audio in {"ann-1": ANN_WAV, "ann-2": ANN_SECOND_WAV, "bob": BOB_WAV}.items():
        (tmp_path / f"{name}.wav").write_bytes(audio)
    manifest = tmp_path / "calls.csv"
    manifest.write_text("path,speaker,consent_reference\nann-1.wav,ann,form 1\nann-2.wav,ann,\nbob.wav,bob,form 2\n")

    def run_command(*options, **env):
        store_options = ["--database-url", deployment.database_url, "--data-dir", str(deployment.data_dir)]
        return CliRunner().invoke(app, ["enroll", str(manifest), *store_options, *options], env=env).output

    return run_command


def test_setting_requires_a_reference_for_uploads_and_calls(deployment):
    optional, required = deployment.open_replica(), deployment.open_replica(require_consent=True)
    call = CallResult(call_id="call", stream_id="a", started_at=datetime.now(UTC))
    required.calls.repository.insert_call(call)
    voiceprint = extract_sample(required, "ann", 2).voiceprint
    required.calls.repository.store_final_result(call.model_copy(update={"final": True}), voiceprint.to_bytes())
    assert get_error(post_enrollment(required, ANN_WAV)) == (422, "consent_required")
    assert get_error(post_enrollment(required, None, call_id="call")) == (422, "consent_required")
    for invalid_reference in ("", " ", "a\0b", "x" * 257):
        assert get_error(post_enrollment(required, ANN_WAV, consent_reference=invalid_reference))[0] == 422
    assert required.speakers.reader.count_speakers() == 0

    post_enrollment(optional, ANN_WAV).raise_for_status()
    post_enrollment(required, None, call_id="call", consent_reference="Einwilligung №7").raise_for_status()
    assert list_references(required, "ann") == [None, "Einwilligung №7"]
    for reference in ("first", "second"):
        assert post_enrollment(required, ANN_WAV, consent_reference=reference).status_code == 200
    assert list_references(required, "ann") == ["first", "Einwilligung №7"]


def test_live_call_keeps_its_reference_when_it_is_enrolled_again(deployment):
    service = deployment.open_replica()
    for seconds, consent in ((3, Consent("form 1")), (6, Consent())):
        sample = EnrollmentSample(extract_sample(service, "ann", seconds=seconds).voiceprint, "a", is_live=True)
        assert not service.speakers.writer.enroll("ann", sample, TEST_ACTOR, consent=consent).duplicate
    assert list_references(service, "ann") == ["form 1"]


def test_bulk_enrollment_takes_references_from_the_manifest_or_the_option(deployment, run_enroll):
    service = deployment.open_replica()
    assert "2 enrolled, 1 skipped" in run_enroll(EIGENVOX_REQUIRE_CONSENT="true")
    assert "1 enrolled" in run_enroll("--consent-reference", "campaign", EIGENVOX_REQUIRE_CONSENT="true")
    assert list_references(service, "ann") == ["form 1", "campaign"]
    assert "3 already enrolled" in run_enroll(EIGENVOX_REQUIRE_CONSENT="true")


def test_bulk_enrollment_restores_nothing_that_was_erased(deployment, run_enroll):
    service = deployment.open_replica()
    run_enroll()
    enrollment_id = service.speakers.reader.get_speaker("ann").enrollments[0].enrollment_id
    service.client.delete(f"/v1/speakers/ann/enrollments/{enrollment_id}").raise_for_status()
    service.client.delete("/v1/speakers/bob?erase_id=true").raise_for_status()
    output = run_enroll()
    assert "This recording of ann was deleted" in output
    assert "bob was deleted" in output
    assert "2 skipped, 1 already enrolled" in output

    service.client.delete("/v1/speakers/ann").raise_for_status()
    post_enrollment(service, ANN_WAV, consent_reference="new form").raise_for_status()
    assert "1 already enrolled, 1 skipped, 1 not in the store" in run_enroll("--existing-only")
    assert list_references(service, "ann") == ["new form"]
    assert "2 enrolled" in run_enroll("--revive")
