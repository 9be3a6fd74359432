"""From a vector of parameters to a scene: where the CT lies, and the cameras that see it."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.distortion import no_distortion
from swarmfit.xray.geometry import camera_axes, facing, rotations_about

# About the largest change, in degrees and mm, over which a fit at one pose says much of another.
RIGID_SCALES = np.repeat([8.0, 25.0], 3)
# Depth is held, or a wrong pose would drift to the source, where its larger image scores more.
_RIGID_SLACK = np.array([15, 15, 15, np.inf, np.inf, 50])
# The extremes of a wide range of rotations are sampled at least this many degrees apart.
_EXTREME_STEP = 30.0


class Scenes(NamedTuple):
    """One scene for each vector of a batch.

    Attributes:
        world_from_ct: (scenes, 4, 4).
        cameras: (views, scenes, 3, 4), from the CT's coordinates to each X-ray's own pixels.
        distortions: (views, scenes, 3, 2), as `Distortion.terms`.
        residuals: (scenes, priors): how unlikely each scene is, in standard deviations.
        motions: (scenes, parts, 4, 4): how each rigid part has moved, in the CT's coordinates.
    """

    world_from_ct: Floats
    cameras: Floats
    distortions: Floats
    residuals: Floats | None = None
    motions: Floats | None = None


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
    def is_calibrated(self) -> bool:
        """Whether all the cameras are given."""

    def scenes(self, vectors: Floats) -> Scenes: ...

    def exceeded(self, vector: Floats) -> dict[str, float]:
        """The settings whose limits it lies past, with the values that would hold it."""

    def cameras(self, vector: Floats) -> list[Camera]:
        """For each view, from the CT's coordinates to its own pixels."""


@dataclass(frozen=True, eq=False)
class Rigid:
    """One pose under exact cameras: a rotation vector in degrees, about `pivot`, then a shift in mm.

    Attributes:
        given: The cameras, in the world.
        guess: `world_from_ct` at the zero vector.
        pivot: In the CT's coordinates.
        axes: As rows, in the world: those along which the parameters count.
        limit_names: The setting that limits each parameter.
    """

    given: tuple[Camera, ...]
    guess: Floats
    pivot: Floats
    axes: Floats
    limits: Floats
    limit_names: tuple[str, ...]
    slack: Floats
    is_calibrated = True

    @classmethod
    def around(
        cls, cameras: Sequence[Camera], guess: Floats, pivot: Floats, limits: dict[str, float]
    ) -> Self:
        """Along the first camera's right, down and beam. `limits` are as `rigid_limits` takes them."""
        axes = camera_axes(facing(cameras[0].matrix, guess[:3] @ [*pivot, 1]))
        names = tuple(name for name in limits for _ in range(3))
        return cls(tuple(cameras), guess, pivot, axes, rigid_limits(limits), names, _RIGID_SLACK)

    @functools.cached_property
    def matrices(self) -> Floats:
        """(views, 3, 4), from the world to pixels, facing the CT."""
        return facing(np.array([camera.matrix for camera in self.given]), self._pivot_in_world)

    @functools.cached_property
    def _distortions(self) -> Floats:
        return np.array(
            [(each.distortion or no_distortion(each.shape)).terms for each in self.given]
        )

    @property
    def scales(self) -> Floats:
        return RIGID_SCALES

    def scenes(self, vectors: Floats) -> Scenes:
        turns = Rotation.from_rotvec(np.radians(vectors[:, :3] @ self.axes)).as_matrix()
        motions = rotations_about(self._pivot_in_world, turns)
        motions[:, :3, 3] += vectors[:, 3:] @ self.axes
        world_from_ct = (motions.reshape(-1, 4) @ self.guess).reshape(-1, 4, 4)
        distortions = self._distortions[:, None].repeat(len(vectors), axis=1)
        return Scenes(world_from_ct, self.matrices[:, None] @ world_from_ct, distortions)

    def cameras(self, vector: Floats) -> list[Camera]:
        return [camera.moved(self.scenes(vector[None]).world_from_ct[0]) for camera in self.given]

    def exceeded(self, vector: Floats) -> dict[str, float]:
        exceeded: dict[str, float] = {}
        for name, size, limit in zip(self.limit_names, np.abs(vector), self.limits, strict=True):
            if size > limit:
                exceeded[name] = max(exceeded.get(name, 0), float(size))
        return exceeded

    def extremes(self) -> Floats:
        """Vectors that take the CT as far from the guess as the limits allow."""
        shares = np.linspace(0, 1, 2 + int(self.limits[0] / _EXTREME_STEP))[1:, None, None]
        turns = np.r_[(shares * np.r_[np.eye(3), -np.eye(3)]).reshape(-1, 3), [[0, 0, 0]]]
        shifts = list(itertools.product((-1, 1), repeat=3))
        return np.array([(*turn, *shift) for turn in turns for shift in shifts]) * self.limits

    def extent(self, points: Floats) -> tuple[float, float]:
        """How far the limits let some points of the CT turn about each axis, and move along it."""
        degrees, millimetres = self.limits[[0, 3]]
        lever = np.linalg.norm(points.mean(axis=0) - self.pivot)
        return degrees, millimetres + 2 * lever * math.sin(math.radians(degrees) / 2)

    def placed(self, vector: Floats, world_from_ct: Floats) -> Floats:
        """Vectors like `vector` that put the CT at each of some poses."""
        turns = Rotation.from_matrix(world_from_ct[:, :3, :3] @ self.guess[:3, :3].T)
        shifts = world_from_ct[:, :3] @ [*self.pivot, 1] - self._pivot_in_world
        return np.c_[turns.as_rotvec(degrees=True) @ self.axes.T, shifts @ self.axes.T]

    def of_view(self, view: int) -> Self:
        """The same vectors, seen by one camera alone."""
        slack = np.minimum(self.slack, self.slack[5]) if view else self.slack
        return replace(self, given=self.given[view : view + 1], slack=slack)

    @property
    def _pivot_in_world(self) -> Floats:
        return self.guess[:3] @ [*self.pivot, 1]


def rigid_limits(limits: dict[str, float]) -> Floats:
    """For six parameters. `limits` names the rotation's, and then the translation's."""
    (turn, degrees), (shift, millimetres) = limits.items()
    if not 0 <= degrees <= 180:
        raise ValueError(f"{turn} must be from 0 to 180 degrees, not {degrees}")
    if not 0 <= millimetres < math.inf:
        raise ValueError(f"{shift} must be 0 mm or more, and finite, not {millimetres}")
    return np.repeat([float(degrees), millimetres], 3)
