"""Images that belong together by their names, or by the user's word."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

import numpy as np

from swarmfit._arrays import Ints
from swarmfit._input import existing, naming, read_text, table_rows
from swarmfit._output import PathLike
from swarmfit.mri.folders import Listing
from swarmfit.mri.images import ENDINGS
from swarmfit.mri.twins import connected

Groups: TypeAlias = PathLike | Mapping[Any, Hashable]
"""A table of file and group, or a mapping from file to group."""

_MARK = re.compile(r"^(copy of|aug(mented)?\d*|flip(ped)?|rot(ated)?\d*)[_ -]+(?=.)")
_GROUP_HEADERS = ("group", "patient", "subject", "case")


def merged(*groupings: Sequence[Hashable] | Ints) -> Ints:
    """Two images share a group if they do in any of the groupings."""
    count, leaders = len(groupings[0]), []
    for grouping in groupings:
        first: dict[Hashable, int] = {}
        leaders += [first.setdefault(key, index) for index, key in enumerate(grouping)]
    return connected(count, np.tile(np.arange(count), len(groupings)), np.array(leaders))


def families(listing: Listing) -> list[Hashable]:
    """For each image, the shortest start of its name that few of its class share.

    That joins glioma_12_803 to glioma_12_977, scan7 to scan7_flipped, and a patient's subfolder.
    """
    folders = list(zip(listing.parts.tolist(), listing.labels.tolist(), strict=True))
    starts = [
        [(folder, start) for start in _starts(name)]
        for folder, name in zip(folders, listing.names, strict=True)
    ]
    sizes, sharing = Counter(folders), Counter(key for keys in starts for key in keys)

    def is_family(key: tuple[tuple[int, int], str]) -> bool:
        is_numbered = any(map(str.isdigit, key[1]))
        return sharing[key] <= sizes[key[0]] / (3 if is_numbered else 10)

    return [next(filter(is_family, keys), keys[-1]) for keys in starts]


def _starts(name: PurePosixPath) -> list[str]:
    text = str(name.parent / _MARK.sub("", name.stem.lower()))
    return [text[: word.end()] for word in re.finditer(r"[^\W_]+", text)] or [text]


def given_groups(listing: Listing, groups: Groups) -> list[Hashable]:
    """Each image's group. A file is named by its path, or by as much of its end as is unique."""
    if isinstance(groups, Mapping):
        return _matched(listing, [(os.fspath(file), group) for file, group in groups.items()])
    with naming(file := existing(groups)):
        return _matched(listing, _read_table(file))


def _read_table(file: Path) -> list[tuple[str, Hashable]]:
    rows = table_rows(read_text(file))
    header: list[str] = []
    while rows and _file_column(rows[0][1]) is None:  # titles, and the header last
        header = [title.lower() for title in rows.pop(0)[1]]
    named = [n for n, title in enumerate(header) if title == "group"] or [
        n for n, title in enumerate(header) if title.startswith(_GROUP_HEADERS)
    ]
    if not rows:
        raise ValueError("no line names an image with its ending, such as scan.png")
    pairs: list[tuple[str, Hashable]] = []
    for line, cells in rows:
        column = _file_column(cells)
        filled = [n for n, cell in enumerate(cells) if cell]
        others = [n for n in named or filled if n != column]
        if column is None or not others or others[0] >= len(cells) or not cells[others[0]]:
            raise ValueError(f"line {line} is not an image's name and its group")
        if len(others) > 1:
            raise ValueError('several columns could be the group: head one "group"')
        pairs.append((cells[column], cells[others[0]]))
    return pairs


def _file_column(cells: list[str]) -> int | None:
    return next((n for n, cell in enumerate(cells) if Path(cell).suffix.lower() in ENDINGS), None)


def _matched(listing: Listing, pairs: list[tuple[str, Hashable]]) -> list[Hashable]:
    """Each image takes the group of the rows that share the longest end of its path."""
    by_ending = defaultdict(set)
    for file, group in pairs:
        parts = PurePosixPath(file.replace("\\", "/")).parts
        for start in range(len(parts)):
            # Where a row has folders, its bare name stands for no image in another one.
            if start < max(1, len(parts) - 1):
                by_ending[parts[start:]].add(group)
    found: list[Hashable] = []
    for path in listing.paths:
        parts = path.absolute().parts
        endings = (parts[start:] for start in range(len(parts)))
        groups = next((by_ending[ending] for ending in endings if ending in by_ending), set())
        if len(groups) != 1:
            fault = "several groups: name it with its class folder" if groups else "no group"
            raise ValueError(f"{path.relative_to(listing.root)} has {fault}")
        found += groups
    return found
