"""SimpleITK, which decodes all pixels, behind errors that name the file."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._extras import needs_extra
from swarmfit._input import naming
from swarmfit._output import PathLike, replacing

# ITK picks these readers by lower-case endings alone.
_READERS = {
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}


def simple_itk() -> Any:
    with needs_extra("xray"):
        import SimpleITK
    return SimpleITK


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """As `naming`, and turns ITK's pages of text into one line."""
    itk = simple_itk()
    shown = itk.ProcessObject.GetGlobalWarningDisplay()
    itk.ProcessObject.SetGlobalWarningDisplay(False)
    with naming(path):
        try:
            yield
        except RuntimeError as error:
            cause = re.sub(r"^.*(ERROR|\(0x\w+\)): ", "", str(error).strip().splitlines()[-1])
            if "Unable to determine ImageIO" in str(error):
                cause = "its format is unknown, or it is damaged"
            raise ValueError(f"cannot be read: {cause}") from error
        finally:
            itk.ProcessObject.SetGlobalWarningDisplay(shown)


@contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """As `replacing`. ITK may cut a file short in silence, so the block must read its draft back."""
    with replacing(path) as draft:
        try:
            yield draft
        except (RuntimeError, ValueError) as error:
            raise OSError(errno.EIO, "Not written whole; the disk may be full") from error


def require_same(written: ArrayLike, read: ArrayLike) -> None:
    if not np.allclose(np.ravel(written), np.ravel(read), rtol=1e-9, atol=1e-12):
        raise ValueError("other values were read back")


def ending_of(path: PathLike) -> str:
    """In lower case, and before any .gz."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def open_header(path: Path) -> Any:
    """A reader that knows the image's size, and has not yet read its pixels."""
    reader = simple_itk().ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_READERS.get(ending_of(path), ""))
    reader.ReadImageInformation()
    return reader
