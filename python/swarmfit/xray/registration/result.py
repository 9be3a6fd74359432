"""What a registration returns."""

import enum
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from swarmfit._arrays import Floats
from swarmfit.xray.camera import Camera

Polarity: TypeAlias = Literal["bone-bright", "bone-dark"]


class Verdict(enum.StrEnum):
    CONFIDENT = "confident"
    AMBIGUOUS = "ambiguous"
    FAILED = "failed"


class Uncertainty(NamedTuple):
    """Standard deviations along the first camera's axes, at the middle of the bones in view.

    Shifts are in mm, and rotations about the same axes in degrees. They tell how well the X-rays
    pin the pose down. Errors in the cameras' calibration come on top.
    """

    right: float
    down: float
    depth: float
    about_right: float
    about_down: float
    about_beam: float


@dataclass(frozen=True, eq=False)
class RunnerUp:
    """Another pose that fits better than its surroundings.

    Attributes:
        distance: How far it puts the bones from the result, in mm (the mean, in 3-D).
        cameras: As a result's.
    """

    world_from_ct: Floats
    score: float
    distance: float
    cameras: tuple[Camera, ...]


class Step(NamedTuple):
    """The best score that a stage of the search had reached, after some evaluations in all."""

    stage: str
    evaluations: int
    score: float


@dataclass(frozen=True)
class ViewResult:
    """How well the pose fits one X-ray.

    Attributes:
        score: From 0 to 1. None in a stored result of several views that did not record it.
        polarity: How the X-ray shows bone.
        mirrored: Whether it is the mirror image of what the source sees.
        description: Such as "from the left, 12° cranial, mirrored". This and `mirrored` are None
            if no pose was sought, and in a stored result that did not record them.
    """

    verdict: Verdict
    reason: str
    score: float | None
    polarity: Polarity
    mirrored: bool | None = None
    description: str | None = None


@dataclass(frozen=True, eq=False)
class Registration:
    """Where the CT lies, and how far to trust that.

    Attributes:
        world_from_ct: 4×4 and rigid: where the CT lies in the world of the exact cameras, or
            else of the first view.
        cameras: For each view, the camera that takes the CT's own coordinates to pixels.
            A view that is not exact gets its own pose and calibration.
        verdict: "confident"; "ambiguous" if another pose fits about as well; "failed" if none fits.
        reason: The verdict's, in a sentence.
        score: How well the bones' edges match the X-rays', from 0 to 1.
        runners_up: The next best poses, the best first.
        uncertainty: Along each axis.
        views: For each view, its own verdict and score.
        center: The middle of what was registered, in the CT's coordinates.
        history: The course of the search.
        seconds: The time taken, preparation included. For a bone, that of all the bones.
    """

    world_from_ct: Floats
    cameras: tuple[Camera, ...]
    verdict: Verdict
    reason: str
    score: float
    runners_up: tuple[RunnerUp, ...]
    uncertainty: Uncertainty
    views: tuple[ViewResult, ...]
    center: Floats
    history: tuple[Step, ...] = ()
    seconds: float = 0.0

    @property
    def polarities(self) -> tuple[Polarity, ...]:
        return tuple(view.polarity for view in self.views)

    @property
    def center_shift(self) -> Floats:
        """How far `center` lies from where the given cameras had it, in the world's LPS mm."""
        return self.world_from_ct[:3] @ [*self.center, 1] - self.center
