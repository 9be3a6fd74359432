"""The tables of the search: each stage's level, starts and iterations, and how many it keeps.

The numbers were chosen on cases from `benches/cases.py`, for the most right poses in the least time.
"""

import math
from dataclasses import dataclass, replace
from typing import TypeAlias

from swarmfit.optimize.strategy import Strategy
from swarmfit.xray.registration.cost import PyramidLevel
from swarmfit.xray.registration.starts import (
    GlobalShifts,
    GlobalSwarms,
    LocalSwarms,
    OtherVertebrae,
    Shifts,
    SidePeaks,
    Starts,
)
from swarmfit.xray.similarity import Metric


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
class Plan:
    """The schedules of one kind of registration. An empty one is skipped.

    Attributes:
        rounds: Each runs only if the last left a doubt that more search may lift. Its stages
            at the finest level take the peaks that are close to the best.
        single_view: For each of several views by itself, from their common pose.
        mirror: For the patient's mirror image, from the best pose.
        patience: After this many rounds with no fit above chance, the rest are skipped. They would
            find one in under 1% of cases.
    """

    rounds: tuple[Schedule, ...]
    single_view: Schedule
    mirror: Schedule
    patience: int = 2


# From benches/test_tuning.py. Brief swarms need a positive β, unlike the paper's long ones.
STRATEGY = Strategy.taiw(1.77, 16.5)
# A spine is searched this many mm past the limits: two lumbar vertebrae.
PAST_LIMITS = 75.0

# Each of the first three levels finds poses that the others miss.
_OUTLINE = PyramidLevel(24, soft_tissue=0.7, floor=0.02, metric="gradient-orientation")
_COARSE = PyramidLevel(32, soft_tissue=0.5, floor=0.02, emphasis=0.5)
_COARSE_BONE = PyramidLevel(40, soft_tissue=0.0, floor=0.05, emphasis=0.6)
_MIDDLE = PyramidLevel(64, soft_tissue=0.0, floor=0.2, emphasis=0.9)
_FINER = PyramidLevel(96, soft_tissue=0.0, floor=0.2, emphasis=0.9)
RANKING = PyramidLevel(128, soft_tissue=0.0, floor=0.2, emphasis=0.9)
FINEST = PyramidLevel(256, soft_tissue=0.0, floor=0.2, emphasis=0.9, least_pixel=0.15)

_UNTURNED = ((0.0, 0.0, 0.0),)
_ROLLS = (*_UNTURNED, (0, 0, -7), (0, 0, 7))
_TURNS = (*_ROLLS, (0, 0, -14), (0, 0, 14), (-10, 0, 0), (10, 0, 0), (0, -10, 0), (0, 10, 0))
# A patient who lies askew in the CT is twice as askew in the mirror.
_MIRROR_TURNS = (
    *((0.0, yaw, roll) for yaw in (0, -10, 10, -20, 20) for roll in (0, -7, 7, -14, 14)),
    (-10, 0, 0),
    (10, 0, 0),
)

POLISH = Stage(FINEST, 10, 8, tolerance=0.02)
# One broad peak of the ranking level may be several at the finest.
_THOROUGH_POLISH: Schedule = (
    Stage(FINEST, 5, 6),
    Stage(FINEST, 3, 6, (SidePeaks(FINEST, 4),)),
    POLISH,
)
_SIDE_PEAKS: Schedule = (Stage(RANKING, 3, 8, (SidePeaks(RANKING, 3),)), Stage(RANKING, 10, 6))
# Seeks a better fit than the best, and its rivals: at other vertebrae, then right beside it.
_CHALLENGE: Schedule = (
    Stage(
        _MIDDLE,
        4,
        6,
        (
            Shifts(_MIDDLE, 1, _TURNS, reach=55, keep=6),
            OtherVertebrae(_MIDDLE, _ROLLS, reach=55, keep=8),
        ),
    ),
    Stage(RANKING, 4, 6),
    *_SIDE_PEAKS,
)


