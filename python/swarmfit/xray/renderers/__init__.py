"""Two devices behind one interface: batches of cameras in, images or scores out."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from swarmfit import _native
from swarmfit._arrays import Floats
from swarmfit.xray.renderers.adapters import gpu_device
from swarmfit.xray.renderers.cpu import CpuKernel
from swarmfit.xray.similarity import PATCH, Target
from swarmfit.xray.volume import Grid

Device: TypeAlias = Literal["auto", "cpu", "gpu"]


class Kernel(Protocol):
    """`rays` is (cameras, 4, 3), in voxel indices: the source, then the direction of the ray through
    pixel (0, 0), and its change for each column and for each row."""

    def render(self, rays: Floats, images: Floats, coarse: bool) -> None: ...
    def score(self, rays: Sequence[Floats], targets: Sequence[Target]) -> Floats: ...


class Linearization(NamedTuple):
    """The gradient correlation near each of some cameras.

    Attributes:
        patches: (cameras, patch rows, patch columns, 2 + parameters): a patch's share of the score,
            the most that the DRR's contrast there would allow, and the share's gradient.
        totals: Their sums over each image.
        curvatures: The Gauss–Newton estimate of the negated Hessian of the score's magnitude.
    """

    patches: Floats
    totals: Floats
    curvatures: Floats


def resolve_device(device: Device) -> Literal["cpu", "gpu"]:
    """ "auto" is the CPU, since the shaders have not yet been checked on a real GPU."""
    if device not in ("auto", "cpu", "gpu"):
        raise ValueError(f"unknown device {device!r}: choose from auto, cpu, gpu")
    return "cpu" if device == "auto" else device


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

    def render(self, matrices: Floats, shape: tuple[int, int], coarse: bool = False) -> Floats:
        """A `coarse` image has the quality of those that are scored."""
        images = np.empty((len(matrices), *shape), np.float32)
        self.render_into(images, matrices, coarse)
        return images

    def render_into(self, images: Floats, matrices: Floats, coarse: bool = False) -> None:
        self._kernel.render(self._rays(matrices), images, coarse)

    def score(self, matrices: Floats, targets: Sequence[Target]) -> Floats:
        """(targets, cameras), for matrices of the shape (targets, cameras, 3, 4)."""
        return self._kernel.score([self._rays(each) for each in matrices], targets)

    def linearize(self, matrices: Floats, derivatives: Floats, target: Target) -> Linearization:
        """`derivatives` are those of the matrices: (cameras, parameters, 3, 4). For the CPU alone."""
        assert isinstance(self._kernel, CpuKernel)
        count, parameters = derivatives.shape[:2]
        rays = self._rays(matrices)
        # A point is the source plus its depth times its pixel's ray. See `Motion` in linearize.rs.
        point_from_pixel = np.zeros((count, 1, 4, 4))
        point_from_pixel[:, 0, :3] = rays[:, [2, 3, 1, 0]].swapaxes(1, 2)
        point_from_pixel[..., 3, 3] = 1
        motions = derivatives @ (self._world_from_index @ point_from_pixel)
        patches, curvatures = self._kernel.linearize(rays, motions, target)
        patches = patches.reshape(count, -1, 2 + parameters)
        return Linearization(
            patches.reshape(count, -1, target.shape[1] // PATCH, 2 + parameters),
            np.einsum("npk->nk", patches).astype(float),
            curvatures.reshape(count, parameters, parameters).astype(float),
        )

    def _rays(self, matrices: Floats) -> Floats:
        rows = matrices.reshape(-1, 4) @ self._world_from_index
        return _native.rays(rows).reshape(-1, 4, 3)
