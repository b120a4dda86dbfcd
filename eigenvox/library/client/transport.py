"""Builds HTTP requests and WebSocket connections, and parses the responses."""

import ssl
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, ValidationError
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from eigenvox import __version__
from eigenvox.app.errors import InvalidRequestError
from eigenvox.app.identifiers import validate_identifier
from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.audio.limits import AudioLimits
from eigenvox.engine.audio.source import ByteSource
from eigenvox.library.audio import AudioSource, EncodedAudio
from eigenvox.library.client.errors import ConnectionFailedError, parse_error_response
from eigenvox.library.errors import InvalidArgumentError

USER_AGENT = f"eigenvox/{__version__}"

type Query = Mapping[str, Any]


class Transport:
    """A connection pool for the service at `url`. `Client` documents the arguments."""

    def __init__(
        self, url: str, api_key: str | None, timeout_seconds: float, ssl_context: ssl.SSLContext | None
    ) -> None:
        self._url, self.timeout_seconds, self._ssl_context = _parse_url(url), timeout_seconds, ssl_context
        api_key = (api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):  # the HTTP library's error would quote the key
            raise InvalidArgumentError("api_key must be printable ASCII.")
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._http = httpx2.Client(
            base_url=self._url, headers=self._headers | {"User-Agent": USER_AGENT}, verify=ssl_context or True
        )

    def close(self) -> None:
        self._http.close()

    def send(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        audio: Mapping[str, AudioSource] | None = None,
        json: object = None,
        headers: Mapping[str, str | None] | None = None,
        wait_seconds: float = 0,
    ) -> httpx2.Response:
        """Send a request and return its successful response, or raise ServiceError.

        Args:
            query: The query parameters. Those that are None are omitted.
            audio: The recordings to upload, by form field.
            headers: Additional request headers. Those that are None are omitted.
            wait_seconds: How long the service may wait by request, which extends the timeout.
        """
        query = query or {}
        options = DecodeOptions(query.get("channel"), query.get("encoding"), query.get("sample_rate"))
        files = {field: _read_upload(source, options) for field, source in (audio or {}).items()}
        try:
            response = self._http.request(
                method,
                path,
                params=_encode_query(query),
                files=files or None,
                json=json,
                headers={name: value for name, value in (headers or {}).items() if value is not None},
                timeout=self.timeout_seconds + wait_seconds,
            )
        except httpx2.RequestError as error:
            raise self._create_connection_error(error) from error
        if not response.is_success:
            raise parse_error_response(response.status_code, response.headers, response.content)
        return response

    def open_websocket(self, path: str, query: Query) -> ClientConnection:
        """Open the WebSocket at `path`, or raise ServiceError."""
        is_secure = self._url.scheme == "https"
        url = self._http.build_request("GET", path, params=_encode_query(query)).url
        try:
            return connect(
                str(url.copy_with(scheme="wss" if is_secure else "ws")),
                ssl=self._ssl_context if is_secure else None,
                additional_headers=self._headers,
                user_agent_header=USER_AGENT,
                compression=None,  # audio does not compress
                open_timeout=self.timeout_seconds,
                ping_timeout=None,  # a pong can queue behind audio that is sent faster than real time
                max_queue=None,  # unread results must not block the service while the caller sends
                legacy=True,  # return the connection itself, which the caller closes
            )
        except InvalidStatus as error:
            response = error.response
            raise parse_error_response(response.status_code, response.headers, bytes(response.body)) from None
        except (OSError, WebSocketException) as error:
            raise self._create_connection_error(error) from error

    def _create_connection_error(self, cause: Exception) -> ConnectionFailedError:
        return ConnectionFailedError(f"The request to {self._url} failed: {type(cause).__name__}: {cause}")


def parse_result[T: BaseModel](result_type: type[T], response: httpx2.Response) -> T:
    """Validate the body of `response` as `result_type`, or raise ServiceError."""
    try:
        return result_type.model_validate_json(response.content)
    except ValidationError as error:
        raise parse_error_response(response.status_code, response.headers, response.content) from error


def build_path(template: str, *identifiers: str) -> str:
    """Replace each `{}` in `template` with one escaped identifier.

    Dots are escaped too, because URL normalization removes the segments `.` and `..`. Escaping is not enough for a
    slash, which the server decodes before routing, so an invalid identifier raises InvalidRequestError here.
    """
    return template.format(*(quote(_validate_identifier(value), safe="").replace(".", "%2E") for value in identifiers))


def join_identifiers(identifiers: str | Sequence[str] | None) -> str | None:
    """Return `identifiers` as one query value. An empty list is sent, and rejected, because omitting it selects all."""
    if identifiers is None or isinstance(identifiers, str):
        return identifiers
    return ",".join(map(_validate_identifier, identifiers))


def _validate_identifier(identifier: object) -> str:
    if not isinstance(identifier, str):
        raise InvalidRequestError(f"An id must be a string, not {type(identifier).__name__}.")
    return validate_identifier(identifier, "valid id")


def _parse_url(url: str) -> httpx2.URL:
    error = InvalidArgumentError(
        "url must be like http://HOST:PORT or https://HOST/PREFIX, without credentials or a query."
    )
    try:
        parsed_url = httpx2.URL(url)
    except httpx2.InvalidURL as cause:
        raise error from cause
    if parsed_url.scheme not in ("http", "https") or not parsed_url.host or parsed_url.userinfo or parsed_url.query:
        raise error
    return parsed_url


def _encode_query(query: Query) -> dict[str, Any]:
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in query.items()
        if value is not None
    }


def _read_upload(source: AudioSource, options: DecodeOptions) -> tuple[str, bytes]:
    """Return a file name and the content. Of the real name, only the extension is sent."""
    encoded, limits = EncodedAudio.from_source(source, options), AudioLimits()
    content = ByteSource.from_content(encoded.content, limits.max_bytes)
    limits.check_bytes(content.size)
    suffix = PurePath(encoded.filename).suffix
    with content.open() as file:
        return "audio" + (suffix if suffix.isascii() else ""), file.read(content.size)