def _global_round(
    effort: int, swarm_levels: tuple[PyramidLevel, ...], drrs: dict[PyramidLevel, int]
) -> Schedule:
    """`drrs` says how many are shifted across the X-ray at each level."""
    swarms = tuple(GlobalSwarms(level, 5 * effort, 60, 10) for level in swarm_levels)
    # Soft tissue has moved, so bone fits some way from where the swarms have found it.
    to_bone = Shifts(_MIDDLE, 4 * effort, _UNTURNED, reach=25, keep=4 * effort)
    shifts = (GlobalShifts(level, count, keep=20 * effort) for level, count in drrs.items())
    around_best = (LocalSwarms(RANKING, effort // 2, 40, 6, pixels=4),) if effort > 1 else ()
    return (
        Stage(_COARSE, 4, 6 * effort, swarms),
        Stage(_MIDDLE, 4, 4 * effort, (to_bone,)),
        *(Stage(starts.level, 4, 8 * effort, (starts,)) for starts in shifts),
        Stage(RANKING, 4, 6),
        Stage(RANKING, 4, 6, around_best),
        *_CHALLENGE,
        *(_THOROUGH_POLISH if effort > 1 else (POLISH,)),
    )


_ROUNDS = (
    _global_round(1, (_OUTLINE, _COARSE), {_MIDDLE: 32}),
    _global_round(2, (_OUTLINE, _COARSE, _COARSE_BONE), {_COARSE_BONE: 96, _MIDDLE: 64}),
    _global_round(3, (_OUTLINE, _COARSE, _COARSE_BONE), {_MIDDLE: 96, _FINER: 96}),
)


def _bone_round(effort: int) -> Schedule:
    swarms = tuple(GlobalSwarms(level, 6 * effort, 60, 10) for level in (_COARSE, _COARSE_BONE))
    return (
        Stage(_COARSE_BONE, 4, 8 * effort, swarms),
        Stage(_MIDDLE, 4, 8 * effort, (GlobalShifts(_MIDDLE, 24 * effort, keep=12 * effort),)),
        Stage(RANKING, 5, 6),
        *_SIDE_PEAKS,
        POLISH,
    )


WHOLE_CT = Plan(
    _ROUNDS,
    single_view=(
        Stage(_MIDDLE, 5, 4, (Shifts(_MIDDLE, 1, _ROLLS, reach=50, keep=6),)),
        Stage(RANKING, 8, 5),
    ),
    mirror=(
        Stage(_MIDDLE, 5, 2, (Shifts(_MIDDLE, 1, _MIRROR_TURNS, reach=40, keep=10),)),
        Stage(RANKING, 8, 1),
    ),
)
NEARBY: Schedule = (Stage(_MIDDLE, 6, 1), Stage(RANKING, 5, 2), *_CHALLENGE, POLISH)
"""From a pose that is nearly right, such as the last frame's."""
NEXT_FRAME = replace(WHOLE_CT, rounds=(NEARBY, *_ROUNDS), patience=3)
# In a bent spine each view may fit other vertebrae best, so only the bones compare the views.
COMMON_FIT = replace(WHOLE_CT, rounds=_ROUNDS[:2], single_view=())
BONE = Plan((_bone_round(1),), single_view=(Stage(_MIDDLE, 5, 1), Stage(RANKING, 8, 2)), mirror=())
DOUBTED_BONE = replace(BONE, rounds=(_bone_round(3),))

WITHIN_LIMITS: Schedule = (Stage(RANKING, 5, 1), POLISH)
"""If the best peak lies past a limit."""
# Peaks below this share of the best score do not overtake it at the finest level.
POLISHED_SHARE = 0.75


def last_swarm(metric: Metric) -> LocalSwarms:
    """Moves a pose to the peak of a metric that has no derivatives."""
    return LocalSwarms(standalone_level(metric, 128), 1, 30, 30, pixels=1, within_limits=True)


def standalone_level(metric: Metric, side: int) -> PyramidLevel:
    """A level that no other follows. Intensities, and coarse gradients, need the soft tissue."""
    if not 16 <= side <= 1024:
        raise ValueError(f"resolution must be from 16 to 1024 pixels, not {side}")
    level = PyramidLevel(
        side, 1.0, floor=0.0, least_pixel=0.0, metric=metric, widest_field=math.inf
    )
    if metric in ("ncc", "mutual-information"):
        return level
    return replace(level, soft_tissue=0.5 if side <= 64 else 0.0, floor=0.05, emphasis=0.6)
