"""From a vector of parameters to a scene: where the CT lies, and the cameras that see it."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import camera_axes


class Scenes(NamedTuple):
    """One scene for each vector of a batch.

    Attributes:
        world_from_ct: (scenes, 4, 4).
        cameras: (scenes, views, 3, 4), from the CT's coordinates to each X-ray's own pixels.
    """

    world_from_ct: Floats
    cameras: Floats


class Parameterization(Protocol):
    """Vectors of any length. The zero vector is the guess."""

    @property
    def limits(self) -> Floats:
        """How far each parameter may lie from 0."""

    def scenes(self, vectors: Floats) -> Scenes: ...

    def extremes(self) -> Floats:
        """Vectors that take the CT as far from the guess as the limits allow."""


@dataclass(frozen=True, eq=False)
class Rigid:
    """One pose under exact cameras: a rotation vector in degrees, about `pivot`, then a shift in mm.

    Attributes:
        cameras: (views, 3, 4), from the world to pixels, facing the CT.
        guess: `world_from_ct` at the zero vector.
        pivot: In the CT's coordinates.
        axes: As rows, in the world: those along which the parameters count.
    """

    cameras: Floats
    guess: Floats
    pivot: Floats
    axes: Floats
    limits: Floats

    @classmethod
    def around(
        cls,
        cameras: Floats,
        guess: Floats,
        pivot: Floats,
        max_rotation: float,
        max_translation: float,
    ) -> Self:
        """With parameters along the first camera's right, down and beam."""
        if not 0 <= max_rotation <= 180:
            raise ValueError(f"max_rotation must be from 0 to 180 degrees, not {max_rotation}")
        if not 0 <= max_translation < math.inf:
            raise ValueError(
                f"max_translation must be 0 mm or more, and finite, not {max_translation}"
            )
        limits = np.repeat([float(max_rotation), max_translation], 3)
        return cls(cameras, guess, pivot, camera_axes(cameras[0]), limits)

    def scenes(self, vectors: Floats) -> Scenes:
        turns = Rotation.from_rotvec(np.radians(vectors[:, :3] @ self.axes)).as_matrix()
        turns = turns @ self.guess[:3, :3]
        world_from_ct = np.zeros((len(vectors), 4, 4))
        world_from_ct[:, :3, :3] = turns
        world_from_ct[:, :3, 3] = (
            self.guess[:3] @ [*self.pivot, 1] + vectors[:, 3:] @ self.axes - turns @ self.pivot
        )
        world_from_ct[:, 3, 3] = 1
        return Scenes(world_from_ct, self.cameras @ world_from_ct[:, None])

    def extremes(self) -> Floats:
        turns = np.r_[np.eye(3), -np.eye(3), [[0, 0, 0]]]
        shifts = list(itertools.product((-1, 1), repeat=3))
        return np.array([(*turn, *shift) for turn in turns for shift in shifts]) * self.limits
