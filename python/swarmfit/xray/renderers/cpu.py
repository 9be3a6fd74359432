"""The Rust kernel."""

from swarmfit import _native
from swarmfit._arrays import Floats
from swarmfit.xray.similarity import Target
from swarmfit.xray.volume import Grid


class CpuKernel:
    def __init__(self, attenuation: Grid) -> None:
        steps = attenuation.world_from_index[:3, :3].tolist()
        self._projector = _native.Projector(attenuation.values, steps)

    def render(self, rays: Floats, images: Floats) -> None:
        self._projector.render(rays, images)

    def score(self, rays: Floats, target: Target) -> Floats:
        return self._projector.score(rays, target.native)
