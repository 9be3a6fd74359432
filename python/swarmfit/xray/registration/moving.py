"""The moving volume: a CT, or one of its bones, ready to be rendered at any resolution."""

import functools

import numpy as np
from numpy.typing import NDArray

from swarmfit._arrays import Floats
from swarmfit.xray.registration import attenuation
from swarmfit.xray.registration.attenuation import IntensityWindow
from swarmfit.xray.renderers import Device, Renderer, resolve_device
from swarmfit.xray.volume import Grid, Volume

# Bounds the time and memory that preparing a large CT takes.
_MAX_VOXELS = 20_000_000
_SAMPLE_POINTS = 400


class MovingVolume:
    """Renderers of a volume's bones. A part of a CT is given the whole CT's `window`.

    Attributes:
        sample_points: Points in the bones. Poses are compared by how far they move them.
    """

    def __init__(
        self,
        volume: Grid,
        device: Device,
        window: IntensityWindow | None = None,
        single_bone: bool = False,
    ) -> None:
        self.volume = volume
        self.device = resolve_device(device)
        self._renderers: dict[tuple[float, tuple[int, ...]], Renderer] = {}
        strides = [max(1, side // 64) for side in volume.values.shape]
        sample = volume.values[:: strides[0], :: strides[1], :: strides[2]].astype(np.float32)
        self.window = window or attenuation.intensity_window(
            sample, isinstance(volume, Volume) and volume.hounsfield
        )
        self._cut_faces = attenuation.cut_faces(sample, self.window)
        self._may_hold_agent = self.window.has_soft_tissue and not single_bone
        # In a box cut out of the body, soft tissue would draw the box and little else.
        self._has_outline = self._may_hold_agent and self._cut_faces.sum() < 5
        self.sample_points = volume.world_points(_bone_voxels(sample, self.window) * strides)

    def renderer(self, pixel: float, soft_tissue: float) -> Renderer:
        """Bone and a share of the soft tissue, on voxels of about `pixel` mm."""
        key = (soft_tissue if self._has_outline else 0.0, self._factors(pixel))
        if key not in self._renderers:
            self._renderers[key] = Renderer(self._attenuation(*key), self.device)
        return self._renderers[key]

    def _factors(self, size: float) -> tuple[int, ...]:
        spacing, shape = self.volume.spacing, np.array(self.volume.values.shape)
        factors = np.clip(np.round(size / spacing), 1, shape).astype(int)
        while np.prod(shape / factors) > _MAX_VOXELS:
            factors[np.argmin(factors * spacing)] += 1
        return tuple(factors.tolist())

    @functools.cached_property
    def _agent(self) -> Floats:
        factors = self._factors(attenuation.AGENT_BLOCK_MM)
        return attenuation.contrast_agent(self.volume, self.window, factors)

    def _attenuation(self, soft_tissue: float, factors: tuple[int, ...]) -> Grid:
        window = self.window
        grid = self.volume.reduced(factors, window.bone, window.densest, window.gain)
        values = grid.values
        if self._may_hold_agent:  # the X-ray has none
            scales = np.divide(factors, self._factors(attenuation.AGENT_BLOCK_MM))
            attenuation.subtract_blocks(values, self._agent, scales)
        if soft_tissue:
            gain = window.gain * soft_tissue
            values += self.volume.reduced(factors, window.air, window.bone, gain).values
        attenuation.fade_faces(grid, self._cut_faces)
        return grid


def _bone_voxels(sample: NDArray[np.float32], window: IntensityWindow) -> NDArray[np.intp]:
    """The indices of voxels that are spread evenly over the bones' mass."""
    mass = np.cumsum(sample.clip(window.bone, window.densest) - window.bone + 1e-12, dtype=float)
    picks = np.searchsorted(mass, (np.arange(_SAMPLE_POINTS) + 0.5) / _SAMPLE_POINTS * mass[-1])
    return np.transpose(np.unravel_index(picks, sample.shape))
