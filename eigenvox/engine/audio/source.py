"""The bytes of a recording, shared by any number of readers with independent positions."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

from eigenvox.engine.errors import AudioError


class SourceReader:
    """A read-only file object with its own position.

    It has no name, so decoders detect the format from the content alone. `seek` clamps its offset, so a corrupt header
    cannot make it raise.
    """

    def __init__(self, file: BinaryIO, size: int, offset: int) -> None:
        self._file = file
        self._offset = offset
        self._size = size
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = min(max(offset + (0, self._position, self._size)[whence], 0), self._size)
        return self._position

    def read(self, count: int) -> bytes:
        self._file.seek(self._offset + self._position)
        content = self._file.read(min(count, self._size - self._position))
        self._position += len(content)
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


@dataclass(frozen=True)
class ByteSource:
    """The `size` bytes at `offset` in a path or a seekable file."""

    content: Path | BinaryIO
    size: int
    offset: int = 0

    @classmethod
    def from_content(cls, content: bytes | Path | BinaryIO, max_bytes: int) -> Self:
        """Wrap `content`. An unseekable file is buffered in memory, stopping once it exceeds `max_bytes`."""
        if isinstance(content, Path):
            with _open_file(content) as file:
                if file.seekable():
                    return cls(content, file.seek(0, os.SEEK_END))
                return cls.from_content(file, max_bytes)
        if isinstance(content, bytes | bytearray | memoryview):
            return cls(io.BytesIO(content), len(content))
        if content.seekable():
            return cls(content, content.seek(0, os.SEEK_END))
        buffer = io.BytesIO()
        while buffer.tell() <= max_bytes and (chunk := content.read(1 << 20)):
            buffer.write(chunk)
        return cls(buffer, buffer.tell())

    def slice(self, start: int, end: int) -> ByteSource:
        """Return the bytes from `start` to `end` as a source."""
        return ByteSource(self.content, end - start, self.offset + start)

    @contextmanager
    def open(self) -> Iterator[SourceReader]:
        if isinstance(self.content, Path):
            with _open_file(self.content) as file:
                yield SourceReader(file, self.size, self.offset)
        else:
            yield SourceReader(self.content, self.size, self.offset)


def _open_file(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise AudioError(f"Cannot open {path}: {error.strerror}.", "unreadable_file") from error
