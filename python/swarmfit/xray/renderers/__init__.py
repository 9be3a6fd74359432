"""Two devices behind one interface: batches of cameras in, images or scores out."""

from typing import Literal, Protocol, TypeAlias

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.renderers.adapters import gpu_device, has_hardware_gpu
from swarmfit.xray.renderers.cpu import CpuKernel
from swarmfit.xray.similarity import Target
from swarmfit.xray.volume import Grid

Device: TypeAlias = Literal["auto", "cpu", "gpu"]


class Kernel(Protocol):
    """`rays` is (cameras, 4, 3), in voxel indices: the source, then the direction of the ray through
    pixel (0, 0), and its change for each column and for each row."""

    def render(self, rays: Floats, images: Floats) -> None: ...
    def score(self, rays: Floats, target: Target) -> Floats: ...


def resolve_device(device: Device) -> Literal["cpu", "gpu"]:
    """With "auto", a hardware GPU if there is one: software adapters are slower than the CPU kernel."""
    if device not in ("auto", "cpu", "gpu"):
        raise ValueError(f"unknown device {device!r}: choose from auto, cpu, gpu")
    if device == "auto":
        return "gpu" if has_hardware_gpu() else "cpu"
    return device


class Renderer:
    """A grid of attenuation, resident on a device. Matrices must face it: see `geometry.facing`."""

    def __init__(self, attenuation: Grid, device: Device) -> None:
        self._world_from_index = attenuation.world_from_index
        self._kernel: Kernel
        if resolve_device(device) == "cpu":
            self._kernel = CpuKernel(attenuation)
        else:
            shared = gpu_device()
            from swarmfit.xray.renderers.gpu import GpuKernel

            self._kernel = GpuKernel(attenuation, shared)

    def render(self, matrices: Floats, shape: tuple[int, int]) -> Floats:
        images = np.empty((len(matrices), *shape), np.float32)
        self._kernel.render(self._rays(matrices), images)
        return images

    def score(self, matrices: Floats, target: Target) -> Floats:
        return self._kernel.score(self._rays(matrices), target)

    def _rays(self, matrices: Floats) -> Floats:
        rows = matrices @ self._world_from_index
        # The inverse by cofactors: for small matrices, several times faster than LAPACK's.
        a, b = rows[:, [[1], [2], [0]], [1, 2, 0]], rows[:, [[2], [0], [1]], [2, 0, 1]]
        c, d = rows[:, [[1], [2], [0]], [2, 0, 1]], rows[:, [[2], [0], [1]], [1, 2, 0]]
        columns = a * b - c * d
        columns /= np.einsum("ni,ni->n", columns[:, 0], rows[:, 0, :3])[:, None, None]
        rays = np.empty((len(rows), 4, 3))
        rays[:, 0] = -np.einsum("nij,ni->nj", columns, rows[:, :, 3])
        rays[:, 1:] = columns[:, [2, 0, 1]]
        return rays
