"""Parses CSV manifests, including spreadsheet exports. Cells are never coerced, so `007` and `NA` are valid ids."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from eigenvox.engine.errors import DataError
from eigenvox.trainer.data.manifest_row import ManifestRow, read_text

COLUMNS = (
    *("path", "speaker", "session", "gender", "language", "corpus", "consent_reference"),
    *("channel", "start", "end", "encoding", "sample_rate"),
)
DELIMITERS = ",;\t|"
MAX_PREAMBLE_ROWS = 20


def read_csv_rows(path: Path, label: str | None) -> Iterator[ManifestRow]:
    """Yield the rows of the CSV file `path`, which must have a `path` column, and a `label` column if one is given."""
    text = re.sub(r"\Asep=.\n", "", read_text(path))  # Excel's delimiter directive
    preamble_rows, delimiter = _find_header(text)
    lines = (line for line in parse_csv_rows(path, text, delimiter) if line[0] > preamble_rows)
    _, header = next(lines, (0, []))
    if not header:
        return
    columns = list(map(normalize_column_name, header))
    for required in filter(None, ("path", label)):
        if required not in columns:
            raise DataError(f"{path} needs a '{required}' column. Its first row has: {', '.join(header)[:200]}.")
    for column in COLUMNS:
        if columns.count(column) > 1:
            raise DataError(f"{path} has two '{column}' columns. Remove one.")

    for row_number, values in lines:
        location = f"{path}, row {row_number}"
        if values == header:  # a repeated header, from concatenated manifests
            continue
        if any(values[len(columns) :]):
            raise DataError(
                f"{location} has more cells than the header. Put quotes around a cell that holds a separator."
            )
        cells = dict(zip(columns, values, strict=False))
        if not (name := cells.get("path", "").replace("\\", "/")):
            raise DataError(f"{location} has no path.")
        if any("\n" in cells.get(column, "") for column in COLUMNS):
            raise DataError(f"{location} has a cell that spans several lines. Look for a stray quote.")
        file = Path(name).expanduser() if name.startswith("~/") else path.parent / name
        yield ManifestRow(location, file, cells | {"name": name}, decimal_comma=delimiter != ",")


def _find_header(text: str) -> tuple[int, str]:
    """Return the number of rows above the header, and the delimiter."""
    first_lines = enumerate(text.split("\n", MAX_PREAMBLE_ROWS)[:MAX_PREAMBLE_ROWS])
    headers = (
        (index, delimiter)
        for index, line in first_lines
        for delimiter in DELIMITERS
        if "path" in map(normalize_column_name, line.split(delimiter))
    )
    return next(headers, (0, max(DELIMITERS, key=text.count)))


def parse_csv_rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-empty row with its number, counted from 1 as in a spreadsheet."""
    row_number = 0
    try:
        for row_number, values in enumerate(
            csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1
        ):
            if any(stripped := [value.strip().lstrip("\ufeff") for value in values]):
                yield row_number, stripped
    except csv.Error as error:
        raise DataError(f"{path}, row {row_number + 1} is not valid CSV ({error}). Look for a stray quote.") from error


def normalize_column_name(name: str) -> str:
    """Return the header cell `name` in lower case, with underscores between its words."""
    return re.sub(r"[\s-]+", "_", name.strip().strip('"').lower())
