"""The parameterization of a bent spine: each bone moves, but a vertebra is tied to the next."""

import functools
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera
from swarmfit.xray.registration.free_camera import FreeCamera
from swarmfit.xray.registration.parameterization import RIGID_SCALES, Rigid, Scenes

# The priors' standard deviations, in degrees and mm. From the scanner to the table, a joint turns
# by a few degrees and slides by about a millimetre, and it turns much as its neighbours do.
JOINT_TURN, JOINT_SLIDE, CHANGE_OF_TURN = 4.0, 1.2, 2.5
# Past this many of those, a prior yields, since a joint may be broken or have slipped.
_TAIL = 2.5
# Of each bone against the rest of the CT.
_BONE_SPREADS = np.repeat([20.0, 25.0], 3)
# The limits hold from one vertebra to the next, so a chain's end may reach this many times further.
_CHAIN_REACH = 3


@dataclass(frozen=True, eq=False)
class Chain:
    """The vectors of `bases`, which place the rest of the CT in their views; and then six numbers
    for each bone: a rotation vector in degrees about its centre, and a shift, along the CT's axes.

    Attributes:
        labels: The vertebrae first, in their order along the spine.
        links: How many of them are vertebrae.
        bone_limits: For those six numbers.
    """

    bases: tuple[Rigid | FreeCamera, ...]
    labels: tuple[int, ...]
    centers: Floats
    links: int
    bone_limits: Floats

    @functools.cached_property
    def limits(self) -> Floats:
        reach = np.where(np.arange(len(self.labels)) < self.links, _CHAIN_REACH, 1)
        bones = np.outer(reach, self.bone_limits).ravel()
        return np.concatenate([*(base.limits + base.slack for base in self.bases), bones])

    @property
    def slack(self) -> Floats:
        return np.zeros(len(self.limits))

    @functools.cached_property
    def scales(self) -> Floats:
        bones = np.tile(RIGID_SCALES, len(self.labels))
        return np.concatenate([*(base.scales for base in self.bases), bones])

    @property
    def is_calibrated(self) -> bool:
        return all(base.is_calibrated for base in self.bases)

    def exceeded(self, vector: Floats) -> dict[str, float]:
        """Only the first base can be rigid, with limits of the user's."""
        return self.bases[0].exceeded(self.split(vector[None])[0][0][0])

    def split(self, vectors: Floats) -> tuple[list[Floats], Floats]:
        """Each base's vectors, and (vectors, bones, 6). They share the memory of `vectors`."""
        ends = np.cumsum([len(base.scales) for base in self.bases])
        *bases, bones = np.split(vectors, ends, axis=1)
        return bases, bones.reshape(len(vectors), len(self.labels), 6)

    def straight(self, vectors: Floats) -> Floats:
        """From a single base's vectors, with the bones as the CT has them."""
        return np.c_[vectors, np.zeros((len(vectors), 6 * len(self.labels)))]

    def scenes(self, vectors: Floats) -> Scenes:
        parts, bones = self.split(vectors)
        each = [base.scenes(part) for base, part in zip(self.bases, parts, strict=True)]
        motions = self.motions(vectors)
        priors = [scenes.residuals for scenes in each if scenes.residuals is not None]
        return Scenes(
            each[0].world_from_ct,
            np.concatenate([scenes.cameras for scenes in each]),
            np.concatenate([scenes.distortions for scenes in each]),
            np.concatenate([*priors, *self._residuals(bones, motions[..., :3, :3])], axis=1),
            motions,
        )

    def motions(self, vectors: Floats) -> Floats:
        """(vectors, bones, 4, 4), in the CT's coordinates."""
        bones = self.split(vectors)[1]
        turns = Rotation.from_rotvec(np.radians(bones[..., :3]).reshape(-1, 3)).as_matrix()
        motions = np.zeros((*bones.shape[:2], 4, 4))
        motions[..., :3, :3] = turns = turns.reshape(*bones.shape[:2], 3, 3)
        motions[..., :3, 3] = (
            self.centers + bones[..., 3:] - np.einsum("nbij,bj->nbi", turns, self.centers)
        )
        motions[..., 3, 3] = 1
        return motions

    def cameras(self, vector: Floats) -> list[Camera]:
        """Those of the rest of the CT."""
        parts = zip(self.bases, self.split(vector[None])[0], strict=True)
        return [camera for base, part in parts for camera in base.cameras(part[0])]

    def numbers_of(self, bone: int, motions: Floats) -> Floats:
        """A bone's six numbers, for each of (n, 4, 4) motions."""
        turns = Rotation.from_matrix(motions[:, :3, :3]).as_rotvec(degrees=True)
        return np.c_[turns, motions[:, :3] @ [*self.centers[bone], 1] - self.centers[bone]]

    def of_view(self, view: int) -> Self:
        """For one base of exact cameras."""
        return replace(self, bases=tuple(cast(Rigid, base).of_view(view) for base in self.bases))

    def _residuals(self, bones: Floats, turns: Floats) -> list[Floats]:
        links, turns = bones[:, : self.links], turns[:, : self.links]
        half_steps = np.diff(self.centers[: self.links], axis=0) / 2
        swings = np.einsum("nbij,bj->nbi", turns[:, 1:] + turns[:, :-1], half_steps)
        slides = np.diff(links[..., 3:], axis=1) + 2 * half_steps - swings
        joint_turns = np.diff(links[..., :3], axis=1)
        joints = (
            joint_turns / JOINT_TURN,
            slides / JOINT_SLIDE,
            np.diff(joint_turns, axis=1) / CHANGE_OF_TURN,
        )
        terms = *(_TAIL * np.arcsinh(term / _TAIL) for term in joints), bones / _BONE_SPREADS
        return [term.reshape(len(bones), -1) for term in terms]
