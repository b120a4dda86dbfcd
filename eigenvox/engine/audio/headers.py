"""Header checks that decide which library decodes a file.

Both libsndfile and FFmpeg can mistake headerless samples for MPEG audio. The caller's encoding is therefore overridden
only by a signature that is too long to occur by chance.
"""

import re
import struct

from eigenvox.engine.audio.source import SourceReader
from eigenvox.engine.errors import AudioError

HEADER_BYTES = 16
MAX_RIFF_CHUNKS = 64
MAX_UNREAD_BYTES = 4096
PADDING_PROBE_COUNT = 16
MAX_OGG_PAGE_BYTES = 1 << 16
OGG_SERIAL = re.compile(rb"OggS\0[\0-\7].{8}(.{4})", re.S)
TRAILING_METADATA = re.compile(rb"\0?(?:ID3[\2-\4]|TAG|APETAGEX|LYRICS|[\w ]{4}(?:\0{4}(?=\0))?(.{4}))", re.S)

SNDFILE_SIGNATURE = re.compile(rb"(RIFF|RIFX|RF64)....WAVE|riff\.\x91|FORM....AIF|NIST_1A|\.snd\0|caff\0|OggS\0", re.S)
OTHER_SIGNATURE = re.compile(rb"fLaC|#!AMR|....ftyp|\x1aE\xdf\xa3|ID3[\2-\4]\0|0&\xb2u|RIFF", re.S)


def has_signature(header: bytes) -> bool:
    """Return whether `header`, the first `HEADER_BYTES` of a file, starts with a known container signature."""
    return bool(SNDFILE_SIGNATURE.match(header) or OTHER_SIGNATURE.match(header))


def is_wav(file: SourceReader) -> bool:
    """Return whether `file` is a WAV file, and rewind it."""
    file.seek(0)
    header = file.read(HEADER_BYTES)
    file.seek(0)
    return header[8:12] == b"WAVE"


def has_unreliable_length(file: SourceReader, size: int) -> bool:
    """Return whether a decoder that trusts the header would stop before the end of `file`, of `size` bytes."""
    return _wav_exceeds_declared_length(file, size) or _is_chained_ogg(file, size)


def require_no_audio_after(file: SourceReader, position: int, size: int) -> None:
    """Raise AudioError if a decoder stopped at `position` in `file`, of `size` bytes, with audio data left.

    The remainder may be metadata, padding, or up to `MAX_UNREAD_BYTES` of any content.
    """
    for _ in range(MAX_RIFF_CHUNKS):
        if size - position <= MAX_UNREAD_BYTES:
            return
        file.seek(position)
        if not (chunk := TRAILING_METADATA.match(file.read(HEADER_BYTES))):
            break
        if not chunk[1]:  # a tag, which ends the file
            return
        position += chunk.end() + min(int.from_bytes(chunk[1], "little"), int.from_bytes(chunk[1], "big"))
        if position > size:  # samples that resemble a chunk identifier
            position = file.tell()
            break
    for offset in range(position, size - MAX_UNREAD_BYTES, (size - position) // PADDING_PROBE_COUNT + 1):
        file.seek(offset + MAX_UNREAD_BYTES // 2)
        if len(set(file.read(MAX_UNREAD_BYTES // 2))) > 1:
            raise AudioError(
                f"The last {size - position:,} bytes of the file cannot be decoded: its header understates the length, "
                "or it is corrupt. Export it again.",
                "damaged_audio",
            )


def _wav_exceeds_declared_length(file: SourceReader, size: int) -> bool:
    """Return whether samples continue past the declared length, as when the recorder is running or was killed."""
    file.seek(0)
    if file.read(4) != b"RIFF":
        return False
    position = 12
    for _ in range(MAX_RIFF_CHUNKS):
        if position + 8 > size:
            break
        file.seek(position)
        chunk_id, length = struct.unpack("<4sI", file.read(8))
        position += 8 + length + length % 2
        if chunk_id == b"data":
            return position + 8 < size and not any(
                _is_metadata_chunk(file, offset, size) for offset in {position, position - length % 2}
            )
    return False


def _is_chained_ogg(file: SourceReader, size: int) -> bool:
    """Return whether the file is a chained Ogg, such as a recording that was paused and resumed."""
    file.seek(0)
    if not (first_page := OGG_SERIAL.match(file.read(32))):
        return False
    file.seek(size - MAX_OGG_PAGE_BYTES)
    return any(serial != first_page[1] for serial in OGG_SERIAL.findall(file.read(MAX_OGG_PAGE_BYTES)))


def _is_metadata_chunk(file: SourceReader, position: int, size: int) -> bool:
    file.seek(position)
    chunk_id, length = struct.unpack("<4sI", file.read(8))
    return chunk_id.startswith((b"ID3", b"TAG", b"LIST", b"APET")) or (
        bool(re.fullmatch(rb"[\w ]{4}", chunk_id)) and length <= size
    )
