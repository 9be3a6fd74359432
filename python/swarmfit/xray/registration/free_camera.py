"""The parameterization of a view with no exact camera: its pose and its calibration."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from swarmfit._arrays import Floats
from swarmfit._defaults import SOURCE_TO_ISOCENTER
from swarmfit.xray.camera import Camera
from swarmfit.xray.distortion import MOST_PINCUSHION, MOST_S_CURVE
from swarmfit.xray.registration.detector import Detector
from swarmfit.xray.registration.parameterization import Scenes


class Term(enum.IntEnum):
    """A vector's entries. The beam is aimed at a point beside the patient's long axis."""

    AZIMUTH = 0
    """Degrees about that axis. At 0 the beam runs from the front to the back."""
    TILT = 1
    """Degrees by which the beam runs towards the head."""
    ROLL = 2
    ACROSS = 3
    """Millimetres from the axis to the point aimed at."""
    HEIGHT = 4
    ZOOM = 5
    """The logarithm of the pixels for each mm at that point."""
    PERSPECTIVE = 6
    """A C-arm's usual distance from its source to that point, divided by this one's. At 0 the rays
    are parallel. Below 0 the source lies on the other side, and the image is mirrored."""
    ASPECT = 7
    """The logarithm of the stretch along the rows, as a scanner's scout or a video grabber gives."""
    PINCUSHION = 8
    S_CURVE = 9


CALIBRATION = (Term.ASPECT, Term.PINCUSHION, Term.S_CURVE)
_SCALES = np.array([8, 8, 8, 25, 25, 0.06, 1.0, 0.03, 0.02, 1.2])
# The zoom's limit keeps a wrong pose from growing to cover more of the image.
_LIMITS = np.array([*[np.inf] * 5, 1.8, 2.5, 0.15, 0.8 * MOST_PINCUSHION, 0.8 * MOST_S_CURVE])
# The priors' standard deviations: of the perspective, as a share of the expected one, and then of
# the calibration. They span mobile C-arms, with and without an image intensifier.
_PERSPECTIVE_SPREAD, _CALIBRATION_SPREADS = 0.25, np.array([0.01, 0.02, 1.2])
# The renderer needs a source, so parallel rays come from 35 m away.
_LEAST_PERSPECTIVE = 0.02
# Past this tilt, in degrees, the point aimed at leaves the axis, which no longer crosses the beam.
_STEEPEST_AIM = 45


