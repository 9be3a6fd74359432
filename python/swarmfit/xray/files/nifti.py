"""What ITK's NIfTI reader leaves unchecked: it fills a file that is cut short with zeros."""

import gzip
import math
import os
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swarmfit.xray.volume import check_volume_shape

_HEADER_BYTES = 348


@contextmanager
def whole_nifti(path: Path) -> Iterator[Path]:
    """Yields the file, under a name that ITK takes, once it is known to be whole."""
    ending = path.name[path.name.lower().rindex(".nii") :]
    try:
        _require_whole(path, is_packed=ending.lower().endswith(".gz"))
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"it is damaged or cut short: {error}") from error
    if ending.islower():
        yield path
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(shutil.copyfile(path, Path(folder) / f"volume{ending.lower()}"))


def _require_whole(path: Path, is_packed: bool) -> None:
    with gzip.open(path) if is_packed else path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        orders = [
            order for order in "<>" if header.startswith(struct.pack(f"{order}i", _HEADER_BYTES))
        ]
        if not orders or len(header) < _HEADER_BYTES:
            raise ValueError("it is not a NIfTI-1 file")
        count, *sides, bits, offset = struct.unpack_from(f"{orders[0]}40x8h16xh34xf", header)
        check_volume_shape(sides[:3])
        needed = int(offset) + math.prod(sides[:count]) * bits // 8
        if (
            not (is_packed and _unpacked_size(path) == needed)
            and file.seek(0, os.SEEK_END) < needed
        ):
            raise ValueError("it is cut short")


def _unpacked_size(path: Path) -> int:
    """As a gzip file's last four bytes give it, which saves unpacking the file twice."""
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        return int.from_bytes(file.read(), "little")
