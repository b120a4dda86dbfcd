"""The client side of one streamed call."""

from contextlib import suppress
from typing import Self

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection

from eigenvox.app.errors import (
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
    ServiceError,
    UnauthorizedError,
    UnavailableError,
)
from eigenvox.app.streaming.results import CallResult
from eigenvox.engine.audio.decode import MAX_FLOAT_PEAK
from eigenvox.library.audio import SampleArray, convert_to_float
from eigenvox.library.client.errors import ConnectionFailedError, create_error
from eigenvox.library.errors import InvalidArgumentError

MAX_FRAME_BYTES = 64 * 1024
STOP_FRAME = '{"event": "stop"}'
# An error in a stream has no HTTP status. These give it the class that it has in a REST response.
ERROR_TYPES_BY_CODE: dict[str, type[ServiceError]] = {
    "unauthorized": UnauthorizedError,
    "forbidden": ForbiddenError,
    "speaker_not_found": NotFoundError,
    "watchlist_not_found": NotFoundError,
    "unknown_router": NotFoundError,
    "weights_unavailable": UnavailableError,
}
ERROR_TYPES_BY_CLOSE_CODE: dict[int | None, type[ServiceError]] = {
    CloseCode.POLICY_VIOLATION: InvalidRequestError,
    CloseCode.TRY_AGAIN_LATER: UnavailableError,
}


class CallStream:
    """An open stream, from `Client.open_stream`. Use it in a `with` block, from one thread.

    If the stream fails, each method raises the ServiceError that names the cause.

    Attributes:
        result: The latest result received, or None before the first.
    """

    def __init__(self, connection: ClientConnection, encoding: str, timeout_seconds: float) -> None:
        self._connection, self._encoding, self._timeout_seconds = connection, encoding, timeout_seconds
        self.result: CallResult | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send_audio(self, chunk: bytes | bytearray | memoryview | SampleArray) -> CallResult | None:
        """Send `chunk`, and return the latest result without waiting. After the final result, audio is discarded.

        `chunk` is headerless audio in the stream's encoding, split at any byte. For `pcm16` it can also be a mono
        array of int16, or of floats within ±1.
        """
        content = bytes(chunk) if isinstance(chunk, bytes | bytearray | memoryview) else self._encode_pcm16(chunk)
        with suppress(ConnectionClosed):  # the results that were received give the reason
            for offset in range(0, len(content), MAX_FRAME_BYTES):
                self._connection.send(content[offset : offset + MAX_FRAME_BYTES])
        while (result := self.receive_result(0)) and not result.final:
            pass
        return self.result

    def receive_result(self, timeout_seconds: float | None = None) -> CallResult | None:
        """Return the next result, or None after `timeout_seconds`. Once it has arrived, return the final result."""
        if not (self.result and self.result.final):
            try:
                self.result = CallResult.model_validate_json(self._connection.recv(timeout_seconds))
            except TimeoutError:
                return None
            except ConnectionClosed as error:
                raise ConnectionFailedError(f"The stream closed before its final result: {error}") from error
        if call_error := self.result.error:
            self.close()  # waits for the close code
            default_type = ERROR_TYPES_BY_CLOSE_CODE.get(self._connection.close_code, ServiceError)
            error_type = ERROR_TYPES_BY_CODE.get(call_error.code, default_type)
            raise create_error(error_type, call_error.code, call_error.detail, self.result.stream_id)
        return self.result

    def finish(self) -> CallResult:
        """Signal the end of the audio, wait for the final result, and close the stream."""
        with self:
            with suppress(ConnectionClosed):
                self._connection.send(STOP_FRAME)
            while result := self.receive_result(self._timeout_seconds):
                if result.final:
                    return result
        raise ConnectionFailedError(f"The stream sent no result for {self._timeout_seconds:g} s after its end.")

    def close(self) -> None:
        """Disconnect. The service still finishes the call, and `Client.get_call` returns its result."""
        self._connection.close()

    def _encode_pcm16(self, chunk: SampleArray) -> bytes:
        """A chunk is too short to infer its scale from, so only the two unambiguous sample types are accepted."""
        samples = np.asarray(chunk)
        is_mono = (samples.ndim > 0 and samples.size == max(samples.shape)) or not samples.size
        is_int16 = samples.dtype.kind == "i" and samples.dtype.itemsize == 2
        is_unit_float = samples.dtype.kind == "f" and np.abs(samples).max(initial=0) <= MAX_FLOAT_PEAK
        if not (self._encoding == "pcm16" and is_mono and (is_int16 or is_unit_float)):
            raise InvalidArgumentError(
                "chunk must be bytes or, for the encoding pcm16, a mono array of int16 or of finite floats within ±1. "
                f"It has dtype {samples.dtype} and shape {samples.shape}, and the encoding is {self._encoding}."
            )
        return np.rint(convert_to_float(samples) * 32768).clip(-32768, 32767).astype("<i2").tobytes()
