"""Synthetic clips of two voices, for trying eigenvox without any recordings."""

from pathlib import Path
from typing import Literal

type ClipRole = Literal["enrol", "test"]  # as spelled in the file names

VOICES = ("ljspeech", "john")


def get_clip_path(voice: str, role: ClipRole) -> Path:
    """Return the path of the enrollment or test clip of `voice`, one of VOICES."""
    return Path(__file__).with_name(f"{voice}-{role}.wav")
