"""Writes the results of a batch command as CSV or JSON Lines."""

import csv
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
FORMULA_PREFIXES = ("=", "+", "-", "@")  # a spreadsheet evaluates a cell that starts with one of these

type RecordWriter = Callable[[Mapping[str, Any]], object]


@contextmanager
def open_record_writer(
    path: Path | None, output_format: Literal["csv", "jsonl"] | None, csv_columns: Sequence[str]
) -> Iterator[RecordWriter]:
    """Yield a function that writes one record to `path`, or to stdout if that is None.

    The default `output_format` is JSON Lines if the extension of `path` says so, and otherwise CSV. JSON Lines has
    every field of a record, and CSV has only `csv_columns`.
    """
    has_json_suffix = path is not None and path.suffix.lower() in JSON_SUFFIXES
    with path.open("w", encoding="utf-8") if path else nullcontext(sys.stdout) as file:
        if output_format == "jsonl" or (output_format is None and has_json_suffix):
            yield lambda record: file.write(json.dumps(record) + "\n")
        else:
            writer = csv.writer(file, quoting=csv.QUOTE_STRINGS, lineterminator="\n")
            file.write(",".join(csv_columns) + "\n")
            yield lambda record: writer.writerow(_escape_cell(record.get(column)) for column in csv_columns)


def _escape_cell(value: object) -> object:
    """Keep text from being evaluated as a formula, and escape the bytes of a file name that are not valid UTF-8."""
    if not isinstance(value, str):
        return value
    text = value.encode(errors="backslashreplace").decode()
    return f"'{text}" if text.lstrip().startswith(FORMULA_PREFIXES) else text
