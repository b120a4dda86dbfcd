"""Decoding options that the caller supplies because the file does not contain them."""

from dataclasses import dataclass
from typing import Literal

Encoding = Literal["pcm16", "mulaw", "alaw", "gsm"]  # Typer cannot read a `type` statement


@dataclass(frozen=True)
class DecodeOptions:
    """`channel` selects a channel, from 0. `encoding` and `sample_rate` (Hz) describe headerless audio."""

    channel: int | None = None
    encoding: Encoding | None = None
    sample_rate: int | None = None
