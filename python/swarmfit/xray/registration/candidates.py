"""Vectors with their scores, as starts and optimizers hand them on."""

from typing import Any, NamedTuple

import numpy as np

from swarmfit._arrays import Floats
from swarmfit.xray.registration.problem import Problem

# Twice the distance from which a pose counts as wrong.
_OTHER_PEAK_MM = 4.0
# About from one vertebra to the next.
_OTHER_PLACE_MM = 20.0


class Candidates(NamedTuple):
    """The best first."""

    vectors: Floats
    scores: Floats

    @classmethod
    def ranked(cls, vectors: Floats, scores: Floats) -> "Candidates":
        order = np.argsort(-scores, kind="stable")
        return cls(vectors[order], scores[order])

    def distinct(self, problem: Problem[Any], distance: float, most: int) -> "Candidates":
        """Drops each that lies within a reprojection distance of a better one.

        The later half must lie further apart, or one wide peak could push all its rivals out.
        For the same reason, one that lies at quite another place is always kept.
        """
        rows = problem.reprojections(self.vectors, problem.points_in_view(self.vectors[0]))
        # A mirror twin is another pose, however alike it looks.
        rows = np.c_[rows, 2 * _OTHER_PEAK_MM * problem.are_mirrored(self.vectors)]
        gaps, kept = np.full(len(rows), np.inf), list[int]()
        while len(kept) < most:
            least = distance if 2 * len(kept) < most else max(distance, _OTHER_PEAK_MM)
            if not (is_apart := gaps > least).any():
                break
            kept.append(int(is_apart.argmax()))
            gaps = np.minimum(gaps, np.linalg.norm(rows - rows[kept[-1]], axis=1))
        is_far = np.linalg.norm(rows - rows[0], axis=1) > _OTHER_PLACE_MM
        if most > 2 and is_far.any() and not is_far[kept].any():
            kept[most - 1 :] = [int(is_far.argmax())]
        return Candidates(self.vectors[kept], self.scores[kept])
