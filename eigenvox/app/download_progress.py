"""Prints the progress of weight downloads as whole lines, which suit both a terminal and a log."""

import math
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from eigenvox.engine.runtime.weights import ProgressCallback, Weights

PRINT_INTERVAL_SECONDS = 2


def create_progress_printer() -> ProgressCallback:
    """Return a callback that prints to stderr at the start, at the end and every PRINT_INTERVAL_SECONDS."""
    last_line, last_time = "", -math.inf

    def print_progress(weights: Weights, written_bytes: int, total_bytes: int) -> None:
        nonlocal last_line, last_time
        line = f"Downloading {weights.repo}: {written_bytes / 1e6:.0f} of {total_bytes / 1e6:.0f} MB"
        is_due = written_bytes in (0, total_bytes) or time.monotonic() - last_time >= PRINT_INTERVAL_SECONDS
        if is_due and line != last_line:
            last_line, last_time = line, time.monotonic()
            print(line, file=sys.stderr, flush=True)

    return print_progress
