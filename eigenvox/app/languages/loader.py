"""Loads the language system in the background, so that speaker requests are served while its weights download."""

import asyncio
import logging
from concurrent.futures import Future
from typing import NamedTuple, cast

from eigenvox.app.errors import ErrorCode, UnavailableError
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import BundleError, EigenvoxError, WeightsUnavailableError
from eigenvox.engine.language.cascade import split_stage_bundles
from eigenvox.engine.language.config import LanguageConfig
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.engine.runtime.weights import ProgressCallback, Weights, fetch_bundle_weights

log = logging.getLogger(__name__)

NO_LANGUAGE_BUNDLE = "none"  # the value of --language-bundle that disables language identification
LOAD_RETRY_INTERVAL_SECONDS = 30
LOCAL_LOAD_TIMEOUT_SECONDS = 60


class _LoadStatus(NamedTuple):
    """The error that requests get until the system is loaded."""

    detail: str
    code: str


class LanguageSystemLoader:
    def __init__(self, bundle: Bundle, progress_callback: ProgressCallback | None = None) -> None:
        """Raises `BundleError` if the recipe of `bundle` has an unknown key or value."""
        LanguageConfig.from_bundle(bundle)
        LanguageConfig.from_bundle(split_stage_bundles(bundle)[-1])  # the second stage of a cascade has its own recipe
        self.bundle, self._progress_callback = bundle, progress_callback
        self._system: LanguageSystem | None = None
        self._status = _LoadStatus("The language system is starting. Try again shortly.", "starting")
        self._logged_error_code: str | None = None
        self._first_local_load: Future[None] = Future()
        self._first_local_load.set_running_or_notify_cancel()  # a running future cannot be canceled by a waiter

    @property
    def system(self) -> LanguageSystem:
        """The loaded system. Raises `UnavailableError` until it is loaded."""
        if self._system is None:
            raise UnavailableError(self._status.detail, cast(ErrorCode, self._status.code))
        return self._system

    @property
    def unavailable_reason(self) -> str | None:
        """Why the system is not loaded, or None if it is."""
        return None if self._system else self._status.detail

    async def wait_for_system(self) -> LanguageSystem:
        """Return the system, or raise `UnavailableError`. Waits for a load from local files, but not for a download."""
        if not self._first_local_load.done():
            await asyncio.wait([asyncio.wrap_future(self._first_local_load)], timeout=LOCAL_LOAD_TIMEOUT_SECONDS)
        return self.system

    def try_load(self) -> None:
        """Load the system, downloading its weights if needed, and log a failure instead of raising it.

        The service calls this periodically, so weights that are installed later are loaded without a restart.
        """
        if self._system:
            return
        try:
            if not self.load_local_files():
                fetch_bundle_weights(self.bundle, self._report_download_progress)
                self._system = self._load_system()
            log.info("languages are ready", extra={"bundle": self.bundle.header.name})
        except EigenvoxError as error:
            self._status = _LoadStatus(str(error), error.code)
            if self._logged_error_code != error.code:
                self._logged_error_code = error.code
                log.warning("languages are unavailable", extra={"cause": str(error)})

    def load_local_files(self) -> bool:
        """Return whether the system loaded without a download. Raises `BundleError` for an invalid bundle."""
        try:
            self._system = self._load_system()
        except EigenvoxError as error:
            if not self._logged_error_code:  # on a retry, the earlier download error is the more specific one
                self._status = _LoadStatus(str(error), error.code)
            if not isinstance(error, WeightsUnavailableError):
                raise
        finally:
            if not self._first_local_load.done():
                self._first_local_load.set_result(None)
        return self._system is not None

    def _load_system(self) -> LanguageSystem:
        try:
            return LanguageSystem.load(self.bundle)
        except EigenvoxError:
            raise
        except Exception as error:  # otherwise the status would stay "starting"
            raise BundleError(f"{self.bundle.header.name} cannot be loaded: {error!r}") from error

    def _report_download_progress(self, weights: Weights, downloaded_bytes: int, total_bytes: int) -> None:
        self._status = _LoadStatus(
            f"The weights of {weights.repo} are downloading: {downloaded_bytes / 1e6:.0f} of {total_bytes / 1e6:.0f} "
            "MB. Try again shortly. Run `eigenvox models fetch` to download weights before starting the service.",
            WeightsUnavailableError.code,
        )
        if self._progress_callback:
            self._progress_callback(weights, downloaded_bytes, total_bytes)
