"""HTTP download of one file, with retries and resumption."""

import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import BinaryIO

import httpx2

from eigenvox.engine.errors import WeightsUnavailableError
from eigenvox.engine.runtime.hubs import DownloadRequest

MAX_RETRIES = 4
INITIAL_BACKOFF_SECONDS = 0.5  # doubles with each retry
MAX_TOTAL_DELAY_SECONDS = 30


class _TransientError(WeightsUnavailableError):
    def __init__(self, detail: str, retry_after_seconds: float = 0) -> None:
        super().__init__(detail)
        self.retry_after_seconds = retry_after_seconds


def download_file(request: DownloadRequest, output: BinaryIO, report_progress: Callable[[int, int], None]) -> None:
    """Write the response body to the empty file `output`, or raise `WeightsUnavailableError` with the cause.

    A 429, a 5xx and an interrupted body are retried. A server that does not respond is not, so that an offline
    machine fails promptly. `report_progress` receives the bytes written and the total (0 if unknown).
    """
    total_delay = 0.0
    headers = request.headers | {"Accept-Encoding": "identity"}  # so that byte ranges address the file itself
    with httpx2.Client(headers=headers, timeout=request.timeout_seconds) as client:
        for retry_count in itertools.count():
            try:
                _download_remainder(client, request, output, report_progress)
                break
            except _TransientError as error:
                delay = max(INITIAL_BACKOFF_SECONDS * 2**retry_count, error.retry_after_seconds)
                total_delay += delay
                if retry_count == MAX_RETRIES or total_delay > MAX_TOTAL_DELAY_SECONDS:
                    raise WeightsUnavailableError(f"{error} (attempt {retry_count + 1})") from error
                time.sleep(delay)


def _download_remainder(
    client: httpx2.Client, request: DownloadRequest, output: BinaryIO, report_progress: Callable[[int, int], None]
) -> None:
    with closing(_open_response(client, request, offset=output.tell())) as response:
        status = f"{response.url.host} returned HTTP {response.status_code}"
        if response.status_code == httpx2.codes.TOO_MANY_REQUESTS or response.is_server_error:
            retry_after = _parse_retry_after(response.headers.get("Retry-After", ""))
            raise _TransientError(f"{status}, Retry-After {retry_after:.0f} s" if retry_after else status, retry_after)
        if not response.is_success:
            raise WeightsUnavailableError(status)
        if response.status_code != httpx2.codes.PARTIAL_CONTENT:
            output.seek(0)
            output.truncate()
        content_length = int(response.headers.get("Content-Length", 0))
        total_bytes = content_length and output.tell() + content_length
        report_progress(output.tell(), total_bytes)
        try:
            for chunk in response.iter_bytes():
                output.write(chunk)
                report_progress(output.tell(), total_bytes)
        except httpx2.RequestError as error:
            raise _TransientError(f"the transfer from {response.url.host} was interrupted: {error}") from error


def _open_response(client: httpx2.Client, request: DownloadRequest, offset: int) -> httpx2.Response:
    """Request the file from byte `offset`, and follow redirects with a separate timeout for each."""
    try:
        http_request = client.build_request("GET", request.url, headers={"Range": f"bytes={offset}-"} if offset else {})
    except httpx2.InvalidURL as error:
        raise WeightsUnavailableError(f"the hub's URL is invalid: {error}") from error
    for _ in range(client.max_redirects):
        response = _send_with_timeout(client, http_request, request.timeout_seconds)
        if response.next_request is None:
            return response
        response.close()
        http_request = response.next_request
    raise WeightsUnavailableError(f"{http_request.url.host} redirected more than {client.max_redirects} times")


def _send_with_timeout(client: httpx2.Client, request: httpx2.Request, timeout_seconds: float) -> httpx2.Response:
    """Send on a daemon thread: socket timeouts do not cover DNS, and they restart for each address of a host."""
    future: Future[httpx2.Response] = Future()

    def send_request() -> None:
        try:
            future.set_result(client.send(request, stream=True))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=send_request, daemon=True).start()
    try:
        return future.result(timeout_seconds)
    except (TimeoutError, httpx2.TimeoutException) as error:
        raise WeightsUnavailableError(f"{request.url.host} did not respond within {timeout_seconds:g} s") from error
    except httpx2.RequestError as error:
        raise WeightsUnavailableError(f"{request.url.host or request.url} is unreachable: {error}") from error


def _parse_retry_after(value: str) -> float:
    """Return the header's delay in seconds, given as a number or an HTTP date; 0 if it is absent or malformed."""
    try:
        return int(value) if value.isdigit() else (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    except TypeError, ValueError:
        return 0
