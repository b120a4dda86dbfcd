"""The state of one worker process: the store, the speaker and language systems, and the threads."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import timedelta
from typing import Self

from eigenvox.app.authentication import ApiKeyAuthenticator
from eigenvox.app.errors import UnavailableError
from eigenvox.app.executors import Executors
from eigenvox.app.languages.loader import LOAD_RETRY_INTERVAL_SECONDS, NO_LANGUAGE_BUNDLE, LanguageSystemLoader
from eigenvox.app.languages.service import LanguageService
from eigenvox.app.privacy.erasure_log import ErasureLog, get_log_path
from eigenvox.app.readiness import probe_failed_database
from eigenvox.app.scheduler import BackgroundScheduler
from eigenvox.app.settings import Settings
from eigenvox.app.speakers.model_loader import load_earlier_systems, load_store_system
from eigenvox.app.speakers.service import SpeakerService
from eigenvox.app.store.audit import Actor, AuditTrail
from eigenvox.app.store.bundles import BundleRepository
from eigenvox.app.store.carry_over import carry_over_voiceprints
from eigenvox.app.store.database import Database
from eigenvox.app.store.keys import ApiKeyRepository
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.streaming.call_manager import CallManager
from eigenvox.app.watchlists.screening import WatchlistScreener
from eigenvox.app.watchlists.service import WatchlistService
from eigenvox.app.webhooks.dispatcher import WebhookDispatcher
from eigenvox.app.webhooks.registry import WebhookRegistry
from eigenvox.engine.bundle import Bundle, Header
from eigenvox.engine.loading import DEFAULT_LANGUAGE_STARTER
from eigenvox.engine.runtime.weights import ProgressCallback
from eigenvox.engine.speaker.system import SpeakerSystem

SYNC_INTERVAL_SECONDS = 1
WAL_TRUNCATE_INTERVAL_SECONDS = 5


class Service:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        systems: Sequence[SpeakerSystem],
        loader: LanguageSystemLoader | None,
    ) -> None:
        self.settings, self.database = settings, database
        self.bundles = BundleRepository(database)
        self.keys = ApiKeyRepository(database)
        self.audit = AuditTrail(database)
        self.erasure_log = ErasureLog(database, get_log_path(settings, database))
        self.erasure_log.sync()  # a restored store must not answer for an erased speaker
        self.executors = Executors(settings)
        self.authenticator = ApiKeyAuthenticator(settings, self.keys, self.executors.checks)
        self.speakers = SpeakerService(database, systems, self.audit, settings)
        self.watchlists = WatchlistService(database, self.speakers)
        self.screener = WatchlistScreener(database, self.speakers.bundles)
        self.languages = LanguageService(database, loader) if loader else None
        self.calls = CallManager(settings, database, self.speakers.models.extractor_fingerprint, self.executors)
        self.webhooks = WebhookRegistry(database)
        self.webhook_dispatcher = WebhookDispatcher(database)
        self.scheduler = BackgroundScheduler()

    @classmethod
    def open(cls, settings: Settings, progress: ProgressCallback | None = None) -> Self:
        """Open the store and load the bundles. `progress` is called during downloads of neural weights.

        A bundle named in `settings` is used and saved, but becomes the store's active bundle only if it has none.
        """
        with ExitStack() as on_failure:
            database = on_failure.enter_context(Database.open(settings))
            bundles = BundleRepository(database)
            language_bundle = None
            if settings.language_bundle != NO_LANGUAGE_BUNDLE:
                language_bundle = bundles.load_bundle("language", settings.language_bundle) or Bundle.load(
                    DEFAULT_LANGUAGE_STARTER
                )
            loader = LanguageSystemLoader(language_bundle, progress) if language_bundle else None
            active_fingerprint = bundles.get_active_fingerprint("language")
            if loader and settings.language_bundle and loader.bundle.header.fingerprint != active_fingerprint:
                loader.load_local_files()  # a bundle that does not load must stop the start, and not become active
            system = load_store_system(bundles, settings.speaker_bundle, progress)
            carry_over_voiceprints(database, system.bundle.header)
            if language_bundle:
                bundles.save_bundle(language_bundle)
            service = cls(settings, database, [system, *load_earlier_systems(database, system, progress)], loader)
            on_failure.pop_all()
        return service

    @property
    def bundle_headers(self) -> list[Header]:
        """The headers of the bundles that this worker runs."""
        language_headers = [self.languages.loader.bundle.header] if self.languages else []
        return [self.speakers.system.bundle.header, *language_headers]

    def activate_named_bundles(self, actor: Actor) -> None:
        """Make the bundles named in the settings the store's active bundles, which later starts use by default."""
        bundle_names = {"speaker": self.settings.speaker_bundle, "language": self.settings.language_bundle}
        for header in self.bundle_headers:
            if bundle_names[header.task]:
                self.bundles.activate_bundle(header, actor)

    def require_languages(self) -> LanguageService:
        if not self.languages:
            raise UnavailableError(
                f"This service runs with --language-bundle {NO_LANGUAGE_BUNDLE}. Start it with a language bundle.",
                "languages_disabled",
            )
        return self.languages

    def start(self) -> None:
        """Start the background tasks of a serving worker."""
        self.webhook_dispatcher.start()
        self.scheduler.schedule_once(self.speakers.warm_up)
        self.scheduler.schedule_periodic(SYNC_INTERVAL_SECONDS, lambda: probe_failed_database(self.database))
        self.scheduler.schedule_periodic(SYNC_INTERVAL_SECONDS, self.erasure_log.sync)
        for bundle in self.speakers.bundles:
            self.scheduler.schedule_periodic(SYNC_INTERVAL_SECONDS, bundle.sync_gallery)
            self.scheduler.schedule_periodic(SYNC_INTERVAL_SECONDS, bundle.margin_tracker.sync)
        self.scheduler.schedule_periodic(SYNC_INTERVAL_SECONDS, self.screener.sync)
        self.scheduler.schedule_periodic(WAL_TRUNCATE_INTERVAL_SECONDS, self.database.truncate_wal)
        self.scheduler.schedule_periodic(
            min(self.settings.keep_calls_seconds / 2, 10), self.calls.repository.delete_expired_calls
        )
        if self.languages:
            self.scheduler.schedule_periodic(LOAD_RETRY_INTERVAL_SECONDS, self.languages.loader.try_load)
        if days := self.settings.expire_after_days:
            max_idle_time = timedelta(days)
            interval_seconds = min(max_idle_time.total_seconds() / 10, 600)
            self.scheduler.schedule_periodic(
                interval_seconds, lambda: self.speakers.writer.expire_speakers(get_utc_now() - max_idle_time)
            )
        if days := self.settings.audit_days:
            retention = timedelta(days)
            self.scheduler.schedule_periodic(3600, lambda: self.audit.delete_events_before(get_utc_now() - retention))

    def close(self) -> None:
        self.executors.close()
        self.scheduler.stop()
        self.webhook_dispatcher.stop()
        self.audit.close()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
