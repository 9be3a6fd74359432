"""A part of a CT, given by a point."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from swarmfit._defaults import REGION_RADIUS
from swarmfit.xray.camera import as_finite
from swarmfit.xray.volume import Labels, Volume

LABEL = 1
_STEPS = 40
# In mm: from less than a cervical vertebra to more than a trunk.
_RADII = (10, 1000)


@dataclass(frozen=True)
class Region:
    """What lies within `radius` mm of `center`, such as `labels.center_of(28)`."""

    center: ArrayLike
    radius: float = REGION_RADIUS

    def __post_init__(self) -> None:
        as_finite("a region's center", self.center, (3,))
        if not _RADII[0] <= self.radius <= _RADII[1]:
            raise ValueError(
                f"a region's radius must be from {_RADII[0]} to {_RADII[1]} mm, not {self.radius}"
            )

    def label_map(self, volume: Volume) -> Labels:
        """The region as `LABEL`."""
        index = np.linalg.solve(volume.world_from_index, [*np.ravel(self.center), 1])[:3]
        if ((index < -0.5) | (index > np.subtract(volume.values.shape, 0.5))).any():
            raise ValueError("the region's center lies outside the CT: give it in the CT's LPS mm")
        x, y, z = np.indices([2 * _STEPS + 1] * 3, sparse=True)
        world_from_index = np.diag([*[self.radius / _STEPS] * 3, 1])
        world_from_index[:3, 3] = np.subtract(self.center, self.radius)
        squares = (x - _STEPS) ** 2 + (y - _STEPS) ** 2 + (z - _STEPS) ** 2
        return Labels(LABEL * (squares <= _STEPS**2), world_from_index)
