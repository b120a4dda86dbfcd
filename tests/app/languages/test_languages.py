"""Language identification, enrollment and routers, through a real server with a tiny Whisper."""

import json
import shutil
from unittest.mock import ANY

import numpy as np
import pytest

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.errors import UnavailableError
from eigenvox.app.languages.loader import LanguageSystemLoader
from eigenvox.app.languages.service import LanguageService
from eigenvox.app.settings import Settings
from eigenvox.app.store.audit import COMMAND_LINE
from eigenvox.app.store.database import Database
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.bundle import STARTER_DIRECTORY, Bundle
from eigenvox.engine.language.routing import NamedRouter
from eigenvox.engine.runtime.weights import fetch_bundle_weights
from eigenvox.trainer.language.recipe import LanguageRecipe
from tests.support.api import get_error
from tests.support.server import Server, run_eigenvox
from tests.support.tiny_whisper import TRAINED_LANGUAGES
from tests.support.voices import SAMPLE_RATE, encode_wav, synthesize_speech, synthesize_wav

DEMO_DIRECTORY = STARTER_DIRECTORY.parent / "demo"
SILENCE = encode_wav(np.zeros(3 * SAMPLE_RATE, np.float32))
ROUTER_SETTINGS = {"routes": {"en": "english", "es": "spanish"}, "fallback": "desk"}


@pytest.fixture(scope="module")
def client(tmp_path_factory, speaker_bundle, _tiny_bundle):
    environment = {"EIGENVOX_WEIGHTS_DIR": _tiny_bundle.parent, "EIGENVOX_CACHE_DIR": _tiny_bundle.parent / "derived"}
    bundles = ("--speaker-bundle", speaker_bundle, "--language-bundle", _tiny_bundle)
    with Server(tmp_path_factory.mktemp("store"), *bundles, env=environment) as server:
        yield server.client


def post_identify(client, audio, **params):
    return client.post("/v1/languages/identify", content=audio, params=params)


def create_service(database, bundle):
    loader = LanguageSystemLoader(bundle)
    loader.try_load()
    return LanguageService(database, loader)


