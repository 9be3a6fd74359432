"""The TAIW paper's statistics, safe for runs that all end alike, or at infinity."""

import itertools
import math
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from swarmfit._arrays import Floats

# Or the time would grow with the square of the runs.
_MOST_KERNELS = 1000


class Anova(NamedTuple):
    f: float
    p: float


class Difference(NamedTuple):
    """The first strategy's mean less the second's, with the p of Tukey's HSD."""

    first: str
    second: str
    difference: float
    p: float


def weighted_means(errors: Floats, reference: Floats) -> Floats:
    """Equation 8, along the last axis: each error weighs as its density among `reference`."""
    reference, finite = reference[np.isfinite(reference)], np.isfinite(errors)
    known = np.where(finite, errors, 0)
    log_density: Floats = np.zeros(errors.shape)
    if len(reference) and (scale := np.ptp(reference)):
        reference = np.quantile(reference, np.linspace(0, 1, min(len(reference), _MOST_KERNELS)))
        density = stats.gaussian_kde((reference - reference.min()) / scale)
        with np.errstate(over="ignore"):
            scaled = ((known - reference.min()) / scale).clip(-1e100, 1e100)
        log_density = density.logpdf(scaled.ravel()).reshape(errors.shape)
    weights = special.softmax(np.where(finite, log_density, -1e300), axis=-1)
    return np.where(finite.any(axis=-1), (weights * known).sum(axis=-1), np.inf)


def success_interval(successes: int, runs: int) -> tuple[float, float]:
    """Wilson's 95% interval."""
    low, high = stats.binomtest(successes, runs).proportion_ci(method="wilson")
    return float(low), float(high)


def anova(samples: Mapping[str, Floats]) -> Anova | None:
    """None where the test has no meaning."""
    if not _can_be_tested(samples):
        return None
    with warnings.catch_warnings(action="ignore"):
        return Anova(*map(float, stats.f_oneway(*samples.values())))


def tukey(samples: Mapping[str, Floats]) -> list[Difference]:
    if not _can_be_tested(samples):
        return []
    with warnings.catch_warnings(action="ignore"):
        test = stats.tukey_hsd(*samples.values())
    return [
        Difference(first, second, float(test.statistic[i, j]), float(test.pvalue[i, j]))
        for (i, first), (j, second) in itertools.combinations(enumerate(samples), 2)
    ]


def _can_be_tested(samples: Mapping[str, Floats]) -> bool:
    with np.errstate(all="ignore"):
        spread = sum(sample.var() for sample in samples.values())
    return len(samples) > 1 and 0 < spread < math.inf
