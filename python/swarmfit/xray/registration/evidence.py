"""Statistics of the patches' scores: how significant a fit is, and how far it leads another."""

from collections.abc import Sequence

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.renderers.linearization import Linearization, Varied
from swarmfit.xray.similarity import block_sums

# Neighbouring patches err together, so blocks of this many a side are taken as independent.
_BLOCK = 2
# Sampling alone changes a score by about this share, so no smaller lead means anything.
LEAST_ERROR = 0.02


def totals(views: Sequence[Linearization]) -> Floats:
    return np.abs([view.totals[:, 0] for view in views]).sum(axis=0)


def shares(views: Sequence[Linearization]) -> Floats:
    """Each scene's score, as a share of the most that its bones could score."""
    return totals(views) / (sum(view.totals[:, 1] for view in views) + 1e-12)


def significances(views: Sequence[Linearization]) -> Floats:
    """Each scene's share, times the root of the number of patches that show its bones."""
    squares = sum((view.patches[..., 1].astype(float) ** 2).sum(axis=(1, 2)) for view in views)
    return totals(views) / (np.sqrt(squares) + 1e-12)


def leads(views: Sequence[Linearization], least_error: float = LEAST_ERROR) -> Floats:
    """By how many standard errors the first scene beats each, in a paired test over blocks of
    patches. In the place of its own is its lead over a score of 0."""
    blocks = np.concatenate(
        [_block_sums(view.patches[..., 0]) * np.sign(view.totals[:, :1]) for view in views], axis=1
    )
    differences = blocks[0] - np.r_[0 * blocks[:1], blocks[1:]]
    errors = np.hypot(np.linalg.norm(differences, axis=1), least_error * blocks[0].sum())
    return differences.sum(axis=1) / (errors + 1e-30)


def deviations(
    views: Sequence[Linearization], priors: Varied | None, prior_unit: float, metric: Floats
) -> Floats:
    """Rows whose outer products sum to the covariance of the first scene's vector.

    It follows from how far each block of patches pulls that: a sandwich estimate, which needs no model of the
    noise. A prior pulls as a residual of one standard deviation, which is `prior_unit`, would.
    """
    pulls = [
        _block_sums(np.moveaxis(view.patches[0, ..., 2:], -1, 0)) / len(views) for view in views
    ]
    curvature = np.mean([view.curvatures[0] for view in views], axis=0)
    if priors:
        rates = priors.derivatives[0]
        pulls.append(prior_unit * rates)
        curvature = curvature + rates @ rates.T
    ridge = 1e-6 * (curvature * np.linalg.inv(metric)).sum() + 1e-20
    # As few rows as there are parameters have the same outer products.
    rows = np.linalg.qr(np.concatenate(pulls, axis=1).T.astype(float), mode="r")
    return np.asarray(rows) @ np.linalg.inv(curvature + ridge * metric)


def _block_sums(patches: Floats) -> Floats:
    """(n, patch rows, patch columns) to (n, blocks)."""
    padding = [(0, 0), *((0, -side % _BLOCK) for side in patches.shape[1:])]
    return block_sums(np.pad(patches, padding), _BLOCK).reshape(len(patches), -1)
