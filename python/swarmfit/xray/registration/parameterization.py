"""From a vector of parameters to a scene: where the CT lies, and the cameras that see it."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import camera_axes, rotations_about

# About the largest change, in degrees and mm, over which a fit at one pose says much of another.
_RIGID_SCALES = np.repeat([8.0, 25.0], 3)
# Depth is held, or a wrong pose would drift to the source, where its larger image scores more.
_RIGID_SLACK = np.array([15, 15, 15, np.inf, np.inf, 50])
# The extremes of a wide range of rotations are sampled at least this many degrees apart.
_EXTREME_STEP = 30.0


class Scenes(NamedTuple):
    """One scene for each vector of a batch.

    Attributes:
        world_from_ct: (scenes, 4, 4).
        cameras: (views, scenes, 3, 4), from the CT's coordinates to each X-ray's own pixels.
    """

    world_from_ct: Floats
    cameras: Floats


class Parameterization(Protocol):
    """Vectors of any length. The zero vector is the guess."""

    @property
    def limits(self) -> Floats:
        """How far each parameter may lie from 0."""

    @property
    def slack(self) -> Floats:
        """How far past its limit each may go in search of a better fit, which would be a doubt."""

    @property
    def scales(self) -> Floats:
        """The longest step that a local method should take along each."""

    @property
    def limit_names(self) -> tuple[str, ...]:
        """The setting that limits each."""

    def scenes(self, vectors: Floats) -> Scenes: ...

    def extremes(self) -> Floats:
        """Vectors that take the CT as far from the guess as the limits allow."""

    def extent(self, points: Floats) -> tuple[float, float]:
        """How far the limits let some points of the CT turn about each axis, and move along it."""

    def placed(self, vector: Floats, world_from_ct: Floats) -> Floats:
        """Copies of `vector`, changed to put the CT at each of some poses."""

    def recentered(self, guess: Floats) -> Self:
        """The same, around another `world_from_ct`."""

    def of_view(self, view: int) -> Self:
        """The same vectors, seen by one camera alone."""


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
    limit_names: tuple[str, ...]
    slack: Floats

    @classmethod
    def around(
        cls, cameras: Floats, guess: Floats, pivot: Floats, limits: dict[str, float]
    ) -> Self:
        """Along the first camera's right, down and beam. `limits` names the rotation's, then the
        translation's."""
        (turn, degrees), (shift, millimetres) = limits.items()
        if not 0 <= degrees <= 180:
            raise ValueError(f"{turn} must be from 0 to 180 degrees, not {degrees}")
        if not 0 <= millimetres < math.inf:
            raise ValueError(f"{shift} must be 0 mm or more, and finite, not {millimetres}")
        each = np.repeat([float(degrees), millimetres], 3)
        return cls(
            cameras,
            guess,
            pivot,
            camera_axes(cameras[0]),
            each,
            (turn,) * 3 + (shift,) * 3,
            _RIGID_SLACK,
        )

    @property
    def scales(self) -> Floats:
        return _RIGID_SCALES

    def scenes(self, vectors: Floats) -> Scenes:
        turns = Rotation.from_rotvec(np.radians(vectors[:, :3] @ self.axes)).as_matrix()
        motions = rotations_about(self._pivot_in_world, turns)
        motions[:, :3, 3] += vectors[:, 3:] @ self.axes
        world_from_ct = (motions.reshape(-1, 4) @ self.guess).reshape(-1, 4, 4)
        return Scenes(world_from_ct, self.cameras[:, None] @ world_from_ct)

    def extremes(self) -> Floats:
        shares = np.linspace(0, 1, 2 + int(self.limits[0] / _EXTREME_STEP))[1:, None, None]
        turns = np.r_[(shares * np.r_[np.eye(3), -np.eye(3)]).reshape(-1, 3), [[0, 0, 0]]]
        shifts = list(itertools.product((-1, 1), repeat=3))
        return np.array([(*turn, *shift) for turn in turns for shift in shifts]) * self.limits

    def extent(self, points: Floats) -> tuple[float, float]:
        degrees, millimetres = self.limits[[0, 3]]
        lever = np.linalg.norm(points.mean(axis=0) - self.pivot)
        return degrees, millimetres + 2 * lever * math.sin(math.radians(degrees) / 2)

    def placed(self, vector: Floats, world_from_ct: Floats) -> Floats:
        turns = Rotation.from_matrix(world_from_ct[:, :3, :3] @ self.guess[:3, :3].T)
        shifts = world_from_ct[:, :3] @ [*self.pivot, 1] - self._pivot_in_world
        return np.c_[turns.as_rotvec(degrees=True) @ self.axes.T, shifts @ self.axes.T]

    def recentered(self, guess: Floats) -> Self:
        return replace(self, guess=guess)

    def of_view(self, view: int) -> Self:
        slack = np.minimum(self.slack, self.slack[5]) if view else self.slack
        return replace(self, cameras=self.cameras[view : view + 1], slack=slack)

    @property
    def _pivot_in_world(self) -> Floats:
        return self.guess[:3] @ [*self.pivot, 1]
