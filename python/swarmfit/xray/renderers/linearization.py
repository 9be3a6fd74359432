"""The gradient correlation's derivatives, which only the CPU computes."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from swarmfit import _native
from swarmfit._arrays import Floats
from swarmfit.xray.renderers import Renderer
from swarmfit.xray.renderers.cpu import CpuKernel
from swarmfit.xray.similarity import PATCH, Target


class Linearization(NamedTuple):
    """The gradient correlation near each of some cameras.

    Attributes:
        patches: (cameras, patch rows, patch columns, 2 + parameters): a patch's share of the score,
            the most that the DRR's contrast there would allow, and the share's gradient.
        totals: Their sums over each image.
        curvatures: The Gauss–Newton estimate of the negated Hessian of the score's magnitude.
    """

    patches: Floats
    totals: Floats
    curvatures: Floats


class Varied(NamedTuple):
    """Some arrays, as (scenes, ...), and their derivatives, as (scenes, parameters, ...)."""

    values: Floats
    derivatives: Floats


def linearize(
    parts: Sequence[tuple[Renderer, Varied]], distortions: Varied, target: Target
) -> Linearization:
    """Of the sum of some CPU renderers' DRRs, each with its own camera matrices."""
    count, parameters = distortions.derivatives.shape[:2]
    rays, motions = [], []
    for renderer, cameras in parts:
        rays.append(renderer.rays(cameras.values))
        # A point is the source plus its depth times its pixel's ray. See `Motion` in linearize.rs.
        point_from_pixel = np.zeros((count, 4, 4))
        point_from_pixel[:, :3] = rays[-1][:, [2, 3, 1, 0]].swapaxes(1, 2)
        point_from_pixel[:, 3, 3] = 1
        flows = cameras.derivatives.reshape(count, -1, 4) @ (
            renderer.world_from_index @ point_from_pixel
        )
        terms = flows.reshape(count, parameters, 12), distortions.derivatives[:, :, 2]
        motions.append(np.concatenate(terms, axis=2, dtype=np.float32))
    projectors = [cast(CpuKernel, renderer.kernel).projector for renderer, _ in parts]
    patches, curvatures = _native.linearize(
        projectors, rays, motions, distortions.values.astype(np.float32), target.native
    )
    patches = patches.reshape(count, -1, 2 + parameters)
    return Linearization(
        patches.reshape(count, -1, target.shape[1] // PATCH, 2 + parameters),
        np.einsum("npk->nk", patches).astype(float),
        curvatures.reshape(count, parameters, parameters).astype(float),
    )
