"""Inputs that invite a wrong pose. Each gets the right one, or a doubt that names its cause."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scenes import phantom, rigid, shoot
from scipy import ndimage
from swarmfit import xray


def at_vertebra(label, view="ap"):
    return replace(
        xray.Camera.aimed(view, phantom()[1].center_of(label), (256, 256), 0.6), exact=True
    )


def radiograph(camera, **settings):
    return xray.simulate_radiograph(xray.render(phantom()[0], camera)[0], camera, **settings)


def error_of(true, camera, label=4):
    return xray.pose_error(true, camera, phantom()[1].points(label)[::50]).across


@pytest.mark.parametrize("shift", [4, 8, 30])
def test_cameras_that_disagree_are_named_with_the_distance(spine, shift):
    front, side = shoot(), shoot((80, 0, 0))
    wheeled = side.start.moved(rigid([0, 0, 0], [0, 0, shift]))
    found = xray.register(spine, [front.view, xray.View(side.image, wheeled)], rng=0)
    assert found.verdict == "failed"
    named = re.findall(r"view (\d) alone fits ([\d.]+) mm", found.reason)
    assert sum(float(distance) for _, distance in named) == pytest.approx(shift, rel=0.3)
    for number, _ in named:
        assert found.views[int(number) - 1].verdict == "failed"


@pytest.mark.parametrize("second", ["upside down", "noise", "blank"])
def test_a_second_view_that_shows_something_else_fails_by_itself(spine, second):
    front, side = shoot(), shoot((80, 0, 0))
    images = {
        "upside down": side.image[::-1, ::-1],
        "noise": np.random.default_rng(0).random(side.image.shape),
        "blank": 0 * side.image,
    }
    found = xray.register(spine, [front.view, xray.View(images[second], side.start)], rng=0)
    assert found.verdict == found.views[1].verdict == "failed"
    assert "view 2" in found.reason.lower()
    assert "view 1" not in found.reason.lower()
    assert found.views[1].score < 0.4 * found.views[0].score


@pytest.mark.parametrize("view", ["ap", "lateral"])
@pytest.mark.parametrize(("guess", "truth"), [(3, 5), (6, 2), (1, 6)])
def test_a_truth_past_the_limit_is_found_and_the_limit_that_holds_it_is_given(
    spine, view, guess, truth
):
    true = at_vertebra(truth, view)
    shot = xray.View(radiograph(true, rng=0), at_vertebra(guess, view))
    found = xray.register(spine, shot, rng=0)
    assert found.verdict == "failed"
    assert np.abs(found.center_shift).max() <= 50 + 1e-6
    needed = float(re.search(r"max_translation to (\d+)", found.reason)[1])
    again = xray.register(spine, shot, max_translation=needed, rng=0)
    assert again.verdict == "confident"
    assert error_of(true, again.cameras[0], truth) < 0.5


@pytest.mark.parametrize("turn", [0, 8])
def test_a_flipped_frontal_view_is_called_mirrored(spine, turn):
    shot = shoot((turn, 0, 0), rotation=(2, -3, 1))
    found = xray.register(spine, xray.View(shot.image[:, ::-1], shot.start), rng=0)
    assert found.verdict == "failed"
    assert "mirror image" in found.reason


@pytest.mark.parametrize("form", ["blurred", "edge-enhanced"])
def test_processed_images_are_not_doubted(spine, form):
    shot = shoot()
    blurred = ndimage.gaussian_filter(shot.image, 2)
    image = blurred if form == "blurred" else shot.image + 5 * (shot.image - blurred)
    found = xray.register(spine, xray.View(image, shot.start), rng=0)
    assert found.verdict == "confident"
    assert shot.error(found).across < 0.3


def test_a_rough_flat_search_is_judged_where_it_ends(spine):
    shot = shoot(rotation=(3, -2, 4), shift=(6, 5, -8))
    limits = {"max_rotation": 8, "max_translation": 15, "rng": 0}
    best = xray.register(spine, shot.view, **limits)
    rough = xray.register(spine, shot.view, search=xray.Flat(12, 3, resolution=24), **limits)
    error = shot.error(rough)
    assert error.across > 2
    assert rough.verdict == "failed"
    assert rough.score < 0.6 * best.score
    assert np.linalg.norm(rough.uncertainty[:3]) > 0.5 * error.total


def test_another_metric_is_judged_where_it_ends(spine):
    """A steep shading, which no DRR has, pulls the correlation of intensities aside."""
    shot = shoot(screws=False)
    shaded = xray.View(shot.image + 4 * np.arange(320), shot.start)
    best, moved = (
        xray.register(spine, shaded, metric=m, rng=0) for m in ("gradient-correlation", "ncc")
    )
    error = shot.error(moved)
    assert shot.error(best).across < 0.3 < 1 < error.across
    assert moved.score < 0.9 * best.score
    assert np.linalg.norm(moved.uncertainty[:3]) > 0.5 * error.total
    assert error.across < 2 or moved.verdict != "confident"


def test_tracking_follows_a_jump_of_one_vertebra_after_a_dim_frame(spine):
    cameras = [at_vertebra(label, "lateral") for label in (3, 4, 4)]
    images = [
        radiograph(c, photons=n, rng=0) for c, n in zip(cameras, (200, 4000, 4000), strict=True)
    ]
    found = xray.track(spine, [xray.View(image, cameras[0]) for image in images], rng=0)
    assert max(error_of(true, f.cameras[0]) for true, f in zip(cameras, found, strict=True)) < 1
    assert found[1].verdict == "confident"


def test_tracking_goes_on_past_a_camera_that_misses(spine):
    shot = shoot()
    away = xray.View(shot.image, shot.start.moved(rigid([0, 0, 0], [900, 0, 0])))
    found = xray.track(spine, [shot.view, away, shot.view], rng=0)
    assert [frame.verdict for frame in found] == ["confident", "failed", "confident"]
    assert "misses the CT" in found[1].reason


@pytest.mark.parametrize("bone", ["uln", "rad"])
def test_tracking_follows_the_real_wrist_between_its_two_instants(data, shared_case, bone):
    cases = [shared_case("wrist", f"wrist-{bone}-{instant}-0") for instant in ("0002", "0099")]
    frames = [
        [
            xray.View(view.image, first.camera)
            for view, first in zip(case.views, cases[0].views, strict=True)
        ]
        for case in cases
    ]
    for case, found in zip(cases, xray.track(cases[0].ct, frames, rng=0), strict=True):
        assert xray.pose_error(case.true, found.cameras[0], case.points).total < 1
        assert found.verdict == "confident", found.reason


def test_a_flip_is_noticed_in_a_patient_who_lies_askew_in_the_ct(spine):
    askew = rigid([0, 6, 9], [0, 0, 0])
    ct = xray.Volume(spine.values, askew @ spine.world_from_index)
    shot = shoot(rotation=(0, 0, 0), shift=(3, 0, 4))
    view = xray.View(shot.image[:, ::-1], shot.start.moved(np.linalg.inv(askew)))
    assert "mirror image" in xray.register(ct, view, rng=0).reason
