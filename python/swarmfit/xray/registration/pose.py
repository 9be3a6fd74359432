"""The six numbers that the search moves, and their limits."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import camera_axes


@dataclass(frozen=True, eq=False)
class PoseSpace:
    """Poses near `start`. Each is a rotation vector in degrees, about `pivot`, then a shift in mm.

    Attributes:
        start: `world_from_ct` at the pose 0.
        pivot: In the CT's coordinates.
        axes: Those of the first camera, in the world, as rows.
        limits: The largest size of each of the six.
    """

    start: Floats
    pivot: Floats
    axes: Floats
    limits: Floats

    @classmethod
    def around(
        cls,
        start: Floats,
        pivot: Floats,
        matrix: Floats,
        max_rotation: float,
        max_translation: float,
    ) -> Self:
        if not 0 <= max_rotation <= 180:
            raise ValueError(f"max_rotation must be from 0 to 180 degrees, not {max_rotation}")
        if not 0 <= max_translation < math.inf:
            raise ValueError(
                f"max_translation must be 0 mm or more, and finite, not {max_translation}"
            )
        return cls(
            start, pivot, camera_axes(matrix), np.repeat([float(max_rotation), max_translation], 3)
        )

    @property
    def bounds(self) -> Floats:
        return np.c_[-self.limits, self.limits]

    def world_from_ct(self, poses: Floats) -> Floats:
        """(poses, 6) to (poses, 4, 4)."""
        turns = (
            Rotation.from_rotvec(np.radians(poses[:, :3] @ self.axes)).as_matrix()
            @ self.start[:3, :3]
        )
        matrices = np.zeros((len(poses), 4, 4))
        matrices[:, :3, :3] = turns
        matrices[:, :3, 3] = (
            self.start[:3] @ [*self.pivot, 1] + poses[:, 3:] @ self.axes - turns @ self.pivot
        )
        matrices[:, 3, 3] = 1
        return matrices