def test_router_write_with_a_stale_etag_changes_nothing(client):
    def put_router(fallback, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return client.put("/v1/routers/edited", json=ROUTER_SETTINGS | {"fallback": fallback}, headers=headers)

    first_etag = put_router("first", if_none_match="*").headers["etag"]
    second = put_router("second", if_match=f'"other", {first_etag}')
    second_etag = second.headers["etag"]
    for headers in (
        {"if_match": first_etag},
        {"if_match": f"W/{second_etag}"},
        {"if_match": ""},
        {"if_none_match": "*"},
    ):
        assert get_error(put_router("lost", **headers)) == (412, "precondition_failed")
    assert client.delete("/v1/routers/edited", headers={"If-Match": first_etag}).status_code == 412
    stored = client.get("/v1/routers/edited")
    assert stored.json() == second.json()
    assert stored.json()["etag"] == stored.headers["etag"] == second_etag != first_etag
    assert stored.json() in client.get("/v1/routers").json()["routers"]

    assert client.delete("/v1/routers/edited", headers={"If-Match": second_etag}).status_code == 204
    assert [put_router("lost", if_match=etag).status_code for etag in (second_etag, "*")] == [412, 412]
    assert client.get("/v1/routers/edited").status_code == 404


def test_all_candidates_are_listed_by_descending_probability(client):
    response = post_identify(client, synthesize_wav(language="es"), candidates="en, es,de,es,").json()
    probabilities = [entry["probability"] for entry in response["languages"]]
    assert {entry["language"] for entry in response["languages"]} == {"en", "es", "de"}
    assert probabilities == sorted(probabilities, reverse=True)
    assert sum(probabilities) == pytest.approx(1)
    assert (response["languages"][0]["language"], response["route"]) == ("es", None)

    known_languages = client.get("/v1/languages").json()["languages"]
    assert len(post_identify(client, synthesize_wav()).json()["languages"]) == len(known_languages) == 99
    assert tuple(entry["language"] for entry in known_languages if entry["measured"]) == TRAINED_LANGUAGES
    (model,) = (model for model in client.get("/v1/models").json()["models"] if model["task"] == "language")
    assert (model["fingerprint"], len(model["languages"])) == (response["bundle"], 99)


@pytest.mark.parametrize(
    ("params", "status", "code"),
    [
        ({"candidates": "en,klingon"}, 422, "unknown_language"),
        ({"candidates": ""}, 422, "unknown_language"),
        ({"router": "absent"}, 404, "unknown_router"),
        ({"router": "absent", "candidates": "en"}, 422, "invalid_request"),
    ],
)
def test_invalid_candidates_or_router_are_rejected(client, params, status, code):
    response = post_identify(client, synthesize_wav(seconds=2), **params)
    assert (response.status_code, response.json()["code"]) == (status, code)


def test_router_is_stored_used_and_deleted(client):
    settings = ROUTER_SETTINGS | {"priors": {"es": 0.7}, "min_probability": 0.5, "other_prior": 0}
    settings |= {"prompt_language": "es", "prompt_seconds": 5}
    client.put("/v1/routers/front", json=settings).raise_for_status()
    stored_router = client.get("/v1/routers/front").json()
    assert stored_router == settings | {"name": "front", "etag": ANY}
    assert client.put("/v1/routers/front", json=stored_router).json() == stored_router
    assert stored_router in client.get("/v1/routers").json()["routers"]

    assert post_identify(client, synthesize_wav(language="es"), router="front").json()["route"] == "spanish"
    silence_result = post_identify(client, SILENCE, router="front").json()
    assert (silence_result["route"], silence_result["reason"], silence_result["languages"]) == (
        "desk",
        "not_enough_speech",
        [],
    )
    for invalid_body in (
        {"routes": {}},
        {"routes": {"klingon": "x"}},
        ROUTER_SETTINGS | {"min_probability": 2},
        ROUTER_SETTINGS | {"fallbak": "x"},
    ):
        assert client.put("/v1/routers/front", json=invalid_body).status_code == 422
    assert [client.delete("/v1/routers/front").status_code for _ in range(2)] == [204, 404]


def test_language_is_enrolled_used_immediately_and_deleted(client):
    def enroll(audio, code="tlh"):
        return client.post(f"/v1/languages/{code}/enrollments", content=audio)

    first, duplicate = (enroll(synthesize_wav("t0", language="tlh")) for _ in range(2))
    assert (first.status_code, duplicate.status_code) == (201, 200)
    assert duplicate.json() == first.json() | {"duplicate": True}
    wrong_sample_rate_url = "/v1/languages/tlh/enrollments?encoding=pcm16&sample_rate=16000"
    mismatch = client.post(wrong_sample_rate_url, content=synthesize_wav("t0", language="tlh")[44:])
    assert mismatch.json()["code"] == "sample_rate_mismatch"
    assert first.json()["speech_seconds"] + first.json()["speech_seconds_needed"] == pytest.approx(120)
    assert [enroll(SILENCE, "quiet").status_code, client.delete("/v1/languages/quiet").status_code] == [422, 404]
    assert {enroll(SILENCE, "en").status_code, enroll(SILENCE, "EN").status_code} == {409}
    assert client.delete("/v1/languages/en").status_code == 409

    for index in range(1, 8):
        last = enroll(synthesize_wav(f"t{index}", language="tlh")).json()
    assert client.delete(f"/v1/languages/tlh/enrollments/{last['enrollment_id']}").status_code == 204
    assert len(client.get("/v1/languages/tlh/enrollments").json()) == 7
    routes = {"routes": {"en": "english", "tlh": "bridge"}, "priors": {"tlh": 0.6}, "other_prior": 0}
    client.put("/v1/routers/ship", json=routes).raise_for_status()
    call = synthesize_wav("stranger", language="tlh")
    assert post_identify(client, call, router="ship").json()["route"] == "bridge"

    assert client.delete("/v1/languages/tlh").status_code == 204
    assert post_identify(client, call, candidates="en,tlh").status_code == 422
    assert post_identify(client, call, router="ship").json()["unavailable"] == ["tlh"]


def test_only_successful_changes_are_audited(client):
    url, audio = "/v1/languages/audited", [synthesize_wav(name, seconds=2) for name in "ab"]
    first = client.post(f"{url}/enrollments", content=audio[0]).json()
    for content in (*audio, SILENCE):
        client.post(f"{url}/enrollments", content=content)
    for method in ("PUT", "PUT", "DELETE", "DELETE"):
        client.request(method, "/v1/routers/audited", json=ROUTER_SETTINGS)
    for path in (f"{url}/enrollments/{first['enrollment_id']}", url, url):
        client.delete(path)
    events = client.get("/v1/audit", params={"subject": "audited"}).json()["events"][::-1]
    assert [(event["action"], event["outcome"]) for event in events] == [
        ("enroll_language", "enrolled"),
        ("enroll_language", "duplicate"),
        ("enroll_language", "enrolled"),
        ("put_router", "created"),
        ("put_router", "replaced"),
        ("delete_router", "deleted"),
        ("delete_language_enrollment", "deleted"),
        ("delete_language", "deleted"),
    ]


def test_response_reports_processed_seconds(client):
    short, long = (
        post_identify(client, encode_wav(np.tile(synthesize_speech(seconds=10), count))).json() for count in (2, 30)
    )
    assert short["heard_seconds"] == short["speech_seconds"]
    assert long["heard_seconds"] == 120 < long["speech_seconds"] / 2
    assert sum(segment["speech_seconds"] for segment in long["stretches"]) == pytest.approx(
        long["speech_seconds"], abs=0.1
    )


def test_replicas_see_enrollments_and_extractor_change_keeps_them(database_url, language_bundle):
    bundle = Bundle.load(language_bundle)
    other_bundle = Bundle.create(LanguageRecipe.from_bundle(bundle), bundle.arrays, bundle.header.card, "another")
    with Database.open(Settings(database_url=database_url)) as database:
        replica_a, replica_b, other_extractor = (
            create_service(database, variant) for variant in (bundle, bundle, other_bundle)
        )
        samples = [
            EnrollmentSample.from_audio(
                replica_a.loader.system.extractor, decode_audio(synthesize_wav(name, language="tlh"))
            )
            for name in "abc"
        ]

        def identify_call(service):
            return service.create_query(router_name="ship").identify_language(samples[2].voiceprint)

        replica_a.enroll_language(COMMAND_LINE, "tlh", samples[0])
        replica_a.put_router(COMMAND_LINE, NamedRouter(name="ship", routes={"tlh": "bridge"}, fallback="desk"))
        before = identify_call(replica_b)
        replica_a.enroll_language(COMMAND_LINE, "tlh", samples[1])
        assert before != identify_call(replica_b) == identify_call(replica_a)

        assert (identify_call(other_extractor).reason, identify_call(other_extractor).route) == (
            "needs_reenrolling",
            "desk",
        )
        assert other_extractor.list_languages().languages[-1].status == "needs_reenrolling"
        assert not other_extractor.enroll_language(COMMAND_LINE, "tlh", samples[0]).duplicate
        assert identify_call(other_extractor).languages == before.languages

        replica_a.delete_language(COMMAND_LINE, "tlh")
        assert (identify_call(replica_b).reason, identify_call(replica_b).unavailable) == (
            "none_of_the_candidates",
            ["tlh"],
        )


def test_missing_weights_disable_only_language_requests(tmp_path, speaker_bundle, language_bundle):
    bundles = ("--speaker-bundle", speaker_bundle, "--language-bundle", language_bundle)
    with Server(tmp_path, *bundles, env={"EIGENVOX_WEIGHTS_DIR": tmp_path / "empty"}) as server:
        response = post_identify(server.client, synthesize_wav())
        assert (response.status_code, response.json()["code"]) == (503, "weights_unavailable")
        assert "eigenvox models fetch" in response.json()["detail"]
        assert "Retry-After" in response.headers
        assert server.client.post("/v1/speakers/ann/enrollments", content=synthesize_wav()).status_code == 201


def test_error_reports_download_progress_until_system_is_loaded(tmp_path, language_bundle, tiny_weights, monkeypatch):
    monkeypatch.setenv("EIGENVOX_WEIGHTS_DIR", str(tmp_path))
    loader = LanguageSystemLoader(Bundle.load(language_bundle))

    def download(_, progress):
        progress(tiny_weights, 3_000_000, 9_000_000)
        with pytest.raises(UnavailableError, match="downloading: 3 of 9 MB"):
            _ = loader.system
        shutil.copytree(language_bundle.parent / tiny_weights.repo, tmp_path / tiny_weights.repo)

    monkeypatch.setattr(f"{LanguageSystemLoader.__module__}.{fetch_bundle_weights.__name__}", download)
    loader.try_load()
    assert "en" in loader.system.languages


def test_command_continues_after_invalid_file(tmp_path, language_bundle):
    files = {"call.wav": synthesize_wav(language="es"), "page.wav": b"<html>", "quiet.wav": SILENCE}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    paths = [tmp_path / name for name in files]
    process = run_eigenvox("language", *paths, "--bundle", language_bundle, "--candidates", "en,es", "--json")
    call_result, silence_result = map(json.loads, process.stdout.splitlines())
    assert (call_result["languages"][0]["language"], silence_result["reason"]) == ("es", "not_enough_speech")
    assert (process.returncode, "page.wav" in process.stderr) == (1, True)


@pytest.mark.external
def test_default_bundle_identifies_english_with_real_weights(tmp_path, speaker_bundle):
    process = run_eigenvox("models", "fetch", "language-whisper-base", env={"HF_HUB_OFFLINE": 0})
    assert process.returncode == 0, process.stderr
    with Server(tmp_path, "--speaker-bundle", speaker_bundle, env={"EIGENVOX_LANGUAGE_BUNDLE": ""}) as server:
        for path in sorted(DEMO_DIRECTORY.glob("*.wav")):
            assert post_identify(server.client, path.read_bytes()).json()["language"] == "en"


def test_model_card_names_the_network_and_the_measured_languages(client):
    card = client.get("/v1/models").json()["models"][1]
    assert card["credits"][0] == "Pretrained network: tests/tiny-whisper"
    assert card["measured_languages"] == list(TRAINED_LANGUAGES)
