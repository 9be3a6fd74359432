"""The Rust kernel."""

from collections.abc import Sequence

import numpy as np

from swarmfit import _native
from swarmfit._arrays import Floats
from swarmfit.xray.similarity import Target
from swarmfit.xray.volume import Grid


class CpuKernel:
    def __init__(self, attenuation: Grid) -> None:
        steps = attenuation.world_from_index[:3, :3].tolist()
        self.projector = _native.Projector(attenuation.values, steps)

    def render(self, rays: Floats, images: Floats, coarse: bool) -> None:
        self.projector.render(rays, images, coarse)

    def score(self, rays: Sequence[Floats], targets: Sequence[Target]) -> Floats:
        pairs = zip(rays, targets, strict=True)
        return np.array([self.projector.score(each, target.native) for each, target in pairs])
