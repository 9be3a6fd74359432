"""Whether the sequences of several views can be paired frame by frame."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from swarmfit.xray.files.images import open_header, reading
from swarmfit.xray.files.radiographs import frame_files


def require_same_frames(paths: Sequence[Path]) -> None:
    """Raises if one sequence lacks a frame that another has, which would shift all later pairs."""
    if len(paths) < 2:
        return
    files = {path: frame_files(path) for path in paths}
    counts = {path: sum(map(_frame_count, files[path])) for path in paths}
    for first, second in itertools.pairwise(path for path in paths if counts[path] > 1):
        if counts[first] != counts[second]:
            raise ValueError(
                f"{first} has {counts[first]} frames and {second} has {counts[second]}:"
                " each view needs the same frames"
            )
        if not _are_numbered_alike(_frame_numbers(files[first]), _frame_numbers(files[second])):
            raise ValueError(
                f"the frames of {first} and of {second} are numbered differently: each view needs"
                " the same frames, so remove those that only one has, or rename them"
            )


def _frame_count(file: Path) -> int:
    """A file that cannot be read stands for one frame, which then fails."""
    try:
        with reading(file):
            return int(np.prod(open_header(file).GetSize()[2:]))
    except ValueError:
        return 1


def _frame_numbers(files: Sequence[Path]) -> list[int]:
    """The last number in the names that differs from file to file, if there is one."""
    numbers = [[int(digits) for digits in re.findall(r"\d+", file.stem)[::-1]] for file in files]
    varying = (list(column) for column in zip(*numbers, strict=False) if len(set(column)) > 1)
    return next(varying, [])


def _are_numbered_alike(first: list[int], second: list[int]) -> bool:
    """Two counters that share a number must agree. Others may start anywhere, or be times."""
    if set(first) & set(second):
        return first == second
    steps = [[b - a for a, b in itertools.pairwise(numbers)] for numbers in (first, second)]
    return steps[0] == steps[1] or not all(1 in each for each in steps)
