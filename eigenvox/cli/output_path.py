"""Validates a command's output path before it starts any long computation."""

import os
from pathlib import Path

import typer


def validate_output_path(path: Path | None, option: str, *input_paths: Path | None) -> None:
    """Reject the `path` of `option` if it cannot be written, or is one of `input_paths`."""
    if path is None:
        return
    if path.is_dir():
        raise typer.BadParameter(f"{path} is a directory. Name a file.", param_hint=option)
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise typer.BadParameter(f"{path.parent} is not a writable directory.", param_hint=option)
    if any(input_path and input_path.resolve() == path.resolve() for input_path in input_paths):
        raise typer.BadParameter(f"it would overwrite {path}, which this command also uses.", param_hint=option)
