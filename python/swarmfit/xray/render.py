"""Simulated X-rays."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.geometry import facing, millimetres_per_pixel
from swarmfit.xray.renderers import Device, Renderer, resolve_device
from swarmfit.xray.sight import require_in_sight
from swarmfit.xray.volume import Volume

# Along an axis with this many slices, merging them in pairs changes an image by under 0.2% RMS.
_MERGED_FROM = 448

_prepared: WeakKeyDictionary[Volume, dict[tuple[str, int], Renderer]] = WeakKeyDictionary()


def render(volume: Volume, cameras: Camera | Iterable[Camera], device: Device = "auto") -> Floats:
    """Digitally reconstructed radiographs: the line integral of attenuation for each pixel.

    The volume is prepared on first use, and stays on the device for as long as it lives.

    Returns:
        float32, of shape (cameras, rows, columns).
    """
    cameras = [cameras] if isinstance(cameras, Camera) else list(cameras)
    shapes = sorted({camera.shape for camera in cameras})
    if len(shapes) != 1:
        raise ValueError(f"render needs one or more cameras of one shape, not {shapes}")
    matrices = facing(np.array([camera.matrix for camera in cameras]), volume.center)
    require_in_sight(volume, matrices, shapes[0])
    device = resolve_device(device)
    renderers = _prepared.setdefault(volume, {})
    images = np.empty((len(cameras), *shapes[0]), np.float32)
    axes = _axes_to_merge(volume, matrices)
    for axis in np.unique(axes).tolist():
        if (device, axis) not in renderers:
            factors = [2 if other == axis else 1 for other in range(3)]
            renderers[device, axis] = Renderer(volume.attenuation(factors), device)
        chosen = axes == axis
        if chosen.all():
            return renderers[device, axis].render(matrices, shapes[0])
        images[chosen] = renderers[device, axis].render(matrices[chosen], shapes[0])
    return images


def _axes_to_merge(volume: Volume, matrices: Floats) -> NDArray[np.intp]:
    """For each camera, the axis nearest its beam whose slices are thinner than its pixels, or −1."""
    pixels = millimetres_per_pixel(matrices, volume.center)
    thin = (volume.spacing <= pixels[:, None]) & (np.array(volume.values.shape) >= _MERGED_FROM)
    along_beam = np.abs(matrices[:, 2, :3] @ volume.world_from_index[:3, :3]) / volume.spacing**2
    return np.where(thin.any(axis=1), np.where(thin, along_beam, -1).argmax(axis=1), -1)
