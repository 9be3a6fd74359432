"""Simulated X-rays."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.renderers import Device, Renderer, resolve_device
from swarmfit.xray.sight import require_in_sight
from swarmfit.xray.volume import Volume

_prepared: WeakKeyDictionary[Volume, dict[str, Renderer]] = WeakKeyDictionary()


def render(volume: Volume, cameras: Camera | Iterable[Camera], device: Device = "auto") -> Floats:
    """Digitally reconstructed radiographs: the line integral of attenuation for each pixel.

    The volume is prepared on the first call, and stays on the device for as long as it lives.

    Returns:
        float32, of shape (cameras, rows, columns).
    """
    center = volume.center
    facing = [
        camera.facing(center) for camera in ([cameras] if isinstance(cameras, Camera) else cameras)
    ]
    shapes = {camera.shape for camera in facing}
    if len(shapes) != 1:
        raise ValueError(f"render needs one or more cameras of one shape, not {sorted(shapes)}")
    require_in_sight(volume, facing)
    device = resolve_device(device)
    renderers = _prepared.setdefault(volume, {})
    if device not in renderers:
        renderers[device] = Renderer(volume.attenuation(), device)
    return renderers[device].render(np.array([camera.matrix for camera in facing]), shapes.pop())
