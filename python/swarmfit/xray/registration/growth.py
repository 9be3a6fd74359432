"""A bent spine, built up joint by joint from the vertebra that fits best: a beam search."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from swarmfit._arrays import Floats
from swarmfit.xray.geometry import rotations_about
from swarmfit.xray.registration.candidates import Candidates
from swarmfit.xray.registration.chain import CHANGE_OF_TURN, JOINT_SLIDE, JOINT_TURN, Chain
from swarmfit.xray.registration.cost import Cost, PyramidLevel
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.swarms import SwarmOptimizer

# What the two priors on a joint's turn give together: its share of the last one's, and its spread.
_KEPT_TURN = JOINT_TURN**2 / (JOINT_TURN**2 + CHANGE_OF_TURN**2)
_SPREADS = np.repeat([CHANGE_OF_TURN * _KEPT_TURN**0.5, JOINT_SLIDE], 3)


@dataclass(frozen=True)
class Growth:
    """Regrows each of the best `count` chains, and gives `keep` shapes of each.

    Attributes:
        beam: How many partial spines go on to the next joint.
        children: How many motions of that joint are tried for each.
        seed_spreads: How far the first vertebra is moved, in degrees and mm.
    """

    level: PyramidLevel
    count: int
    beam: int
    children: int
    keep: int
    seed_spreads: tuple[float, float]

    def __call__(self, problem: Problem[Chain], best: Floats, swarms: SwarmOptimizer) -> Candidates:
        chain, cost, best = problem.parameterization, Cost(problem, self.level), best[: self.count]
        if chain.links < 2:
            return Candidates(best[:0], np.zeros(0))
        views, grown = cost.linearize(best)[0], []
        for index, vector in enumerate(best):
            polarities = np.sign([view.totals[index, 0] for view in views])
            scores = [
                sum(
                    polarity * view.patches[index, ..., 0][mask].sum()
                    for view, polarity, mask in zip(
                        views, polarities, cost.footprints(vector, bone), strict=True
                    )
                )
                for bone in range(chain.links)
            ]
            seed = int(np.convolve(np.pad(scores, 1), [0.5, 1, 0.5], "valid").argmax())
            shapes = np.tile(vector, (self.keep, 1))
            growing = _Beam(cost, cost.cameras(vector[None]), polarities, self, swarms.rng)
            start = chain.motions(vector[None])[0, seed]
            # The longer end comes first, since it also places the seed.
            ends = sorted([range(seed, chain.links), range(seed, -1, -1)], key=len, reverse=True)
            for bones, spreads in zip(
                ends, (np.repeat(self.seed_spreads, 3), np.zeros(6)), strict=True
            ):
                motions = growing.along(bones, start, spreads)
                start = motions[0, 0]
                for bone, own in zip(bones, motions, strict=True):
                    chain.split(shapes)[1][:, bone] = chain.numbers_of(bone, own)
            grown.append(shapes)
        vectors = np.concatenate(grown)
        return Candidates(vectors, np.zeros(len(vectors)))


@dataclass(frozen=True)
class _Beam:
    cost: Cost
    cameras: Floats
    polarities: Floats
    sizes: Growth
    rng: np.random.Generator

    def along(self, bones: range, start: Floats, first_spreads: Floats) -> Floats:
        """(bones, keep, 4, 4): the motions of some of the likeliest spines, the best first."""
        cost, centers = self.cost, self.cost.problem.parameterization.centers
        paths, likelihoods, turns = start[None, None], np.zeros(1), np.zeros((1, 3))
        for last, bone in itertools.pairwise([bones[0], *bones]):
            spreads = _SPREADS if bone != last else first_spreads
            count = self.sizes.beam * self.sizes.children if spreads.any() else 1
            parents = np.arange(count) % len(likelihoods)
            draws = self.rng.standard_normal((count, 6))
            changes = draws * spreads
            changes[:, :3] += _KEPT_TURN * turns[parents]
            rotations = Rotation.from_rotvec(changes[:, :3], degrees=True).as_matrix()
            steps = rotations_about((centers[last] + centers[bone]) / 2, rotations)
            steps[:, :3, 3] += changes[:, 3:]
            motions = paths[-1, parents] @ steps
            fits = (
                self.polarities @ cost.part_scores(bone, self.cameras @ motions) / len(self.cameras)
            )
            totals = likelihoods[parents] + fits / cost.prior_unit**2 - (draws**2).sum(axis=1) / 2
            kept = np.argsort(-totals)[: self.sizes.beam]
            paths = np.r_[paths[:, parents[kept]], motions[None, kept]]
            likelihoods, turns = totals[kept], changes[kept, :3] * (bone != last)
        return paths[1:, np.linspace(0, len(likelihoods) - 1, self.sizes.keep).astype(int)]
