"""The tables of the search for bones. The numbers were chosen on `benches/uncalibrated.py`."""

from dataclasses import replace

from swarmfit.xray.registration.growth import Growth
from swarmfit.xray.registration.plan import BlindRound, Plan, Schedule, Screening, Stage
from swarmfit.xray.registration.schedule import (
    CHALLENGE,
    COARSE,
    COARSE_BONE,
    FINEST,
    MIDDLE,
    RANKING,
    WHOLE_CT,
)
from swarmfit.xray.registration.starts import GlobalShifts, GlobalSwarms, OtherSide, SidePeaks
from swarmfit.xray.registration.templates import Sampling

# In a bent spine each view may fit other vertebrae best, so only the chain compares the views.
COMMON_FIT = replace(WHOLE_CT, single_view=(), mirror=())
LONE_BONE: Schedule = (
    Stage(
        COARSE_BONE,
        4,
        16,
        tuple(GlobalSwarms(level, 12, 60, 10) for level in (COARSE, COARSE_BONE)),
    ),
    Stage(MIDDLE, 4, 16, (GlobalShifts(MIDDLE, 48, keep=24),)),
    Stage(RANKING, 5, 6),
    Stage(RANKING, 5, 3, (SidePeaks(RANKING, 3),)),
)

_FINE_SCREENINGS = Screening(MIDDLE, 1.2, 4, 24), Screening(MIDDLE, 0.9, 4, 6)
SEGMENT = Plan(
    (
        (
            Stage(MIDDLE, 4, 16, (GlobalShifts(MIDDLE, 200, keep=120),)),
            Stage(RANKING, 5, 6),
            *CHALLENGE,
            Stage(FINEST, 3, 6),
        ),
    ),
    blind=(
        BlindRound(
            Sampling(1.75, 11, 32, 0.0, 100), (135, 300), (1.15, 1.95), 160, _FINE_SCREENINGS
        ),
        BlindRound(
            Sampling(1.75, 8.5, 40, 0.0, 100, 0.5),
            (135, 300),
            (1.15, 1.95),
            500,
            _FINE_SCREENINGS,
        ),
    ),
    calibration=(Stage(RANKING, 4, 6, (OtherSide(),)), Stage(FINEST, 3, 6)),
)
"""A few vertebrae, as one rigid part. Thoracic ones show too faintly for coarser pixels."""

BENDING: Schedule = (Stage(MIDDLE, 5, 6), Stage(RANKING, 4, 6))
"""From straight spines."""
OTHER_LEVELS: Schedule = (
    Stage(RANKING, 3, 8),
    Stage(RANKING, 5, 6, (Growth(RANKING, 4, 16, 16, 1, (4, 2.5)),)),
)
BENT: Schedule = (
    Stage(RANKING, 2, 6),
    Stage(RANKING, 5, 8, (Growth(replace(RANKING, side=180), 1, 24, 16, 3, (3, 1.5)),)),
    Stage(FINEST, 8, 8, tolerance=0.04),
)
SETTLING: Schedule = (Stage(RANKING, 5, 8), BENT[-1])
"""Once lone bones have been put back in the chain."""
REGROWN: Schedule = (
    Stage(RANKING, 0, 8),
    Stage(FINEST, 5, 8, (Growth(FINEST, 1, 24, 24, 4, (2, 1)),)),
    BENT[-1],
)
BENT_MIRROR: Schedule = (Stage(MIDDLE, 4, 1), Stage(RANKING, 3, 1), Stage(RANKING, 4, 1))
BENT_VIEWS = Plan((), single_view=(Stage(MIDDLE, 3, 1), Stage(RANKING, 4, 1)))
