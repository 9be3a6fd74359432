"""X-rays from files."""

import io
import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swarmfit._arrays import Floats
from swarmfit._extras import needs_extra
from swarmfit._input import existing
from swarmfit._output import PathLike
from swarmfit.xray.camera import as_image_shape
from swarmfit.xray.files.images import (
    ending_of,
    open_header,
    reading,
    require_same,
    simple_itk,
    writing,
)
from swarmfit.xray.files.nifti import whole_nifti

MAX_FILE_PIXELS = 2**31
_ITK_ENDINGS = (".nii", ".nrrd", ".mha")


def read_radiograph(path: PathLike, frame: int = 0) -> Floats:
    """Reads an X-ray from DICOM, PNG, TIFF or JPEG, as float32 of shape (rows, columns).

    Colour becomes grey, and MONOCHROME1 is inverted. `frame` picks one of a multi-frame file's.
    """
    frames = _read_file(existing(path))
    if not -len(frames) <= frame < len(frames):
        raise ValueError(f"{path}: there is no frame {frame}, only 0 to {len(frames) - 1}")
    return _grey(frames[frame])


def read_frames(path: PathLike) -> Iterator[Floats]:
    """Each frame of a multi-frame file, or of a folder's images, in the order of their names.

    Numbers in names count as numbers, so 2.png comes before 10.png. Other files are passed over.
    """
    for file in frame_files(path):
        yield from map(_grey, _read_file(file))


def save_radiograph(path: PathLike, image: Floats) -> None:
    """PNG (16 bits) and JPEG are scaled so that the largest value is white. Others keep the values."""
    ending = ending_of(path)
    depth = {".png": "uint16", ".jpg": "uint8", ".jpeg": "uint8"}.get(ending)
    if not depth and ending not in (".tif", ".tiff", *_ITK_ENDINGS):
        raise ValueError(f"{path}: the name must end in .png, .jpg, .tif, .nii, .nrrd or .mha")
    pixels = (
        np.round(image / (image.max() or 1) * np.iinfo(depth).max).astype(depth) if depth else image
    )
    with writing(path) as draft:
        if ending in _ITK_ENDINGS:
            simple_itk().WriteImage(simple_itk().GetImageFromArray(pixels), str(draft))
            with whole_nifti(draft) if ending == ".nii" else nullcontext():
                require_same(pixels, _read_file(draft))
        else:
            # ITK's JPEG writer ends the process if the disk is full.
            encoded, pillow = io.BytesIO(), _pillow()
            quality = {"quality": 95} if depth == "uint8" else {}
            pillow.fromarray(pixels).save(
                encoded, pillow.registered_extensions()[ending], **quality
            )
            draft.write_bytes(encoded.getvalue())


def frame_files(path: PathLike) -> list[Path]:
    found = existing(path)
    if not found.is_dir():
        return [found]
    files = [file for file in found.iterdir() if _is_image(file)]
    if not files:
        raise ValueError(f"{found}: there is no DICOM, PNG, TIFF or JPEG image in this folder")
    return sorted(
        files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(64), file.name.lower())
    )


def _is_image(file: Path) -> bool:
    if not file.is_file() or file.name.startswith(".") or file.name.upper() == "DICOMDIR":
        return False
    if file.suffix.lower() in {".dcm", ".png", ".tif", ".tiff", ".jpg", ".jpeg"}:
        return True
    return simple_itk().ImageFileReader.GetImageIOFromFileName(str(file)) == "GDCMImageIO"


def _read_file(path: Path) -> NDArray[Any]:
    """The stored values, as (frames, rows, columns, channels)."""
    with reading(path):
        if path.is_dir():
            raise ValueError("this is a folder, not an X-ray")
        if (pixels := _read_what_itk_cannot(path)) is not None:
            return pixels.reshape(1, *pixels.shape[:2], -1)
        reader = open_header(path)
        columns, rows, *frames = reader.GetSize()
        as_image_shape((rows, columns))
        if np.prod([rows, columns, *frames], dtype=float) > MAX_FILE_PIXELS:
            raise ValueError(f"its frames are past the limit of {MAX_FILE_PIXELS:,} pixels in all")
        image = reader.Execute()
        channels = image.GetNumberOfComponentsPerPixel()
        return simple_itk().GetArrayFromImage(image).reshape(-1, rows, columns, channels)


def _read_what_itk_cannot(path: Path) -> NDArray[Any] | None:
    """ITK refuses a grey PNG with opacity, and makes up the rest of a JPEG that is cut short."""
    if ending_of(path) not in (".png", ".jpg", ".jpeg"):
        return None
    pillow = _pillow()
    try:
        with pillow.open(path) as picture:
            as_image_shape(picture.size[::-1])
            if picture.format == "JPEG" or picture.mode == "LA":
                return np.asarray(picture.convert("RGB"))
            if picture.format == "PNG":
                picture.verify()
            return None
    except (OSError, SyntaxError, pillow.DecompressionBombError) as error:
        raise ValueError(f"cannot be read: {error}") from error


def _pillow() -> Any:
    with needs_extra("xray"):
        from PIL import Image
    return Image


def _grey(frame: NDArray[Any]) -> Floats:
    colours = 3 if frame.shape[-1] >= 3 else 1  # any further channel is opacity
    return frame[..., :colours].mean(axis=-1, dtype=np.float32)