@dataclass(frozen=True, eq=False)
class FreeCamera:
    """Every camera of one view, mirrored or not. The world is the camera's own: the source is its
    origin, y runs down the image, and z along the beam.

    Attributes:
        center: A point of the long axis, in the CT's coordinates.
        origin: The terms at the zero vector.
        held: Terms that stay at their origin.
        has_priors: Whether unlikely calibrations are penalized.
    """

    detector: Detector
    center: Floats
    origin: Floats
    held: tuple[Term, ...] = ()
    has_priors: bool = True
    is_calibrated = False

    def around(self, terms: Floats) -> Self:
        """The same, with the zero vector at the pose of `terms`, in parallel rays."""
        return replace(self, origin=terms * (np.arange(len(Term)) < Term.PERSPECTIVE))

    @property
    def limits(self) -> Floats:
        return np.where(self._is_free, _LIMITS, 0)

    @property
    def slack(self) -> Floats:
        return np.zeros(len(Term))

    @property
    def scales(self) -> Floats:
        return _SCALES

    def scenes(self, vectors: Floats) -> Scenes:
        terms = self._terms(vectors)
        axes = beam_axes(terms[:, Term.AZIMUTH], terms[:, Term.TILT])
        aims = self.center + terms[:, [Term.ACROSS]] * axes[:, 0]
        aims += terms[:, [Term.HEIGHT]] * _towards_head(axes)
        cos, sin = (f(np.radians(terms[:, [Term.ROLL]])) for f in (np.cos, np.sin))
        right, down = cos * axes[:, 0] + sin * axes[:, 1], cos * axes[:, 1] - sin * axes[:, 0]
        rotations = np.stack([right, down, axes[:, 2]], axis=1)
        rows = np.concatenate([rotations, -rotations @ aims[..., None]], axis=2)

        nearness, zoom = self._nearness(terms), np.exp(terms[:, Term.ZOOM])
        cameras = rows * np.c_[zoom * np.exp(terms[:, Term.ASPECT]), zoom, nearness][..., None]
        cameras[:, 2, 3] += 1
        world_from_ct = np.tile(np.eye(4), (len(terms), 1, 1))
        world_from_ct[:, :3] = rows * _handed(nearness)
        world_from_ct[:, 2, 3] += 1 / np.abs(nearness)
        distortions = np.tile(self.detector.distortion.terms, (1, len(terms), 1, 1))
        distortions[0, :, 2] += np.c_[terms[:, Term.PINCUSHION], np.radians(terms[:, Term.S_CURVE])]
        return Scenes(
            world_from_ct,
            (self.detector.pixels_from_plane @ cameras)[None],
            distortions,
            self._residuals(terms) if self.has_priors else None,
        )

    def exceeded(self, vector: Floats) -> dict[str, float]:
        return {}

    def focals(self, vectors: Floats) -> Floats:
        """In pixels, and below 0 for a mirrored image."""
        terms = self._terms(vectors)
        return np.exp(terms[:, Term.ZOOM]) / self._nearness(terms)

    def placed(self, vector: Floats, world_from_ct: Floats) -> Floats:
        vectors = self.vectors_of(world_from_ct, self.focals(vector[None]))
        vectors[:, CALIBRATION] = vector[list(CALIBRATION)]
        return vectors

    def vectors_of(self, world_from_ct: Floats, focals: Floats) -> Floats:
        """For poses in the camera's own world, with no further calibration."""
        rotations = world_from_ct[:, :3, :3] * _handed(focals)
        sources = -np.einsum("nij,ni->nj", world_from_ct[:, :3, :3], world_from_ct[:, :3, 3])
        x, y, z = rotations[:, 2].T
        azimuths, tilts = np.degrees([np.arctan2(-x, y), np.arcsin(z.clip(-1, 1))])
        axes = beam_axes(azimuths, tilts)
        cos, sin, _ = np.einsum("nij,nj->in", axes, rotations[:, 0])
        across, down, along = np.einsum("nij,nj->in", axes, sources - self.center)
        _, head_down, head_along = np.einsum("nij,nj->in", axes, _towards_head(axes))
        heights = down / head_down
        distances = heights * head_along - along
        terms = np.zeros((len(rotations), len(Term)))
        terms[:, : Term.ASPECT] = np.c_[
            azimuths,
            tilts,
            np.degrees(np.arctan2(sin, cos)),
            across,
            heights,
            np.log(np.abs(focals / distances)),
            SOURCE_TO_ISOCENTER / distances,
        ]
        return terms - self.origin

    def vectors_from(self, other: "FreeCamera", vectors: Floats) -> Floats:
        """The same cameras as the `other`'s vectors."""
        own = self.vectors_of(other.scenes(vectors).world_from_ct, other.focals(vectors))
        own[:, CALIBRATION] = vectors[:, CALIBRATION]
        return own

    def vectors_like(self, cameras: Sequence[Camera], seen: Floats) -> Floats:
        """For cameras with this detector, and the point `seen` in front."""
        parts = (camera.decompose(seen) for camera in cameras)
        intrinsics, rotations, shifts = map(np.array, zip(*parts, strict=True))
        poses = np.concatenate([rotations, shifts[..., None]], axis=2)
        return self.vectors_of(poses, np.copysign(intrinsics[:, 1, 1], intrinsics[:, 0, 0]))

    def reflected(self, vector: Floats, reflection: Floats) -> Floats:
        """A batch of the camera that sees a patient as this one sees the patient's `reflection`."""
        pose = np.diag([-1, 1, 1, 1]) @ self.scenes(vector[None]).world_from_ct @ reflection
        return self.vectors_of(pose, -self.focals(vector[None]))

    def with_usual_perspective(self, vectors: Floats, signs: Floats) -> Floats:
        changed = vectors.copy()
        changed[:, Term.PERSPECTIVE] = signs * self._usual_perspective(self._terms(vectors))
        return changed

    def cameras(self, vector: Floats) -> list[Camera]:
        matrix, given = self.scenes(vector[None]).cameras[0, 0], self.detector.distortion
        pincushion, s_curve = self._terms(vector[None])[0, [Term.PINCUSHION, Term.S_CURVE]]
        found = replace(
            given,
            pincushion=float(
                np.clip(given.pincushion + pincushion, -MOST_PINCUSHION, MOST_PINCUSHION)
            ),
            s_curve=float(np.clip(given.s_curve + s_curve, -MOST_S_CURVE, MOST_S_CURVE)),
        )
        distortion = found if found.pincushion or found.s_curve else None
        return [Camera(matrix / np.linalg.norm(matrix[2, :3]), self.detector.shape, distortion)]

    @property
    def _is_free(self) -> Floats:
        is_free = np.ones(len(Term))
        is_free[list(self.held)] = 0
        return is_free

    def _terms(self, vectors: Floats) -> Floats:
        return self.origin + vectors * self._is_free

    def _nearness(self, terms: Floats) -> Floats:
        """One over the source's distance."""
        perspective = terms[:, Term.PERSPECTIVE]
        size = np.maximum(np.abs(perspective), _LEAST_PERSPECTIVE)
        return np.copysign(size, perspective) / SOURCE_TO_ISOCENTER

    def _usual_perspective(self, terms: Floats) -> Floats:
        if self.detector.focal is None:
            return np.ones(len(terms))
        return SOURCE_TO_ISOCENTER * np.exp(terms[:, Term.ZOOM]) / self.detector.focal

    def _residuals(self, terms: Floats) -> Floats:
        excess = np.abs(terms[:, Term.PERSPECTIVE]) / self._usual_perspective(terms) - 1
        return np.c_[excess / _PERSPECTIVE_SPREAD, terms[:, CALIBRATION] / _CALIBRATION_SPREADS]


def beam_axes(azimuths: Floats, tilts: Floats) -> Floats:
    """(n, 3, 3). Rows: the right and down of an image with the head up, and the beam."""
    turn, tilt = np.radians(azimuths), np.radians(tilts)
    cos, sin, level, rise = np.cos(turn), np.sin(turn), np.cos(tilt), np.sin(tilt)
    entries = [cos, sin, 0 * cos, -sin * rise, cos * rise, -level, -sin * level, cos * level, rise]
    return np.stack(entries, axis=1).reshape(-1, 3, 3)


def _towards_head(axes: Floats) -> Floats:
    steepest = np.sin(np.radians(_STEEPEST_AIM))
    rise = axes[:, 2, 2:].clip(-steepest, steepest)
    return rise * axes[:, 2] - np.sqrt(1 - rise**2) * axes[:, 1]


def _handed(signed: Floats) -> Floats:
    """Factors for the rows of a rotation that turn it to look from the other side, below 0."""
    signs = np.sign(signed)
    return np.c_[signs, np.ones(len(signs)), signs][..., None]
