"""Parses and validates one row of a manifest."""

import math
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

from eigenvox.engine.audio.decode_options import DecodeOptions, Encoding
from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.recording import Recording

GENDERS = {"f": "f", "female": "f", "m": "m", "male": "m"}  # any other value means unknown


@dataclass(frozen=True)
class ManifestRow:
    location: str  # identifies the row in error messages
    path: Path
    cells: dict[str, str]
    decimal_comma: bool = False

    def to_recording(self, decode_options: DecodeOptions) -> Recording:
        """Parse the cells, with `decode_options` as defaults. Raises DataError for an invalid value."""
        encoding = self._get_text("encoding").lower() or decode_options.encoding
        if encoding and encoding not in get_args(Encoding):
            raise DataError(f"{self.location}: encoding is {encoding!r}. Use {', '.join(get_args(Encoding))}.")
        start, end = self._parse_seconds("start") or 0, self._parse_seconds("end")
        if end is not None and end <= start:
            raise DataError(f"{self.location}: end ({end:g}) is not after start ({start:g}).")
        return Recording(
            path=self.path.parent.resolve() / self.path.name,
            name=self.cells["name"],
            speaker=self._get_text("speaker"),
            session=self._get_text("session"),
            gender=GENDERS.get(self._get_text("gender").lower(), ""),
            language=self._get_text("language"),
            corpus=self._get_text("corpus"),
            decode_options=DecodeOptions(
                self._parse_integer("channel", decode_options.channel),
                cast(Encoding | None, encoding),
                self._parse_integer("sample_rate", decode_options.sample_rate),
            ),
            start=start,
            end=end,
            consent_reference=self.cells.get("consent_reference", ""),
        )

    def _parse_seconds(self, column: str) -> float | None:
        return self._parse_number(column, "a number of seconds, such as 12.5")

    def _get_text(self, column: str) -> str:
        """Return the cell with Unicode and whitespace normalized, so that labels that look the same are equal."""
        return " ".join(unicodedata.normalize("NFC", self.cells.get(column, "")).split())

    def _parse_integer(self, column: str, default: int | None) -> int | None:
        expected = "an integer, counted from 0" if column == "channel" else "an integer in Hz, such as 8000"
        number = self._parse_number(column, expected)
        if number is None:
            return default
        if not number.is_integer() or (column == "sample_rate" and number < 1000):  # "8.000" parses as 8
            raise self._make_value_error(column, expected)
        return int(number)

    def _parse_number(self, column: str, expected: str) -> float | None:
        if not (text := self._get_text(column)):
            return None
        try:
            number = float(text.replace(",", ".") if self.decimal_comma else text)
        except ValueError:
            raise self._make_value_error(column, expected) from None
        if not 0 <= number < math.inf:
            raise self._make_value_error(column, expected)
        return number

    def _make_value_error(self, column: str, expected: str) -> DataError:
        return DataError(f"{self.location}: {column} is {self._get_text(column)!r}, and must be {expected}.")


def read_text(path: Path) -> str:
    """Return the content of the UTF-8 file `path`, without a byte order mark. Raises DataError."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise DataError(f"{path} is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.")
    return text
