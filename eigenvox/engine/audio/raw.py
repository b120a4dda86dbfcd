"""Decodes headerless audio: the frames of a live call, and the files that Asterisk writes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.audio.g711 import LawDetector
from eigenvox.engine.audio.source import ByteSource
from eigenvox.engine.audio.stream import BLOCK_SAMPLES, AudioStream
from eigenvox.engine.errors import AudioError


@dataclass(frozen=True)
class RawFormat:
    """The frame size of a headerless encoding, and its default sample rate."""

    frame_bytes: int
    frame_samples: int
    sample_rate: int | None = 8000
    codec: str = ""  # FFmpeg's codec name; empty for PCM and G.711


RAW_FORMATS = {
    "pcm16": RawFormat(2, 1, None),
    "mulaw": RawFormat(1, 1),
    "alaw": RawFormat(1, 1),
    "gsm": RawFormat(33, 160, codec="gsm"),
    "g722": RawFormat(80, 160, 16000, "g722"),
    "g723": RawFormat(24, 240, codec="g723_1"),
    "g729": RawFormat(10, 80, codec="g729"),
    "vox": RawFormat(80, 160, codec="adpcm_ima_oki"),
    "ilbc": RawFormat(50, 240, codec="ilbc"),
    **{f"g726-{8 * bits}": RawFormat(10 * bits, 80, codec="g726le") for bits in (2, 3, 4, 5)},
}
SLIN_SAMPLE_RATES = {"": 8000, "44": 44100} | {
    str(kilohertz): 1000 * kilohertz for kilohertz in (12, 16, 24, 32, 48, 96, 192)
}
EXTENSIONS: dict[str, tuple[str, int | None]] = {
    **{encoding: (encoding, None) for encoding in RAW_FORMATS},
    **dict.fromkeys(("ulaw", "ul", "ulw", "mu", "pcmu"), ("mulaw", None)),
    **dict.fromkeys(("al", "alw", "pcma"), ("alaw", None)),
    **{
        stem + suffix: ("pcm16", sample_rate)
        for stem in ("sln", "slin")
        for suffix, sample_rate in SLIN_SAMPLE_RATES.items()
    },
}


class RawDecoder:
    """A streaming decoder for mono audio in `encoding`. Chunks may be split at any byte.

    Mu-law that is declared as A-law, or the reverse, is decoded with the law that it was encoded with.
    """

    def __init__(self, encoding: str) -> None:
        raw_format = _get_raw_format(encoding)
        self._frame_bytes = raw_format.frame_bytes
        self._remainder = b""
        self._decode: Callable[[bytes], Floats]
        if raw_format.codec:
            from eigenvox.engine.audio.packets import create_frame_decoder

            self._decode = create_frame_decoder(
                raw_format.codec, raw_format.sample_rate or 0, raw_format.frame_bytes, raw_format.frame_samples
            )
        else:
            self._decode = _decode_pcm16 if encoding == "pcm16" else LawDetector(encoding).decode

    def decode(self, chunk: bytes) -> Floats:
        """Return the float32 samples of the frames that `chunk` completes."""
        buffer = self._remainder + chunk
        complete_bytes = len(buffer) - len(buffer) % self._frame_bytes
        self._remainder = buffer[complete_bytes:]
        return self._decode(buffer[:complete_bytes])


def open_raw_stream(source: ByteSource, decode_options: DecodeOptions, name: str) -> AudioStream | None:
    """Open `source` with the encoding from `decode_options` or the extension of `name`; None if neither has one."""
    extension_encoding, extension_sample_rate = EXTENSIONS.get(PurePath(name).suffix[1:].lower(), (None, None))
    encoding = decode_options.encoding or extension_encoding
    if encoding is None:
        return None
    raw_format = _get_raw_format(encoding)
    sample_rate = (
        decode_options.sample_rate
        if decode_options.sample_rate is not None
        else extension_sample_rate or raw_format.sample_rate
    )
    if sample_rate is None:
        raise AudioError("Headerless pcm16 has no default sample rate. Set sample_rate.", "sample_rate_needed")

    def read_blocks() -> Iterator[Floats]:
        decoder = RawDecoder(encoding)
        with source.open() as file:
            while chunk := file.read(BLOCK_SAMPLES // raw_format.frame_samples * raw_format.frame_bytes):
                yield decoder.decode(chunk)[:, None]

    return AudioStream(
        sample_rate,
        1,
        source.size // raw_format.frame_bytes * raw_format.frame_samples / max(sample_rate, 1),
        read_blocks,
    )


def _get_raw_format(encoding: str) -> RawFormat:
    if encoding not in RAW_FORMATS:
        raise AudioError(f"{encoding!r} is not an encoding. Use pcm16, mulaw, alaw or gsm.", "bad_encoding")
    return RAW_FORMATS[encoding]


def _decode_pcm16(content: bytes) -> Floats:
    return np.frombuffer(content, "<i2").astype(np.float32) / 32768
