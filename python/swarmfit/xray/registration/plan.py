"""The forms of the search's tables."""

from dataclasses import dataclass
from typing import TypeAlias

from swarmfit.xray.registration.cost import PyramidLevel
from swarmfit.xray.registration.starts import Starts
from swarmfit.xray.registration.templates import Sampling


@dataclass(frozen=True)
class Stage:
    """Gauss–Newton steps from the last stage's candidates, and from those that `starts` add.

    Attributes:
        keep: How many distinct candidates go on.
        tolerance: The shortest step that is still taken, in the level's pixels.
    """

    level: PyramidLevel
    iterations: int
    keep: int
    starts: tuple[Starts, ...] = ()
    tolerance: float = 0.1


Schedule: TypeAlias = tuple[Stage, ...]


@dataclass(frozen=True)
class Screening:
    """A stage for cameras of any zoom. Its pixels are at most `pixel` mm."""

    level: PyramidLevel
    pixel: float
    iterations: int
    keep: int


@dataclass(frozen=True)
class BlindRound:
    """One search over all directions, rolls and zooms.

    Attributes:
        fields: The least and the most mm, at the patient, along the image's longer side.
        magnifications: They take the place of those, if they and the pixel spacing are given.
        matches: How many matches with the templates are refined.
        screenings: The first is for those, and the second for its best and the last round's.
    """

    sampling: Sampling
    fields: tuple[float, float]
    magnifications: tuple[float, float] | None
    matches: int
    screenings: tuple[Screening, Screening]


@dataclass(frozen=True)
class Plan:
    """The schedules of one kind of registration. An empty one is skipped.

    Attributes:
        rounds: Each runs only if the last left a doubt that more search may lift. Its stages
            at the finest level take the peaks that are close to the best.
        single_view: For each of several views by itself, from their common pose.
        mirror: For the patient's mirror image, from the best pose.
        blind: The rounds for a view with no camera.
        calibration: From the best cameras of a view's first round.
        doubted_calibration: The same for its later rounds, if it differs.
        patience: After this many rounds with no fit above chance, the rest are skipped. They would
            find one in under 1% of cases.
    """

    rounds: tuple[Schedule, ...]
    single_view: Schedule = ()
    mirror: Schedule = ()
    blind: tuple[BlindRound, ...] = ()
    calibration: Schedule = ()
    doubted_calibration: Schedule = ()
    patience: int = 2
