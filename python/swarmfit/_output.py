"""Writing files so that an interruption leaves the earlier one whole."""

import csv
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` once the block has ended well."""
    import tempfile  # slow to import, and `minimize` seldom needs it

    target = Path(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".swarmfit-") as folder:
            draft = Path(folder) / f"draft{''.join(target.suffixes[-2:]).lower()}"
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(target)) from error


class Pacer:
    """Calling it calls `save`, but only so often that saving takes little of a job's time."""

    _LEAST_SECONDS, _SHARE = 1.0, 0.02

    def __init__(self, save: Callable[[], object]) -> None:
        self._save, self._due = save, 0.0

    def __call__(self) -> None:
        if (now := time.monotonic()) >= self._due:
            self._save()
            self._due = now + max(self._LEAST_SECONDS, (time.monotonic() - now) / self._SHARE)


def as_json(document: Mapping[str, Any]) -> str:
    """JSON has no NaN or infinity: they become null."""
    finite = json.loads(json.dumps(document), parse_constant=lambda _: None)
    return json.dumps(finite, indent=1)


def write_json(path: PathLike, document: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(as_json(document), "utf-8")


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with (
        replacing(path) as draft,
        draft.open("w", -1, "utf-8", "backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(_inert, row) for row in [header, *rows])


def _inert(cell: object) -> object:
    """Keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
