"""SimpleITK, which decodes all pixels, behind errors that name the file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from swarmfit._extras import needs_extra
from swarmfit._output import PathLike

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


def existing(path: PathLike) -> Path:
    found = Path(path)
    if not found.exists():
        raise FileNotFoundError(f"{found}: no such file or folder")
    return found


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name before any error in its content."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path}: it lacks the field {error}") from error
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error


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
