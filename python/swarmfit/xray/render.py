"""Simulated X-rays."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.geometry import facing, millimetres_per_pixel
from swarmfit.xray.renderers import Device, Renderer, resolve_device
from swarmfit.xray.sight import require_in_sight
from swarmfit.xray.volume import Volume

# Along an axis with this many slices, merging them in pairs changes an image by under 0.2% RMS.
_MERGED_FROM = 448
# Within this many degrees of that axis, merging three smears a ray no more than two do at 45°.
_THREE_WITHIN = 28.0

_prepared: WeakKeyDictionary[Volume, dict[tuple[str, tuple[int, ...]], Renderer]] = (
    WeakKeyDictionary()
)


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
    merges = _merges(volume, matrices)
    for factors in dict.fromkeys(merges):
        if (device, factors) not in renderers:
            renderers[device, factors] = Renderer(volume.attenuation(factors), device)
        renderer = renderers[device, factors]
        chosen = [index for index, each in enumerate(merges) if each == factors]
        if len(chosen) == len(run := range(chosen[0], chosen[-1] + 1)):
            renderer.render_into(images[run.start : run.stop], matrices[chosen])
        else:
            images[chosen] = renderer.render(matrices[chosen], shapes[0])
    for image, camera in zip(images, cameras, strict=True):
        if camera.distortion:
            image[:] = camera.distortion.applied(image)
    return images


def _merges(volume: Volume, matrices: Floats) -> list[tuple[int, ...]]:
    """For each camera, how many slices to merge along each axis.

    Only the axis nearest its beam is merged, of those whose slices are thinner than its pixels.
    """
    pixels, spacing = millimetres_per_pixel(matrices, volume.center), volume.spacing
    thin = (spacing <= pixels[:, None]) & (np.array(volume.values.shape) >= _MERGED_FROM)
    cosines = np.abs(matrices[:, 2, :3] @ volume.world_from_index[:3, :3]) / spacing
    nearest = np.where(thin, cosines / spacing, -1).argmax(axis=1)
    counts = np.where(cosines > np.cos(np.radians(_THREE_WITHIN)), 3, 2)
    factors = np.where(thin & (nearest[:, None] == np.arange(3)), counts, 1)
    return list(map(tuple, factors.tolist()))
