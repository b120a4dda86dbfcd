"""Cooperative cancellation of decoding and extraction, from another thread."""

import threading
from contextvars import ContextVar

cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)


class OperationCanceledError(Exception):
    """The caller no longer needs the result."""


def raise_if_canceled() -> None:
    """Raise OperationCanceledError if the `cancel_event` of the current context is set."""
    if (event := cancel_event.get()) and event.is_set():
        raise OperationCanceledError
