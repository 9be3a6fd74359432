"""CTs and label maps from files."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from swarmfit._arrays import Floats
from swarmfit._input import existing
from swarmfit._output import PathLike
from swarmfit.xray.files.images import ending_of, open_header, reading, simple_itk
from swarmfit.xray.files.nifti import whole_nifti
from swarmfit.xray.volume import Labels, Volume, check_volume_shape

_T = TypeVar("_T")


def read_volume(path: PathLike, hounsfield: bool = True, *, series: str | None = None) -> Volume:
    """Reads a CT: a folder of DICOM slices, or a NIfTI, NRRD, MHA or multi-frame DICOM file.

    Args:
        path: The file or folder.
        hounsfield: True for values in HU; False for attenuation, in any unit.
        series: The number or UID of the series to read, where a folder holds several.
    """
    return _read(path, series, lambda values, affine: Volume(values, affine, hounsfield))


def read_labels(path: PathLike) -> Labels:
    """Reads a label map, from any file that `read_volume` takes."""
    return _read(path, None, Labels)


def _read(path: PathLike, series: str | None, make: Callable[[NDArray[Any], Floats], _T]) -> _T:
    found = existing(path)
    is_nifti = found.is_file() and ending_of(found) == ".nii"
    with reading(found), whole_nifti(found) if is_nifti else nullcontext(found) as file:
        if found.is_dir():
            from swarmfit.xray.files.dicom_series import read_series

            return make(*read_series(found, series))
        reader = open_header(file)
        size = reader.GetSize()
        if reader.GetNumberOfComponents() != 1:
            raise ValueError("a volume has one value a voxel, but this is a colour or vector image")
        check_volume_shape(size)
        if size[2] == 1:
            raise ValueError("this is a single slice: for a DICOM series, give its folder")
        image = reader.Execute()
        world_from_index = np.eye(4)
        steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        world_from_index[:3] = np.c_[steps[:, ::-1], image.GetOrigin()]
        return make(simple_itk().GetArrayViewFromImage(image), world_from_index)
