"""A folder of class folders, or of train, validation and test folders that hold them."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np

from swarmfit._arrays import Ints
from swarmfit._input import existing
from swarmfit._output import PathLike
from swarmfit.mri.images import image_files, is_hidden

_MOST_IMAGES = 200_000


class Part(IntEnum):
    UNASSIGNED = -1
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


PARTS = (Part.TRAIN, Part.VALIDATION, Part.TEST)
_PART_NAMES = {
    **dict.fromkeys(("train", "training"), Part.TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), Part.VALIDATION),
    **dict.fromkeys(("test", "testing"), Part.TEST),
}


@dataclass(frozen=True, eq=False)
class Listing:
    """Each image's file, its name within its class folder, its class, and its folder's `Part`."""

    root: Path
    classes: list[str]
    paths: list[Path]
    names: list[PurePosixPath]
    labels: Ints
    parts: Ints

    @classmethod
    def of(cls, folder: PathLike) -> Self:
        root = existing(folder)
        inside = _folders_in(root)
        parts = {path: _PART_NAMES.get(path.name.lower(), Part.UNASSIGNED) for path in inside}
        if Part.TRAIN not in parts.values():
            parts = {root: Part.UNASSIGNED}
        elif others := [str(path) for path, part in parts.items() if part == Part.UNASSIGNED]:
            raise ValueError(f"beside a train folder, only val and test are known: not {others[0]}")
        rows = []
        for parent, part in parts.items():
            for class_folder in _folders_in(parent):
                if not (files := image_files(class_folder)):
                    raise ValueError(
                        f"the class {class_folder} has no JPEG, PNG, TIFF or BMP image"
                    )
                rows += [
                    (
                        file,
                        PurePosixPath(*file.relative_to(class_folder).parts),
                        class_folder.name,
                        part,
                    )
                    for file in files
                ]
        if len(rows) > _MOST_IMAGES:
            raise ValueError(f"{root} is past the limit of {_MOST_IMAGES:,} images")
        paths, names, titles, given = zip(*rows, strict=True)
        classes, labels = np.unique(titles, return_inverse=True)
        return cls(root, classes.tolist(), list(paths), list(names), labels, np.array(given))


def _folders_in(parent: Path) -> list[Path]:
    folders = [path for path in parent.iterdir() if path.is_dir() and not is_hidden(path)]
    if not folders:
        raise ValueError(f"{parent} must hold a folder of images for each class")
    return sorted(folders, key=lambda path: path.name)
