"""Fixtures for the service's tests: a tiny speaker bundle, and an empty database of each kind."""

import os
import uuid
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest
from sqlalchemy import create_engine, make_url

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from eigenvox.app.store.audit import Actor
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.speaker.decision import Costs
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.speaker.recipe import SpeakerRecipe
from eigenvox.trainer.speaker.train import train_speaker_system
from eigenvox.trainer.workspace import open_workspace
from tests.support.voices import encode_wav, synthesize_speech, write_corpus

POSTGRES_VARIABLE = "EIGENVOX_TEST_POSTGRES_URL"
CALIBRATION_SCALE = 4  # calibration on so few speakers shrinks the LLRs toward 0, and the tests need decisions
TEST_ACTOR = Actor("tester")

_synthesize_cached = cache(synthesize_speech)


def train_tiny_speaker_bundle(directory, gaussians=16, eigenchannels=4):
    """Return the path of a new bundle. `gaussians` changes the extractor; `eigenchannels` changes only the back end."""
    recipe = SpeakerRecipe.model_validate(
        {
            "task": "speaker",
            "name": f"tiny-{gaussians}-{eigenchannels}",
            "extractor": {"gmm": {"gaussians": gaussians, "iterations": 3}},
            "augmentation": {"lines": 0},
            "scorers": [
                {"kind": "supervector", "eigenchannels": {"rank": eigenchannels}, "normalisation": {"cohort": 40}},
                {"kind": "vector", "total_variability": {"rank": 16}, "normalisation": {"method": "s", "cohort": 40}},
            ],
            "calibration": {"lines": 0},
        }
    )
    if not (directory / "s.csv").exists():
        write_corpus(directory, speaker_count=40, utterance_count=3, seconds=4)
        write_corpus(directory, speaker_count=24, utterance_count=3, seconds=6, prefix="c")
    training, calibration = (read_manifest(directory / name, "speaker") for name in ("s.csv", "c.csv"))
    with open_workspace(directory / "cache", 1, quiet=True) as workspace:
        bundle = train_speaker_system(recipe, training, calibration, workspace)
    path = directory / f"{recipe.name}.eigenvox"
    scaled_arrays = {
        name: CALIBRATION_SCALE * array for name, array in bundle.arrays.items() if name.startswith("calibration.")
    }
    Bundle.create(recipe, bundle.arrays | scaled_arrays, bundle.header.card).save(path)
    return path


@contextmanager
def create_temp_database(server_url):
    """Yield the URL of a new database on the server at `server_url`, and drop the database afterwards."""
    url, name = make_url(server_url), f"eigenvox_{uuid.uuid4().hex[:12]}"
    engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield url.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture(scope="session")
def speaker_bundle(tmp_path_factory):
    """The path of a bundle that discriminates the synthetic speakers of `tests.support.voices`."""
    return train_tiny_speaker_bundle(tmp_path_factory.mktemp("speaker-bundle"))


@pytest.fixture
def postgres_url():
    if not os.environ.get(POSTGRES_VARIABLE):
        pytest.skip(f"{POSTGRES_VARIABLE} names no PostgreSQL server")
    with create_temp_database(os.environ[POSTGRES_VARIABLE]) as url:
        yield url


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.external)])
def database_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path / 'store' / 'eigenvox.db'}"


@pytest.fixture(scope="session")
def recalibrated_bundle(speaker_bundle):
    return train_tiny_speaker_bundle(speaker_bundle.parent, eigenchannels=2)


@pytest.fixture(scope="session")
def other_extractor_bundle(speaker_bundle):
    return train_tiny_speaker_bundle(speaker_bundle.parent, gaussians=8)


@pytest.fixture
def open_service(database_url, speaker_bundle, tmp_path):
    """Each call opens another replica on one store, without HTTP or background tasks."""
    with ExitStack() as stack:

        def open_replica(bundle=speaker_bundle, url=database_url):
            settings = Settings(
                data_dir=tmp_path, database_url=url, language_bundle="none", speaker_bundle=bundle and str(bundle)
            )
            return stack.enter_context(Service.open(settings))

        yield open_replica


def extract_sample(service, speaker, utterance_index=0, seconds=6):
    return EnrollmentSample.from_audio(
        service.speakers.system.extractor,
        decode_audio(encode_wav(_synthesize_cached(speaker, seconds, utterance_index))),
    )


def enroll(service, speaker_id, speaker=None, utterance_index=0, seconds=6, **options):
    sample = extract_sample(service, speaker or speaker_id, utterance_index, seconds)
    return service.speakers.writer.enroll(speaker_id, sample, TEST_ACTOR, **options)


def verify(service, speaker_id, speaker=None, utterance_index=9):
    return service.speakers.verify(
        speaker_id, extract_sample(service, speaker or speaker_id, utterance_index).voiceprint, Costs(), TEST_ACTOR
    )


def identify(service, speaker, utterance_index=9, **options):
    return service.speakers.identify(
        extract_sample(service, speaker, utterance_index).voiceprint, Costs(), TEST_ACTOR, **options
    )


def enroll_member(service, member_id, speaker=None, utterance_index=0, seconds=6, name="fraud", **options):
    sample = extract_sample(service, speaker or member_id, utterance_index, seconds)
    return service.watchlists.enroll_member(name, member_id, sample, TEST_ACTOR, **options)


def screen(service, speaker, name="fraud", **options):
    return service.screener.screen(name, extract_sample(service, speaker, 9).voiceprint, **options)
