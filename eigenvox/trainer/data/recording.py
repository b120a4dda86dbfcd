"""A recording as a manifest describes it."""

from dataclasses import dataclass, field
from pathlib import Path

from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.extractors.voiceprint import Turn


@dataclass(frozen=True)
class Recording:
    """A file, or its segment from `start` to `end` in seconds, with its labels. An empty label means unknown."""

    path: Path
    name: str  # the id in trial lists and messages: the path as written, or the Kaldi utterance id
    speaker: str = ""
    session: str = ""
    gender: str = ""  # "f" or "m"
    language: str = ""
    corpus: str = ""
    decode_options: DecodeOptions = field(default_factory=DecodeOptions)
    start: float = 0
    end: float | None = None
    consent_reference: str = ""  # stored by `eigenvox enroll`
    turns: tuple[Turn, ...] | None = None  # if set, the audio outside them is muted
