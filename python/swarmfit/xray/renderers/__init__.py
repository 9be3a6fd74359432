"""Two devices behind one interface: batches of cameras in, images or scores out."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypeAlias

import numpy as np

from swarmfit import _native
from swarmfit._arrays import Floats
from swarmfit.xray.renderers.adapters import gpu_device
from swarmfit.xray.renderers.cpu import CpuKernel
from swarmfit.xray.similarity import Target
from swarmfit.xray.volume import Grid

Device: TypeAlias = Literal["auto", "cpu", "gpu"]


class Kernel(Protocol):
    """`rays` is (cameras, 4, 3), in voxel indices: the source, then the direction of the ray through
    pixel (0, 0), and its change for each column and for each row."""

    def render(self, rays: Floats, images: Floats, coarse: bool) -> None: ...
    def score(self, rays: Sequence[Floats], targets: Sequence[Target]) -> Floats: ...


def resolve_device(device: Device) -> Literal["cpu", "gpu"]:
    """ "auto" is the CPU, since the shaders have not yet been checked on a real GPU."""
    if device not in ("auto", "cpu", "gpu"):
        raise ValueError(f"unknown device {device!r}: choose from auto, cpu, gpu")
    return "cpu" if device == "auto" else device


class Renderer:
    """A grid of attenuation, resident on a device. Matrices must face it: see `geometry.facing`."""

    def __init__(self, attenuation: Grid, device: Device) -> None:
        self.world_from_index = attenuation.world_from_index
        self.kernel: Kernel
        if resolve_device(device) == "cpu":
            self.kernel = CpuKernel(attenuation)
        else:
            shared = gpu_device()
            from swarmfit.xray.renderers.gpu import GpuKernel

            self.kernel = GpuKernel(attenuation, shared)

    def render(self, matrices: Floats, shape: tuple[int, int], coarse: bool = False) -> Floats:
        """A `coarse` image has the quality of those that are scored."""
        images = np.empty((len(matrices), *shape), np.float32)
        self.render_into(images, matrices, coarse)
        return images

    def render_into(self, images: Floats, matrices: Floats, coarse: bool = False) -> None:
        self.kernel.render(self.rays(matrices), images, coarse)

    def score(self, matrices: Floats, targets: Sequence[Target]) -> Floats:
        """(targets, cameras), for matrices of the shape (targets, cameras, 3, 4)."""
        return self.kernel.score([self.rays(each) for each in matrices], targets)

    def rays(self, matrices: Floats) -> Floats:
        rows = matrices.reshape(-1, 4) @ self.world_from_index
        return _native.rays(rows).reshape(-1, 4, 3)
