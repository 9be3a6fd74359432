"""The moving volume: a CT, or one of its bones, ready to be rendered at any resolution."""

import copy
import functools
from collections.abc import Hashable, Sequence
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from swarmfit._arrays import Bools, Floats, Ints
from swarmfit.xray.registration import attenuation
from swarmfit.xray.registration.attenuation import IntensityWindow
from swarmfit.xray.renderers import Device, Renderer
from swarmfit.xray.volume import Grid, Volume

# Bounds the time and memory that preparing a large CT takes.
_MAX_VOXELS = 20_000_000
# At least this many, and one for each mm of a longer CT, so that any X-ray shows enough of them.
_SAMPLE_POINTS = 400
# The outline is where rays cross this much tissue. The skin line reaches this far in and out from
# it: over a scalp and the skull under it. They were chosen on X-rays of two heads.
_OUTLINE_CHORD_MM, _SKIN_LINE_MM = 27.0, (10.0, 8.0)
_OUTLINE_VOXEL_MM = 6.0


class MovingVolume:
    """Renderers of a volume's bones. A part of a CT is given the whole CT's `window`.

    Attributes:
        sample_points: Points in the bones. Poses are compared by how far they move them.
        prepared: What searches have made of the volume, and keep for later X-rays.
    """

    def __init__(
        self,
        volume: Grid,
        window: IntensityWindow | None = None,
        single_bone: bool = False,
    ) -> None:
        # Not the volume itself, which would then be kept alive by what is prepared of it.
        self.volume = Grid(volume.values, volume.world_from_index)
        self._renderers: dict[tuple[float, tuple[int, ...], Device], Renderer] = {}
        self.prepared: dict[Hashable, Any] = {}
        strides = [max(1, side // 64) for side in volume.values.shape]
        sample = volume.values[:: strides[0], :: strides[1], :: strides[2]].astype(np.float32)
        self.window = window or attenuation.intensity_window(
            sample, isinstance(volume, Volume) and volume.hounsfield
        )
        self._cut_faces = attenuation.cut_faces(sample, self.window)
        self._may_hold_agent = self.window.has_soft_tissue and not single_bone
        # In a box cut out of the body, soft tissue would draw the box and little else.
        self._has_outline = self._may_hold_agent and self._cut_faces.sum() < 5
        bone = (
            sample.clip(self.window.bone, self.window.densest) - self.window.bone
        ) * self.window.gain
        self._subtract_agent(bone, strides)
        self._clear_couch(bone, strides)
        count = int(np.clip(np.ptp(volume.corners[:, 2]), _SAMPLE_POINTS, 10 * _SAMPLE_POINTS))
        self.sample_points = volume.world_points(_spread_over(bone, count) * strides)

    @staticmethod
    def of(volume: Volume) -> "MovingVolume":
        """It is kept for as long as the volume lives."""
        if volume not in _prepared:
            _prepared[volume] = MovingVolume(volume)
        return _prepared[volume]

    def with_values(self, values: NDArray[Any]) -> Self:
        """The same CT with some bones taken out, which share its contrast agent and its couch."""
        other = copy.copy(self)
        other.volume = Grid(values, self.volume.world_from_index)
        other._renderers, other.prepared = {}, {}
        return other

    @property
    def reflection(self) -> Floats:
        """4×4: swaps the patient's left and right."""
        reflection = np.diag([-1.0, 1, 1, 1])
        reflection[0, 3] = 2 * np.median(self.sample_points[:, 0])
        return reflection

    def renderer(self, pixel: float, soft_tissue: float = 0.0, device: Device = "cpu") -> Renderer:
        """Bone and a share of the soft tissue, on voxels of about `pixel` mm."""
        key = (soft_tissue if self._has_outline else 0.0, self._factors(pixel), device)
        if key not in self._renderers:
            self._renderers[key] = Renderer(self._attenuation(*key[:2]), device)
        return self._renderers[key]

    def skin_line(self, camera: Floats, shape: tuple[int, int], pixel: float) -> Bools:
        """The pixels, of `pixel` mm, that lie near the body's outline in a (1, 3, 4) camera."""
        if not self._has_outline:
            return np.zeros(shape, bool)
        drr = self.renderer(_OUTLINE_VOXEL_MM, soft_tissue=1.0).render(camera, shape, coarse=True)[
            0
        ]
        is_air = drr < _OUTLINE_CHORD_MM * (self.window.bone - self.window.air) * self.window.gain
        inwards, outwards = (2 * int(reach / pixel) + 1 for reach in _SKIN_LINE_MM)
        return ndimage.maximum_filter(is_air, inwards) & ndimage.maximum_filter(~is_air, outwards)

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

    @functools.cached_property
    def _couch(self) -> Floats:
        factors = self._factors(attenuation.AGENT_BLOCK_MM)
        return np.where(attenuation.couch(self.volume, self.window, factors), np.float32(np.inf), 0)

    def _subtract_agent(self, bone: Floats, factors: Sequence[int]) -> None:
        """The X-ray has no contrast agent."""
        if self._may_hold_agent:
            attenuation.subtract_blocks(bone, self._agent, self._blocks_per_voxel(factors))

    def _clear_couch(self, values: Floats, factors: Sequence[int]) -> None:
        if self._has_outline:
            attenuation.subtract_blocks(values, self._couch, self._blocks_per_voxel(factors))

    def _blocks_per_voxel(self, factors: Sequence[int]) -> Floats:
        return np.divide(factors, self._factors(attenuation.AGENT_BLOCK_MM))

    def _attenuation(self, soft_tissue: float, factors: tuple[int, ...]) -> Grid:
        window = self.window
        grid = self.volume.reduced(factors, window.bone, window.densest, window.gain)
        values = grid.values
        self._subtract_agent(values, factors)
        if soft_tissue:
            gain = window.gain * soft_tissue
            values += self.volume.reduced(factors, window.air, window.bone, gain).values
        self._clear_couch(values, factors)
        attenuation.fade_faces(grid, self._cut_faces)
        return grid


_prepared: WeakKeyDictionary[Volume, MovingVolume] = WeakKeyDictionary()


def _spread_over(bone: Floats, count: int) -> Ints:
    """The indices of voxels that are spread evenly over the bones' mass."""
    mass = np.cumsum(bone + 1e-15, dtype=float)
    picks = np.searchsorted(mass, (np.arange(count) + 0.5) / count * mass[-1])
    return np.transpose(np.unravel_index(picks, bone.shape))
