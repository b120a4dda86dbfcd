"""Replicas of one store, each with an in-process HTTP client, and backups of that store."""

import shutil
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import create_engine, make_url

from eigenvox.app.application import Application
from eigenvox.app.service import Service
from eigenvox.app.settings import Settings
from tests.support.server import KEY
from tests.support.stores import create_temp_database


class Replica(Service):
    """A service without background tasks."""

    @cached_property
    def client(self):
        return TestClient(Application(self), headers={"Authorization": f"Bearer {KEY}"})


class Deployment:
    def __init__(self, database_url, data_dir, speaker_bundle):
        self.database_url, self.data_dir, self._speaker_bundle = database_url, data_dir, speaker_bundle
        self._services, self._backups = ExitStack(), ExitStack()
        self._url = make_url(database_url)

    def open_replica(self, **overrides):
        settings = {"data_dir": self.data_dir, "database_url": self.database_url, "language_bundle": "none"}
        settings |= {"speaker_bundle": str(self._speaker_bundle), "api_key": KEY, **overrides}
        return self._services.enter_context(Replica.open(Settings(**settings)))

    def create_backup(self):
        """Stop the replicas, and copy the database's files."""
        self._services.close()
        if self._url.get_backend_name() == "sqlite":
            self._backup = Path(shutil.copy(self._url.database, f"{self._url.database}.backup"))
        else:
            server_url = self._url.set(database="postgres")
            self._backup = make_url(self._backups.enter_context(create_temp_database(server_url))).database
            self._copy_postgres_database(self._url.database, self._backup)

    def restore_backup(self):
        """Stop the replicas, and replace the database with its backup."""
        self._services.close()
        if self._url.get_backend_name() == "sqlite":
            shutil.copy(self._backup, self._url.database)
        else:
            self._copy_postgres_database(self._backup, self._url.database)

    def close(self):
        self._services.close()
        self._backups.close()

    def _copy_postgres_database(self, source, target):
        url = self._url.set(drivername="postgresql+psycopg", database="postgres")
        engine = create_engine(url, isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {target} WITH (FORCE)")
            connection.exec_driver_sql(f"CREATE DATABASE {target} TEMPLATE {source}")
        engine.dispose()


@pytest.fixture
def deployment(database_url, tmp_path, speaker_bundle):
    deployment = Deployment(database_url, tmp_path / "data", speaker_bundle)
    yield deployment
    deployment.close()
