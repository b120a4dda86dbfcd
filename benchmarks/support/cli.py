"""Argument parsing and output."""

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence

from eigenvox.engine.loading import DEFAULT_SPEAKER_STARTERS

DEFAULT_SPEAKER_STARTER = DEFAULT_SPEAKER_STARTERS[0]


def create_parser(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def format_elapsed(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.1f} ms"


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """Print each of `rows` as Markdown as soon as it is produced. The first row is the header."""
    for index, cells in enumerate(rows):
        print("| " + " | ".join(cells) + " |", flush=True)
        if index == 0:
            print("|---" * len(cells) + "|")
    print()


def report_checks(checks: Mapping[str, bool]) -> None:
    """Print whether each check passed, and exit with status 1 if any failed."""
    for description, has_passed in checks.items():
        print(f"{'PASS' if has_passed else 'FAIL'}  {description}")
    if not all(checks.values()):
        sys.exit(1)
