"""The parts that a registration is made of, each against a plain reference."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scenes import phantom, rigid, shoot
from scipy import optimize
from swarmfit import _native, xray
from swarmfit.xray.geometry import facing, project
from swarmfit.xray.registration import schedule
from swarmfit.xray.registration.cost import Cost
from swarmfit.xray.registration.gauss_newton import Quadratics, gauss_newton, step_metric
from swarmfit.xray.registration.moving import MovingVolume
from swarmfit.xray.registration.parameterization import Rigid, Scenes
from swarmfit.xray.registration.problem import Problem
from swarmfit.xray.registration.settings import as_limits
from swarmfit.xray.registration.shifts import best_shifts


def posed(*shots, max_rotation=20):
    """The problem, and the vector that is right for the first shot."""
    views = [shot.view for shot in shots]
    problem = Problem.rigid(MovingVolume(phantom()[0]), views, as_limits(max_rotation, 50))
    points = phantom()[1].points(4)[::50]
    pixels = shots[0].true.project(points)
    fit = optimize.least_squares(
        lambda x: (project(problem.cameras(x[None])[0, 0], points) - pixels).ravel(), np.zeros(6)
    )
    return problem, fit.x


def check_derivatives():
    rng = np.random.default_rng(0)
    for angles in [(0, 0, 0), (50, 20, 30), (95, -5, 0)]:
        problem, true = posed(shoot(angles))
        cost = Cost(problem, schedule.FINEST)
        # As rows: steps of one pixel.
        basis = np.linalg.inv(np.linalg.cholesky(step_metric(cost, true)))
        beside = true + rng.normal(0, 0.5, 6) @ basis
        scores, gradients, _ = Quadratics.at(cost, beside[None])
        plain = (cost(beside + 0.4 * basis) - cost(beside - 0.4 * basis)) / 0.8
        assert scores == pytest.approx(cost(beside[None]), rel=0.02)
        assert np.linalg.norm(basis @ gradients[0] - plain) < 0.15 * np.linalg.norm(plain)

        top, _, curvatures = Quadratics.at(cost, true[None])
        falls = 2 * top - cost(true + basis) - cost(true - basis)
        assert np.diag(basis @ curvatures[0] @ basis.T) == pytest.approx(falls, rel=0.5)
    print(_native.simd_level())


@pytest.mark.parametrize("level", _native.simd_levels())
def test_each_simd_level_differentiates_as_finite_differences_do(level, python):
    code = "import test_registration_parts as t; t.check_derivatives()"
    assert python(code, SWARMFIT_SIMD=level) == level


@dataclass(frozen=True)
class PoseForEachView:
    rigid: Rigid

    @property
    def limits(self):
        return np.tile(self.rigid.limits, len(self.rigid.given))

    @property
    def scales(self):
        return np.tile(self.rigid.scales, len(self.rigid.given))

    def scenes(self, vectors):
        parts = [self.rigid.scenes(part) for part in np.hsplit(vectors, len(self.rigid.given))]
        cameras = np.array([scenes.cameras[view] for view, scenes in enumerate(parts)])
        return Scenes(parts[0].world_from_ct, cameras, parts[0].distortions)


@pytest.mark.parametrize("views", [1, 2, 5])
def test_gauss_newton_takes_any_number_of_parameters_in_a_few_renderings(views):
    shots = [
        shoot((35 * n, 0, 0), rotation=(1, -1, n / 3), shift=(1, n / 3, -n / 2))
        for n in range(views)
    ]
    problem = posed(*shots)[0]
    problem = replace(problem, parameterization=PoseForEachView(problem.parameterization))
    cost = Cost(problem, schedule.RANKING)
    found, renderings = gauss_newton(cost, problem.guess, 20, 0.02, problem.limits)
    assert found.vectors.shape == (1, 6 * views)
    assert renderings < 15
    for shot, matrix in zip(shots, problem.cameras(found.vectors)[:, 0], strict=True):
        camera = xray.Camera(matrix, shot.true.shape)
        assert xray.pose_error(shot.true, camera, phantom()[1].points(4)[::50]).across < 0.3


def test_gauss_newton_finds_the_best_pose_on_a_bound():
    problem, true = posed(shoot(rotation=(0, 0, 0), shift=(0, 0, 0)))
    cost, bounds = Cost(problem, schedule.RANKING), np.array([20, 20, 20, 50, 0, 0])
    found = gauss_newton(cost, true[None] + [1, -1, 0.5, 1, 3, 3], 20, 0.02, bounds)[0]
    assert found.vectors[0, 4:].tolist() == [0, 0]
    assert problem.distances(true, found.vectors)[0] < 0.3


@pytest.mark.parametrize("shift", [(30, 0), (-12, 41), (0, -36)])
def test_the_best_shift_is_the_true_one(shift):
    problem, true = posed(shoot())
    cost = Cost(problem, replace(schedule.RANKING, side=64))
    found = best_shifts(cost, true[None] + [0, 0, 0, *shift, 0], reach=55)
    assert problem.distances(true, found.vectors[:1])[0] < cost.pixel


@pytest.mark.parametrize("shift", [(30, 0, -20), (-12, 30, 25)])
def test_a_second_view_gives_a_shift_its_depth(shift):
    problem, true = posed(shoot(), shoot((60, 0, 0)))
    cost = Cost(problem, replace(schedule.RANKING, side=64))
    found = best_shifts(cost, true[None] + [0, 0, 0, *shift], reach=55)
    assert problem.distances(true, found.vectors[:1])[0] < 1.5 * cost.pixel


def test_a_pose_comes_back_from_its_scene():
    rigid_poses = replace(posed(shoot())[0].parameterization, guess=rigid([20, -30, 5], [4, 5, 6]))
    vectors = np.random.default_rng(0).uniform(-50, 50, (20, 6))
    poses = rigid_poses.scenes(vectors).world_from_ct
    assert rigid_poses.placed(vectors[0], poses) == pytest.approx(vectors)


def test_a_wider_range_never_crops_the_xray_more(spine):
    rod = spine.cropped(np.s_[40:150, 85:100, 95:105])
    moving, view = MovingVolume(rod), shoot(shape=(200, 200)).view
    areas = [
        Problem.rigid(moving, [view], as_limits(degrees, 0)).images[0].level(1)[0].weight.size
        for degrees in (0, 20, 90, 180)
    ]
    assert areas == sorted(areas)
    assert areas[0] < areas[1] < areas[3]


def test_the_objective_has_the_resolution_that_is_asked_for(spine):
    view = shoot(shape=(1100, 1100)).view
    costs = [xray.PoseObjective(spine, view, resolution=side)._cost for side in (512, 1024)]
    assert costs[1].pixel == pytest.approx(costs[0].pixel / 2, rel=0.02)


def test_progress_is_told_in_ticks(spine):
    ticks = []
    xray.register(spine, shoot().view, rng=0, progress=ticks.append)
    assert all(0 <= tick.done <= tick.total for tick in ticks)
    assert ticks[-1].done == ticks[-1].total


def test_a_registration_waits_for_the_gpu_once_for_each_swarm_iteration(spine, gpu, monkeypatch):
    from swarmfit.xray.renderers import gpu as kernels

    reads, read = [], kernels._empty
    monkeypatch.setattr(kernels, "_empty", lambda *given: reads.append(read(*given)))
    found = xray.register(spine, [shoot().view, shoot((80, 0, 0)).view], device=gpu, rng=0)
    assert found.verdict == "confident"
    assert 0 < len(reads) == sum("swarms" in step.stage for step in found.history) <= 22


def test_the_skin_line_is_the_bodys_outline():
    radii = np.linalg.norm(np.indices((110,) * 3) - 54.5, axis=0) * 2
    values = np.select([radii < 80, radii < 86, radii < 92], [40, 900, 40], -1000)
    head = xray.Volume(values, rigid([0, 0, 0], [-109] * 3) @ np.diag([2, 2, 2, 1]))
    camera = xray.Camera.aimed("ap", (0, 0, 0), (241, 241), 1020 / 700)
    matrix = facing(camera.matrix[None], np.zeros(3))
    is_skin = MovingVolume(head).skin_line(matrix, camera.shape, pixel=1)
    from_center = np.linalg.norm(np.indices(camera.shape) - 120, axis=0)
    assert is_skin[(from_center > 86) & (from_center < 96)].all()
    assert not is_skin[(from_center < 72) | (from_center > 112)].any()
