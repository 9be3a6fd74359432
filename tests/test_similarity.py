from typing import get_args

import numpy as np
import pytest
from reference import camera_around
from scipy import ndimage
from swarmfit import _native
from swarmfit.xray.renderers import Renderer
from swarmfit.xray.similarity import Fixed, Metric, make_target

SHAPE = (40, 56)
FLOOR, EMPHASIS = 1e-4, 0.6


def differences(image):
    return 2 * np.array(np.gradient(image.astype(float))[::-1])


def make_fixed(image):
    weight = np.pad(np.random.default_rng(0).uniform(-0.3, 1, np.subtract(SHAPE, 2)).clip(0), 1)
    weight[:12, :20] = 0
    return Fixed(image, differences(image), weight)


def plain_score(metric, fixed, image):
    weight, moving = fixed.weight / fixed.weight.sum(), differences(image)

    def centred(values, weights):
        return values - (values * weights).sum(axis=(-2, -1), keepdims=True) / weights.sum()

    def correlation(a, b, weights):
        a, b = centred(a, weights), centred(b, weights)
        return (weights * a * b).sum() / np.sqrt(
            (weights * a * a).sum() * ((weights * b * b).sum() + FLOOR * weights.sum())
        )

    if metric == "ncc":
        return correlation(fixed.image, image, weight)
    if metric == "gradient-orientation":
        energy = (fixed.gradient**2).sum(axis=0)
        cosine = (fixed.gradient * moving).sum(axis=0) / np.sqrt(
            (energy + 0.1 * np.median(energy)) * ((moving**2).sum(axis=0) + FLOOR)
        )
        return (weight * cosine * abs(cosine)).sum()
    if metric == "mutual-information":
        deviation = centred(image, weight)
        place = np.clip(deviation / np.sqrt((weight * deviation**2).sum() + FLOOR) * 3 + 7.5, 0, 15)
        bins = np.searchsorted(
            np.quantile(fixed.image[weight > 0], np.arange(1, 16) / 16), fixed.image
        )
        joint = np.array(
            [
                [(weight * (bins == a) * (1 - abs(place - b)).clip(0)).sum() for b in range(16)]
                for a in range(16)
            ]
        )
        apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        return (joint[joint > 0] * np.log(joint[joint > 0] / apart[joint > 0])).sum()
    score = 0
    for row, column in np.ndindex(SHAPE[0] // 8, SHAPE[1] // 8):
        patch = np.s_[..., 8 * row : 8 * row + 8, 8 * column : 8 * column + 8]
        if weight[patch].any():
            rho = correlation(fixed.gradient[patch], moving[patch], weight[patch])
            score += weight[patch].sum() * rho * (1 - EMPHASIS + EMPHASIS * abs(rho))
    return score


def check_native_scores():
    a, b = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(2, *SHAPE)), (0, 2, 2))
    fixed = make_fixed(a)
    for metric in get_args(Metric):
        target = make_target(fixed, metric, FLOOR, EMPHASIS)
        for image in (a, -a, b, a + b + 5, 0 * a):
            got = target.native.score(image.astype(np.float32))
            assert got == pytest.approx(plain_score(metric, fixed, image), abs=1e-4), metric
    print(_native.simd_level())


@pytest.mark.parametrize("level", _native.simd_levels())
def test_each_simd_level_scores_as_the_plain_formulas_do(level, python):
    assert (
        python("import test_similarity as t; t.check_native_scores()", SWARMFIT_SIMD=level) == level
    )


@pytest.mark.parametrize("metric", get_args(Metric))
def test_the_shaders_score_as_the_plain_formulas_and_the_cpu_do(metric, spine, gpu):
    grid = spine.attenuation((2, 2, 2))
    matrices = np.array(
        [camera_around((0, 20, 0), (turn, 5, 3), SHAPE, 250).matrix for turn in (0, 2, 9, 60)]
    )
    on_gpu = Renderer(grid, gpu)
    images = on_gpu.render(matrices, SHAPE)
    fixed = make_fixed(images[0])
    target = make_target(fixed, metric, FLOOR, EMPHASIS)
    scores = on_gpu.score(matrices[None], [target])[0]
    assert scores == pytest.approx(
        [plain_score(metric, fixed, image) for image in images], abs=2e-4
    )
    assert scores == pytest.approx(
        Renderer(grid, "cpu").score(matrices[None], [target])[0], abs=0.05, rel=0.1
    )
    assert scores.argmax() == 0


def test_several_targets_score_as_each_does_alone(spine, device, monkeypatch):
    monkeypatch.setattr("swarmfit.xray.renderers.gpu._MAX_CAMERAS", 2)
    renderer = Renderer(spine.attenuation((2, 2, 2)), device)
    turns = [[0, 3, 6, 9, 12], [80, 85, 90, 95, 100]]
    matrices = np.array(
        [[camera_around((0, 20, 0), (t, 0, 0), SHAPE, 250).matrix for t in row] for row in turns]
    )
    images = renderer.render(matrices[:, 1], SHAPE)
    targets = [
        make_target(make_fixed(image), metric)
        for image, metric in zip(images, get_args(Metric), strict=False)
    ]
    alone = [
        renderer.score(each[None], [target])[0]
        for each, target in zip(matrices, targets, strict=True)
    ]
    assert np.array_equal(renderer.score(matrices, targets), alone)


@pytest.mark.parametrize("metric", get_args(Metric))
@pytest.mark.parametrize("aim", [(0, 20, 0), (130, 20, 0), (-60, 20, 150)])
def test_skipping_patches_beside_a_small_volume_changes_no_score(spine, metric, aim):
    renderer = Renderer(
        spine.attenuation((2, 2, 2)).cropped(np.s_[35:55, 30:60, 35:65]).reduced(), "cpu"
    )
    matrix = camera_around(aim, (10, 5, 20), SHAPE, 500).matrix[None]
    drr = renderer.render(matrix, SHAPE, coarse=True)[0]
    fixed = make_fixed(drr + np.random.default_rng(0).normal(0, 0.02, SHAPE))
    score = renderer.score(matrix[None], [make_target(fixed, metric, FLOOR, EMPHASIS)])
    assert 0 < (drr > 0).mean() < 0.2
    assert score[0, 0] == pytest.approx(plain_score(metric, fixed, drr), abs=1e-4)
