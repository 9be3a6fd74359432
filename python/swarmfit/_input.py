"""Reading files as people save them, with errors that name the file."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from swarmfit._output import PathLike

_MAX_BYTES = 2**26


def existing(path: PathLike) -> Path:
    found = Path(path)
    if not found.exists():
        raise FileNotFoundError(f"{found}: no such file or folder")
    return found


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name before any error in its content."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path}: it lacks the field {error}") from error
    except (ValueError, TypeError, RecursionError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from error


def read_text(path: Path) -> str:
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"it is past the limit of {_MAX_BYTES // 2**20} MB for a text file")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text: save it as that") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON, or it is cut short ({error})") from None


def table_rows(text: str) -> list[tuple[int, list[str]]]:
    """Each line that holds anything, with its number. Its first of ; | tab , space divides it."""
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.lstrip().startswith("#"):
            unquoted = re.sub(r'"[^"]*"', "", line)
            separator = next((mark for mark in ";|\t," if mark in unquoted), " ")
            cells = [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            ]
            if any(cells):
                rows.append((number, cells))
    return rows
