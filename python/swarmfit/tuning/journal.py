"""The finished runs of a campaign, in an SQLite file, so that none is made twice."""

import errno
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from swarmfit._formats import Format
from swarmfit._input import naming
from swarmfit._output import Pacer, PathLike

_FORMAT = Format("campaign", 1)


class Journal:
    """`header` is the one that the file was begun with."""

    def __init__(self, path: PathLike | None, header: dict[str, Any]) -> None:
        connection = sqlite3.connect(":memory:" if path is None else Path(path).absolute())
        self._path, self._connection = path, connection
        self._unsaved: list[tuple[float, ...]] = []
        self._flush_now_and_then = Pacer(self.flush)
        if not connection.execute("SELECT * FROM sqlite_master").fetchone():
            connection.execute("BEGIN")
            connection.execute("CREATE TABLE header (json TEXT)")
            connection.execute(
                "CREATE TABLE runs (seed INTEGER, alpha REAL, beta REAL, value REAL)"
            )
            connection.execute(
                "INSERT INTO header VALUES (?)", [json.dumps(_FORMAT.stamp | header)]
            )
            connection.commit()
        (stored,) = connection.execute("SELECT json FROM header").fetchone()
        self.header = _FORMAT.opened(json.loads(stored))
        self.values: dict[tuple[int, float, float], float] = {
            row[:3]: row[3] for row in connection.execute("SELECT * FROM runs")
        }

    def add(self, key: tuple[int, float, float], value: float) -> None:
        self.values[key] = value
        self._unsaved.append((*key, value))
        self._flush_now_and_then()

    def close(self) -> None:
        self._connection.close()

    def flush(self) -> None:
        rows, self._unsaved = self._unsaved, []
        try:
            with self._connection:
                self._connection.executemany("INSERT INTO runs VALUES (?, ?, ?, ?)", rows)
        except sqlite3.Error as error:
            raise OSError(errno.EIO, str(error), str(self._path)) from error


@contextmanager
def open_journal(path: PathLike | None, header: dict[str, Any]) -> Iterator[Journal]:
    if path is not None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    with naming(Path(path or "")):
        try:
            journal = Journal(path, header)
        except sqlite3.Error as error:
            raise ValueError(f"it cannot be used as a campaign's checkpoint: {error}") from error
    with closing(journal):
        try:
            yield journal
        finally:
            journal.flush()
