"""A voiceprint that names its extractor, and its file format.

A file is SIGNATURE, the SHA-256 of the rest, one line of JSON, and the voiceprint as the service stores it.
"""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from eigenvox.engine.audio_quality import AudioQuality
from eigenvox.engine.bundle import Header
from eigenvox.engine.errors import AudioError
from eigenvox.engine.extractors import voiceprint as engine
from eigenvox.engine.quality import MIN_SPEECH_SECONDS
from eigenvox.library.errors import VoiceprintError

SIGNATURE_PREFIX = b"eigenvox voiceprint "
SIGNATURE = SIGNATURE_PREFIX + b"1\n"  # the number is the format version
CHECKSUM_BYTES = 32


class ExtractorIdentity(BaseModel, frozen=True):
    """Identifies the extractor of a voiceprint. The field names are part of the file format."""

    bundle_name: str
    extractor_fingerprint: str
    component_fingerprints: dict[str, str]

    @classmethod
    def from_header(cls, header: Header) -> Self:
        return cls(
            bundle_name=header.name,
            extractor_fingerprint=header.extractor_fingerprint,
            component_fingerprints=header.component_fingerprints,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Voiceprint:
    """The speaker statistics of one recording, from `SpeakerModel.extract_voiceprint`. It contains no audio."""

    _content: engine.Voiceprint
    _extractor: ExtractorIdentity

    def __repr__(self) -> str:
        return f"<Voiceprint: {self.speech_seconds} s of speech, from {self._extractor.bundle_name}>"

    @property
    def quality(self) -> AudioQuality:
        return AudioQuality.from_quality(self._content.quality)

    @property
    def speech_seconds(self) -> float:
        return self.quality.speech_seconds

    @property
    def has_enough_speech(self) -> bool:
        """Whether it has the 1 s of speech that scoring and saving need."""
        return self._content.has_enough_speech

    @property
    def extractor_fingerprint(self) -> str:
        return self._extractor.extractor_fingerprint

    def to_bytes(self) -> bytes:
        """Serialize the voiceprint. Raises AudioError unless it has enough speech."""
        if not self.has_enough_speech:
            raise AudioError(
                f"The voiceprint has {self.speech_seconds} s of speech, and needs {MIN_SPEECH_SECONDS:g} s.",
                "not_enough_speech",
            )
        body = self._extractor.model_dump_json().encode() + b"\n" + self._content.to_bytes()
        return SIGNATURE + hashlib.sha256(body).digest() + body

    @classmethod
    def from_bytes(cls, content: bytes | bytearray | memoryview) -> Self:
        """Deserialize the output of `to_bytes`. Raises VoiceprintError."""
        return cls._parse(bytes(content), "The content")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the voiceprint to `path` atomically, readable only by its owner."""
        path = Path(path)
        with tempfile.TemporaryDirectory(dir=path.parent) as temp_directory:
            temp_path = Path(temp_directory, "voiceprint")
            temp_path.touch(0o600)
            temp_path.write_bytes(self.to_bytes())
            temp_path.replace(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote. Raises VoiceprintError, or OSError if `path` cannot be read."""
        return cls._parse(Path(path).read_bytes(), os.fspath(path))

    def unwrap(self, header: Header) -> engine.Voiceprint:
        """Return the engine's voiceprint. Raises VoiceprintError unless the bundle with `header` can score it."""
        if self.extractor_fingerprint == header.extractor_fingerprint or header.can_read_components(
            self._extractor.component_fingerprints
        ):
            return self._content
        raise VoiceprintError(
            f"The voiceprint is from {self._extractor.bundle_name} (extractor {self.extractor_fingerprint}), and "
            f"{header.name} has extractor {header.extractor_fingerprint}. "
            "Load the voiceprint's bundle, or extract it again from the audio.",
            "extractor_mismatch",
        )

    @classmethod
    def _parse(cls, content: bytes, source: str) -> Self:
        if not content.startswith(SIGNATURE_PREFIX):
            raise VoiceprintError(f"{source} is not an eigenvox voiceprint. For audio, use extract_voiceprint.")
        if not content.startswith(SIGNATURE):
            raise VoiceprintError(f"{source} has an unknown voiceprint format. Upgrade eigenvox to open it.")
        body_offset = len(SIGNATURE) + CHECKSUM_BYTES
        checksum, body = content[len(SIGNATURE) : body_offset], content[body_offset:]
        if hashlib.sha256(body).digest() != checksum:
            raise VoiceprintError(f"{source} is corrupt or truncated: it does not match its checksum.")
        extractor_json, _, packed = body.partition(b"\n")
        stored = engine.Voiceprint.from_bytes(packed)
        counted = engine.Voiceprint.from_voices(stored.list_voices(), stored.quality)  # `speaker_count` is not stored
        return cls(counted, ExtractorIdentity.model_validate_json(extractor_json))
