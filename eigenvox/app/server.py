"""Runs the service in one process, or in several that share a port."""

import asyncio
import gc
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import uvicorn

from eigenvox import __version__
from eigenvox.app import logs
from eigenvox.app.application import Application
from eigenvox.app.console.sign_in import create_sign_in_link
from eigenvox.app.download_progress import create_progress_printer
from eigenvox.app.errors import SetupError
from eigenvox.app.service import Service
from eigenvox.app.settings import ENV_PREFIX, Settings
from eigenvox.app.speakers.model_loader import upgrade_fallback
from eigenvox.app.startup import format_startup_messages, format_usage_hint
from eigenvox.app.store.audit import COMMAND_LINE
from eigenvox.app.store.bundles import BundleRepository
from eigenvox.app.store.database import Database
from eigenvox.app.streaming.batched_reads import BatchingWebSocketProtocol
from eigenvox.app.worker_metrics import WorkerSupervisor, preallocate_metric_files

KEEP_ALIVE_TIMEOUT_SECONDS = 150  # longer than Caddy's 120 s, so that a proxy never reuses a connection as it closes


class _EventDrivenServer(uvicorn.Server):
    """Waits for the exit signal. Uvicorn polls for it at 10 Hz, which is a third of an idle worker's CPU time."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._exit_requested = asyncio.Event()

    async def main_loop(self) -> None:
        while not await self.on_tick(0):  # renews the Date header
            with suppress(TimeoutError):
                await asyncio.wait_for(self._exit_requested.wait(), 1)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        asyncio.get_running_loop().call_soon_threadsafe(self._exit_requested.set)


def serve(settings: Settings) -> None:
    """Run until interrupted. Named bundles are activated only after all have loaded and the port is listening.

    With several workers, this process opens the store first, so that an error is reported once.
    """
    logs.configure_logging(settings.log_level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn re-raises the signal after its shutdown
    with _bind_socket(settings) as listener, suppress(KeyboardInterrupt):
        print(
            f"eigenvox {__version__} is starting on {settings.url} (console at /, API reference at /docs)", flush=True
        )
        if not settings.speaker_bundle:  # not in `Service.open`: other commands run beside a live service
            with Database.open(settings) as database:
                upgrade_fallback(BundleRepository(database), create_progress_printer())
        service = Service.open(settings, create_progress_printer())
        with _translate_socket_errors(settings):
            listener.listen()  # after the downloads, during which connections are refused and not left waiting
        service.activate_named_bundles(COMMAND_LINE)
        print(*format_startup_messages(service), sep="\n", flush=True)
        if not settings.api_key:
            _bootstrap_admin_key(service)
            print(format_usage_hint(service), flush=True)
        if settings.workers == 1:
            _EventDrivenServer(_build_config(settings, _create_application(service))).run([listener])
            return
        _export_worker_settings(service)
        service.close()
        del service
        WorkerSupervisor(_build_config(settings, f"{__name__}:{create_worker_application.__name__}"), [listener]).run()


def create_worker_application() -> Application:
    """The application factory that uvicorn calls in each worker process."""
    settings = Settings.load()
    logs.configure_logging(settings.log_level)
    preallocate_metric_files()
    service = Service.open(settings, create_progress_printer())
    service.scheduler.schedule_periodic(1, _stop_if_orphaned)
    return _create_application(service)


def _bootstrap_admin_key(service: Service) -> None:
    """Create the admin key of a store that has never had a key."""
    settings = service.settings
    if service.keys.create_first_key(settings.key_file, COMMAND_LINE):
        print(f"Made an admin key, and wrote it to {settings.key_file}")
        if sys.stdout.isatty():  # otherwise the link would be written to a log
            print(f"Open the console (this link signs in once): {create_sign_in_link(service.keys, settings.url)}")


@contextmanager
def _bind_socket(settings: Settings) -> Iterator[socket.socket]:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        if os.name == "posix":  # on Windows the option would bind a port that is in use
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with _translate_socket_errors(settings):
            listener.bind((settings.host, settings.port))
        yield listener


@contextmanager
def _translate_socket_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. Name another --host or --port."
        ) from error


def _build_config(settings: Settings, application: Application | str) -> uvicorn.Config:
    return uvicorn.Config(
        application,
        factory=isinstance(application, str),
        workers=settings.workers,
        log_config=None,
        access_log=False,
        server_header=False,
        ws=BatchingWebSocketProtocol,
        ws_per_message_deflate=False,  # audio does not compress
        ws_max_size=4 * 1024**2,
        ws_ping_timeout=None,  # a pong waits behind unread audio; the idle timeout ends a stream whose client is gone
        timeout_keep_alive=KEEP_ALIVE_TIMEOUT_SECONDS,
        timeout_graceful_shutdown=settings.shutdown_seconds,
        timeout_worker_healthcheck=20,
    )


def _export_worker_settings(service: Service) -> None:
    """Pass the settings through the environment, with bundles by fingerprint so that a restarted worker matches."""
    values = service.settings.model_dump(
        exclude={"api_key", "twilio_auth_token", "twilio_shared_keys"}, exclude_none=True
    )
    values |= {f"{header.task}_bundle": header.fingerprint for header in service.bundle_headers}
    os.environ.update({f"{ENV_PREFIX}{name.upper()}": str(value) for name, value in values.items()})


def _create_application(service: Service) -> Application:
    application = Application(service)
    gc.freeze()  # otherwise each full collection traverses every imported module and delays requests
    return application


def _stop_if_orphaned() -> None:
    """Stop a worker whose parent was killed, so that it releases the port."""
    if (parent := multiprocessing.parent_process()) and not parent.is_alive():
        signal.raise_signal(signal.SIGTERM)
