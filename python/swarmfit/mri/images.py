"""From an image file to the network's input."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from swarmfit._arrays import Floats
from swarmfit._input import existing
from swarmfit._output import PathLike
from swarmfit.optimize.plan import as_count

Pixels: TypeAlias = NDArray[np.uint8]

ENDINGS = {
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".webp",
    ".pgm",
    ".ppm",
}
SKETCH = 96
_MOST_PIXELS, _MOST_NAMED = 2**26, 10
_HEAVY_BYTES, _TASK = 16_000, 16
_T = TypeVar("_T")


@dataclass(frozen=True)
class Preprocessing:
    """The paper's: grey, resized bilinearly, divided by its maximum, and equalized by CLAHE."""

    size: int
    clip_limit: float = 2.0
    tiles: int = 4

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", as_count("size", self.size, least=16))
        if self.size > 1024:
            raise ValueError(f"size must be at most 1024, not {self.size}")

    def __call__(self, grey: Floats) -> Pixels:
        clahe = cv2.createCLAHE(self.clip_limit, (self.tiles, self.tiles))
        return np.asarray(clahe.apply(_scaled(grey, self.size)))


class Scan(NamedTuple):
    """The network's input, a plain small copy for finding twins, and a hash of the file."""

    pixels: Pixels
    sketch: Pixels
    fingerprint: int


def read_scans(paths: Sequence[Path], preprocessing: Preprocessing) -> list[Scan]:
    def scan(grey: Floats, content: bytes) -> Scan:
        fingerprint = int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)
        return Scan(preprocessing(grey), _scaled(grey, SKETCH), fingerprint)

    return read_images(paths, scan)


def read_images(paths: Sequence[Path], keep: Callable[[Floats, bytes], _T]) -> list[_T]:
    """What `keep` makes of each file's grey values and bytes. One error names the unreadable files."""
    faults = []

    def read(some: Sequence[Path]) -> list[_T]:
        kept = []
        for path in some:
            try:
                content = path.read_bytes()
                kept.append(keep(_decode(content), content))
            except UnidentifiedImageError:
                faults.append(f"{path} (not an image)")
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                faults.append(f"{path} ({getattr(error, 'strerror', None) or error})")
        return kept

    # Small files are mostly Python's work, for which threads only fight over its lock.
    is_heavy = any(path.stat().st_size > _HEAVY_BYTES for path in paths[:_TASK] if path.exists())
    with ThreadPoolExecutor(os.cpu_count() if is_heavy else 1) as threads:
        tasks = threads.map(read, (paths[n : n + _TASK] for n in range(0, len(paths), _TASK)))
        results = [each for task in tasks for each in task]
    if faults:
        more = f", and {len(faults) - _MOST_NAMED} more" * (len(faults) > _MOST_NAMED)
        raise ValueError(f"cannot read {', '.join(sorted(faults)[:_MOST_NAMED])}{more}")
    return results


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__", "@eaDir")


def image_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The given files, with each folder replaced by the images in and below it."""
    found = []
    for path in map(existing, [paths] if isinstance(paths, str | os.PathLike) else paths):
        found += _images_below(path, set()) if path.is_dir() else [path]
    return found


def _images_below(folder: Path, above: set[Path]) -> list[Path]:
    if (real := folder.resolve()) in above:  # a link that leads back up
        return []
    found = []
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if not is_hidden(path):
            is_image = path.suffix.lower() in ENDINGS
            found += _images_below(path, above | {real}) if path.is_dir() else [path] * is_image
    return found


def _decode(content: bytes) -> Floats:
    """Grey values. What is transparent is black, as a scan's background is."""
    with Image.open(io.BytesIO(content)) as opened:
        if opened.width * opened.height > _MOST_PIXELS:
            raise ValueError(f"past the limit of {_MOST_PIXELS:,} pixels")
        if opened.format != "MPO" and getattr(opened, "n_frames", 1) > 1:
            raise ValueError("it has several frames: save one in each file")
        image = ImageOps.exif_transpose(opened)
    if image.mode in ("L", "I", "F") or image.mode.startswith("I;16"):
        grey = np.nan_to_num(np.array(image, np.float32), posinf=0, neginf=0)
        return grey - min(0, grey.min())
    shade, opacity = np.array(image.convert("RGBA").convert("LA"), np.float32).transpose(2, 0, 1)
    return shade * (opacity / 255)


def _scaled(grey: Floats, size: int) -> Pixels:
    small = np.asarray(Image.fromarray(grey).resize((size, size), Image.Resampling.BILINEAR))
    return np.rint(small / (small.max() or 1) * 255).astype(np.uint8)
