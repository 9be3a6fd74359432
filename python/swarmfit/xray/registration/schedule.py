"""The tables of the search: each stage's level, starts and iterations, and how many it keeps.

The numbers were chosen on cases from `benches/cases.py` and `benches/uncalibrated.py`, for the most
right poses in the least time.
"""

import math
from dataclasses import replace

from swarmfit.optimize.strategy import Strategy
from swarmfit.xray.registration.cost import PyramidLevel
from swarmfit.xray.registration.plan import BlindRound, Plan, Schedule, Screening, Stage
from swarmfit.xray.registration.starts import (
    GlobalShifts,
    GlobalSwarms,
    LeftForRight,
    LocalSwarms,
    OtherSide,
    OtherVertebrae,
    Shifts,
    SidePeaks,
    Undistorted,
)
from swarmfit.xray.registration.templates import Sampling
from swarmfit.xray.similarity import Metric

# From benches/test_tuning.py. Brief swarms need a positive β, unlike the paper's long ones.
STRATEGY = Strategy.taiw(1.77, 16.5)
# A spine is searched this many mm past the limits: two lumbar vertebrae.
PAST_LIMITS = 75.0

# Each of the first three levels finds poses that the others miss.
_OUTLINE = PyramidLevel(24, soft_tissue=0.7, floor=0.02, metric="gradient-orientation")
COARSE = PyramidLevel(32, soft_tissue=0.5, floor=0.02, emphasis=0.5)
COARSE_BONE = PyramidLevel(40, soft_tissue=0.0, floor=0.05, emphasis=0.6)
MIDDLE = PyramidLevel(64, soft_tissue=0.0, floor=0.2, emphasis=0.9)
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
CHALLENGE: Schedule = (
    Stage(
        MIDDLE,
        4,
        6,
        (
            Shifts(MIDDLE, 1, _TURNS, reach=55, keep=6),
            OtherVertebrae(MIDDLE, _ROLLS, reach=55, keep=8),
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
    to_bone = Shifts(MIDDLE, 4 * effort, _UNTURNED, reach=25, keep=4 * effort)
    shifts = (GlobalShifts(level, count, keep=20 * effort) for level, count in drrs.items())
    around_best = (LocalSwarms(RANKING, effort // 2, 40, 6, pixels=4),) if effort > 1 else ()
    return (
        Stage(COARSE, 4, 6 * effort, swarms),
        Stage(MIDDLE, 4, 4 * effort, (to_bone,)),
        *(Stage(starts.level, 4, 8 * effort, (starts,)) for starts in shifts),
        Stage(RANKING, 4, 6),
        Stage(RANKING, 4, 6, around_best),
        *CHALLENGE,
        *(_THOROUGH_POLISH if effort > 1 else (POLISH,)),
    )


_ROUNDS = (
    _global_round(1, (_OUTLINE, COARSE), {MIDDLE: 32}),
    _global_round(2, (_OUTLINE, COARSE, COARSE_BONE), {COARSE_BONE: 96, MIDDLE: 64}),
    _global_round(3, (_OUTLINE, COARSE, COARSE_BONE), {MIDDLE: 96, _FINER: 96}),
)


_SCREENING = PyramidLevel(32, soft_tissue=0.2, floor=0.1, emphasis=0.8)
LAST_SCREENING = Screening(PyramidLevel(56, 0.1, floor=0.2, emphasis=0.9), 1.8, 5, 6)
_WIDE_SCREENINGS = Screening(_SCREENING, 2.6, 4, 50), LAST_SCREENING
_BONE_SCREENINGS = Screening(MIDDLE, 2.0, 4, 40), Screening(MIDDLE, 1.4, 4, 6)
# The usual C-arm; any tilt and field; the bones alone, on finer pixels; and any pixel spacing.
# Each finds poses that the others miss.
_BLIND_ROUNDS = (
    BlindRound(
        Sampling(3.2, 13.5, 30, 0.2, 110),
        (135, 270),
        (1.2, 1.9),
        160,
        (Screening(_SCREENING, 2.8, 3, 20), LAST_SCREENING),
    ),
    BlindRound(Sampling(3.2, 12, 43, 0.2, 110, 0.5), (105, 480), (1.0, 2.3), 600, _WIDE_SCREENINGS),
    BlindRound(
        Sampling(2.3, 11.5, 40, 0.0, 100, 0.25), (120, 300), (1.1, 2.0), 400, _BONE_SCREENINGS
    ),
    BlindRound(Sampling(2.7, 11.5, 35, 0.15, 100, 0.75), (110, 330), None, 800, _WIDE_SCREENINGS),
)

_TWIN_TURNS = tuple((0.0, yaw, roll) for yaw in (0, -12, 12) for roll in (0, -8, 8))
_CALIBRATION: Schedule = (
    Stage(RANKING, 4, 6, (OtherSide(),)),
    Stage(MIDDLE, 4, 3, (LeftForRight(Shifts(MIDDLE, 1, _TWIN_TURNS, reach=40, keep=4)),)),
    Stage(RANKING, 4, 6),
    *CHALLENGE,
    Stage(RANKING, 6, 8, (OtherSide(),)),
    POLISH,
)

# In a faint image the calibration has side peaks too, which only the finest level tells apart.
_THOROUGH_CALIBRATION: Schedule = (
    *_CALIBRATION[:-1],
    Stage(RANKING, 6, 10, (SidePeaks(RANKING, 7), Undistorted(3))),
    Stage(FINEST, 6, 6),
    Stage(FINEST, 6, 6, (SidePeaks(FINEST, 7), OtherSide(), Undistorted(3))),
    Stage(FINEST, 6, 6, (SidePeaks(FINEST, 7), OtherSide())),
    POLISH,
)

WHOLE_CT = Plan(
    _ROUNDS,
    single_view=(
        Stage(MIDDLE, 5, 4, (Shifts(MIDDLE, 1, _ROLLS, reach=50, keep=6),)),
        Stage(RANKING, 8, 5),
    ),
    mirror=(
        Stage(MIDDLE, 5, 2, (Shifts(MIDDLE, 1, _MIRROR_TURNS, reach=40, keep=10),)),
        Stage(RANKING, 8, 1),
    ),
    blind=_BLIND_ROUNDS,
    calibration=_CALIBRATION,
    doubted_calibration=_THOROUGH_CALIBRATION,
)
NEARBY: Schedule = (Stage(MIDDLE, 6, 1), Stage(RANKING, 5, 2), *CHALLENGE, POLISH)
"""From a pose that is nearly right, such as the last frame's."""
NEXT_FRAME = replace(WHOLE_CT, rounds=(NEARBY, *_ROUNDS), patience=3)
FROM_A_HINT: Schedule = (*_ROUNDS[0][: -len(CHALLENGE) - 1], POLISH)
"""The first round, less its challenge, which the calibration makes."""

ANYWHERE_ROUNDS = tuple(
    replace(
        each,
        sampling=replace(each.sampling, step=1.15 * each.sampling.step, tilt=90, radius=140),
        matches=max(each.matches, 300),
    )
    for each in _BLIND_ROUNDS[:3]
)
DEPTH_SCAN = COARSE_BONE
ANYWHERE: Schedule = (Stage(MIDDLE, 6, 24), Stage(_FINER, 6, 10))
CHALLENGED: Schedule = (
    Stage(RANKING, 6, 6),
    Stage(RANKING, 4, 6, (LocalSwarms(_FINER, 2, 40, 8, pixels=5),)),
    *CHALLENGE,
    POLISH,
)

WITHIN_LIMITS: Schedule = (Stage(RANKING, 5, 1), POLISH)
"""If the best peak lies past a limit."""
# Peaks below this share of the best score do not overtake it at the finest level.
POLISHED_SHARE = 0.75


METRIC_LIMITS = {"rotation": 10.0, "translation": 40.0}
"""Wider than that swarm reaches, for a pose with no limits of the user's."""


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
