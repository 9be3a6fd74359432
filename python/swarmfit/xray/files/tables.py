"""Small files that people write by hand or in a spreadsheet: cameras and points."""

import json
import re
from typing import Any

import numpy as np

from swarmfit._arrays import Floats
from swarmfit._input import existing, naming, read_text, table_rows
from swarmfit._output import PathLike
from swarmfit.xray.camera import Camera


def read_camera(path: PathLike, shape: tuple[int, int] | None = None) -> Camera:
    """Reads a 3×4 matrix as a table of numbers, or JSON with "matrix", or with "K", "R" and "t".

    `shape` is the X-ray's (rows, columns). JSON may hold it as "shape".
    """
    file = existing(path)
    with naming(file):
        text = read_text(file)
        fields: dict[str, Any] = (
            json.loads(text) if text.lstrip().startswith("{") else {"matrix": _matrix(text)}
        )
        stored = tuple(fields.get("shape", ())) or shape
        if stored is None:
            raise ValueError('it holds no "shape": give the X-ray\'s (rows, columns)')
        if shape is not None and stored != tuple(shape):
            raise ValueError(f"its camera is for an image of shape {stored}, not {shape}")
        if "matrix" in fields:
            return Camera.from_matrix(fields["matrix"], stored)
        if not {"K", "R", "t"} <= set(fields):
            raise ValueError('a camera needs "matrix", or "K", "R" and "t"')
        return Camera.from_intrinsics(fields["K"], fields["R"], fields["t"], stored)


def read_pose(path: PathLike) -> Floats:
    """Reads a 4×4 matrix as a table of numbers."""
    file = existing(path)
    with naming(file):
        return _matrix(read_text(file), 4, "a pose")


def read_points(path: PathLike) -> tuple[list[str], Floats]:
    """Names, and (points, 3) in LPS mm, from a table or a 3D Slicer .mrk.json file.

    Each row of a table is x, y, z, with or without a name. A header may put them in any order.
    """
    file = existing(path)
    with naming(file):
        text = read_text(file)
        names, points = (
            _slicer_points(json.loads(text))
            if text.lstrip().startswith("{")
            else _table_points(text)
        )
        if not names:
            raise ValueError("it holds no points")
        return names, np.array(points, dtype=float)


def _slicer_points(document: Any) -> tuple[list[str], list[Floats]]:
    names: list[str] = []
    points = []
    for markup in document["markups"]:
        signs = np.array([-1, -1, 1] if markup.get("coordinateSystem") == "RAS" else [1, 1, 1])
        for point in markup["controlPoints"]:
            if point.get("positionStatus", "defined") == "defined":
                names.append(str(point.get("label", len(names) + 1)))
                points.append(signs * point["position"])
    return names, points


def _table_points(text: str) -> tuple[list[str], list[Floats]]:
    names: list[str] = []
    points: list[Floats] = []
    columns = None
    for line, cells in table_rows(text):
        numbers = [_number(cell) for cell in cells]
        found = [index for index, number in enumerate(numbers) if number is not None]
        words = [re.split(r"[\W_]", cell.lower())[0] for cell in cells]
        if not points and not columns and len(found) < 2:  # a title or a header
            if set("ras") <= set(words):
                raise ValueError(
                    f"line {line} names the axes R, A, S: give LPS coordinates as x, y, z"
                )
            if set("xyz") <= set(words):
                columns = [words.index(axis) for axis in "xyz"]
            continue
        chosen = columns or found
        if len(chosen) != 3 or not set(chosen) <= set(found):
            raise ValueError(
                f"line {line} is not three numbers with an optional name, or under a header x, y, z"
            )
        points.append(np.array([numbers[index] for index in chosen]))
        others = [cell for index, cell in enumerate(cells) if index not in chosen and cell]
        names.append(
            next(
                (cell for cell in others if _number(cell) is None),
                others[0] if others else str(len(points)),
            )
        )
    return names, points


def _matrix(text: str, count: int = 3, name: str = "a camera matrix") -> Floats:
    """`count` rows of 4."""
    rows: list[list[float | None]] = []
    if text.lstrip().startswith("[") and text.count("[") > 1:  # nested lists, wrapped anywhere
        text = re.sub(r"[\s,[]+", " ", text).replace("]", "\n")
    for line, cells in table_rows(re.sub(r"[][]", " ", text)):
        numbers = [_number(cell) for cell in cells if cell]
        if None not in numbers:
            rows.append(numbers)
        elif rows or numbers.count(None) * 2 < len(numbers):
            raise ValueError(f"line {line} holds something other than numbers")
    if [len(row) for row in rows] not in ([4] * count, [4 * count]):
        raise ValueError(f"{name} is {count} rows of 4 numbers, or {4 * count} on one line")
    return np.array(rows, dtype=float).reshape(count, 4)


def _number(cell: str) -> float | None:
    """A comma that divides no cells is a decimal one."""
    try:
        number = float(cell.replace("−", "-").replace(",", "."))
    except ValueError:
        return None
    return number if np.isfinite(number) else None
