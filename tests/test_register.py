from typing import get_args

import numpy as np
import pytest
import swarmfit as sf
from reference import camera_around
from scenes import Shot, phantom, rigid, shoot, shoot_bent
from scipy import ndimage
from scipy.spatial.transform import Rotation
from swarmfit import xray
from swarmfit.xray.similarity import Metric


def register(ct, views, **settings):
    return xray.register(ct, views, **({"device": "cpu", "rng": 0} | settings))


def assert_right(shot, found, within=0.3):
    assert found.verdict == "confident", found.reason
    assert shot.error(found).across < within


def test_one_view_with_screws_is_registered(spine, device):
    shot = shoot()
    found = register(spine, [shot.view], device=device)
    assert_right(shot, found)
    assert found.polarities == ("bone-dark",)
    assert found.cameras[0].matrix == pytest.approx(shot.start.matrix @ found.world_from_ct)
    assert found.world_from_ct[:3, :3] @ found.world_from_ct[:3, :3].T == pytest.approx(np.eye(3))
    assert found.uncertainty.depth > 3 * found.uncertainty.right
    assert shot.error(found).along < 5 * found.uncertainty.depth + 0.2
    assert found.runners_up
    assert all(other.score < found.score and other.distance > 1 for other in found.runners_up)


def test_two_views_fix_the_depth_even_with_opposite_polarities(spine):
    front, side = shoot(), shoot((80, 0, 0))
    found = register(spine, [front.view, xray.View(-side.image, side.start)])
    assert_right(front, found)
    assert front.error(found).total < 0.2
    assert found.polarities == ("bone-dark", "bone-bright")


def test_a_far_start_is_captured(spine):
    shot = shoot((20, 0, 0), rotation=(22, -20, 24), shift=(45, 50, -70))
    assert_right(shot, register(spine, shot.view, max_rotation=35, max_translation=100))


FORMS = {
    "inverted": (lambda image: 1023 - image, "bone-bright"),
    "logarithm": (lambda image: -np.log(image + 5), "bone-bright"),
    "8 bits": (lambda image: (image / 4).astype(np.uint8), "bone-dark"),
    "tiny values": (lambda image: image * 1e-12, "bone-dark"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_xrays_form_changes_only_the_polarity(spine, form):
    shot, (change, polarity) = shoot(), FORMS[form]
    found = register(spine, xray.View(change(shot.image), shot.start))
    assert_right(shot, found)
    assert found.polarities == (polarity,)


@pytest.mark.parametrize("side", [96, 320, 1100])
@pytest.mark.parametrize("bone_only", [False, True])
def test_a_drr_without_noise_is_registered(spine, side, bone_only):
    shot = shoot(shape=(side, side))
    ct = (
        xray.Volume(spine.values.clip(100) - 100, spine.world_from_index, hounsfield=False)
        if bone_only
        else spine
    )
    assert_right(shot, register(ct, xray.View(xray.render(ct, shot.true, "cpu")[0], shot.start)))


def test_the_camera_may_be_mirrored_cropped_and_resized(spine):
    whole = shoot(shape=(400, 400))

    def follow(camera):
        flipped = xray.Camera.from_matrix(
            -3 * np.array([[-1, 0, 399], [0, 1, 0], [0, 0, 1]]) @ camera.matrix, (400, 400)
        )
        return flipped.cropped(60, 20, (300, 300)).resized((300, 150))

    image = whole.image[:, ::-1][60:360, 20:320].reshape(300, 150, 2).mean(axis=2)
    shot = Shot(image, follow(whole.true), follow(whole.start))
    assert_right(shot, register(spine, shot.view))


def test_the_pose_is_in_the_files_own_coordinates_however_it_is_stored(spine):
    shot = shoot()
    flip = np.array([[0, -1, 0, len(spine.values) - 1], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    stored = xray.Volume(spine.values[::-1].transpose(2, 0, 1), spine.world_from_index @ flip)
    assert_right(shot, register(stored, shot.view))


def test_masked_pixels_take_no_part(spine):
    shot, decoy = shoot(), shoot(shift=(-20, 0, -15))
    mask = np.indices(shot.image.shape)[0] > 190
    found = [
        register(spine, xray.View(np.where(mask, shot.image, other), shot.start, mask))
        for other in (decoy.image, np.nan)
    ]
    assert_right(shot, found[0], within=1)
    assert np.array_equal(found[0].world_from_ct, found[1].world_from_ct)


def test_the_cut_faces_of_an_8_bit_box_do_not_pull_the_fit(spine):
    shot, box = shoot(shift=(10, -10, 14)), spine.cropped(np.s_[70:112, 60:125, 68:134])
    ct = xray.Volume(
        ((box.values + 1000) / 12).astype(np.uint8), box.world_from_index, hounsfield=False
    )
    assert_right(shot, register(ct, shot.view, max_rotation=15, max_translation=30), within=0.5)


def test_contrast_agent_and_an_implant_that_the_xray_lacks_do_no_harm(spine):
    shot, values = shoot(), spine.values.copy()
    _, y, x = np.indices(values.shape, sparse=True)
    values[np.broadcast_to(np.hypot(y - 55, x - 108) < 9, values.shape)] = 420
    values[80:84, 100:104, 90:112] = 3000
    assert_right(shot, register(xray.Volume(values, spine.world_from_index), shot.view))


@pytest.mark.parametrize("fault", ["focal length", "distortion"])
def test_a_slightly_wrong_camera_still_gives_a_good_overlay(spine, fault):
    shot = shoot()
    offsets = np.indices(shot.image.shape) - 159.5
    scale = 1.02 if fault == "focal length" else 1 - 0.015 * (offsets**2).sum(axis=0) / 160**2
    found = register(
        spine,
        xray.View(
            ndimage.map_coordinates(shot.image, 159.5 + offsets * scale, order=1), shot.start
        ),
    )
    points = phantom()[1].points(4)[::50]
    shown = 159.5 + (shot.true.project(points) - 159.5) / (1.02 if fault == "focal length" else 1)
    assert found.verdict == "confident"
    assert np.abs(found.cameras[0].project(points) - shown).max() < 1


def test_identical_vertebrae_are_ambiguous(spine):
    one = spine.values[80:104]
    body = xray.Volume(
        np.tile(one, (14, 1, 1)), rigid([0, 0, 0], [0, 0, -120]) @ spine.world_from_index
    )
    found = register(body, shoot(body=body).view)
    assert found.verdict == "ambiguous"
    assert found.runners_up[0].score > 0.85 * found.score
    assert (
        found.runners_up[0].distance % 36 == pytest.approx(0, abs=2)
        or found.runners_up[0].distance % 36 > 34
    )


@pytest.mark.parametrize("image", ["blank", "noise", "upside down"])
def test_an_xray_that_nothing_fits_fails(spine, image):
    shot = shoot((90, 0, 0))
    images = {
        "blank": 0 * shot.image,
        "noise": np.random.default_rng(0).random(shot.image.shape),
        "upside down": shot.image[::-1, ::-1],
    }
    found = register(spine, xray.View(images[image], shot.start))
    assert found.verdict == "failed"
    assert np.isfinite([found.score, *found.uncertainty, *found.world_from_ct.ravel()]).all()


def test_the_limits_hold_and_a_truth_beyond_them_fails(spine):
    shot = shoot(rotation=(0, 0, 3), shift=(14, 0, 0))
    found = register(spine, shot.view, max_rotation=5, max_translation=10)
    assert found.verdict == "failed"
    assert np.abs(found.world_from_ct[:3, 3]).max() <= 10 + 1e-9
    assert (
        np.abs(Rotation.from_matrix(found.world_from_ct[:3, :3]).as_rotvec(degrees=True)).max()
        <= 5 + 1e-9
    )


def test_a_limit_of_zero_holds_the_rotation_fixed(spine):
    shot = shoot(rotation=(0, 0, 0))
    found = register(spine, shot.view, max_rotation=0)
    assert_right(shot, found)
    assert np.array_equal(found.world_from_ct[:3, :3], np.eye(3))


@pytest.mark.parametrize("metric", get_args(Metric))
def test_each_metric_registers(spine, metric):
    shot = shoot(screws=False)
    found = register(spine, shot.view, metric=metric)
    assert shot.error(found).across < 1
    assert found.verdict == "confident"


def test_the_flat_search_and_the_objective_find_the_pose(spine):
    shot = shoot(rotation=(3, -2, 4), shift=(6, 5, -8))
    limits = {"max_rotation": 8, "max_translation": 15, "device": "cpu"}
    flat = register(spine, shot.view, search=xray.Flat(200, 40, resolution=48), **limits)
    assert shot.error(flat).across < 1
    assert len({step.stage for step in flat.history}) == 1
    objective = xray.PoseObjective(spine, shot.view, resolution=48, **limits)
    best = sf.minimize(objective, objective.bounds, vectorized=True, maxfev=4000, rng=0)
    assert objective(best.x) == best.fun
    moved = shot.start.moved(objective.world_from_ct(best.x))
    assert xray.pose_error(shot.true, moved, phantom()[1].points(4)).across < 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_rotation": -1}, "max_rotation"),
        ({"max_translation": np.nan}, "max_translation"),
        ({"metric": "ssd"}, "unknown metric"),
        ({"device": "tpu"}, "unknown device"),
    ],
)
def test_bad_settings_are_named(spine, settings, message):
    with pytest.raises(ValueError, match=message):
        register(spine, shoot().view, **settings)


def test_bad_views_are_named(spine):
    shot = shoot()
    with pytest.raises(ValueError, match="misses the CT"):
        register(spine, xray.View(shot.image, camera_around((900, 0, 0), shape=(320, 320))))
    with pytest.raises(ValueError, match=r"shape \(320, 300\), but its camera has \(320, 320\)"):
        xray.View(shot.image[:, :300], shot.start)


def test_tracking_follows_flags_a_bad_frame_and_recovers_from_a_jump(spine):
    shifts = [(12, 0, 20), (14, 1, 17), (16, 2, 14), (18, 3, 11), (18, 3, -24), (20, 3, -26)]
    shots = [shoot(rotation=(6, n - 8, 5), shift=shift, rng=n) for n, shift in enumerate(shifts)]
    shots[2].image[:] = 0
    found = xray.track(spine, (shot.view for shot in shots), device="cpu", rng=0)
    assert found[2].verdict == "failed"
    for index in (0, 1, 3, 4, 5):
        assert_right(shots[index], found[index])
    assert found[1].history[-1].evaluations < found[0].history[-1].evaluations / 5


@pytest.mark.parametrize(
    ("scan", "axis"), [("phantom", (0, 1, 0)), ("lumbar", (0, 1, 0)), ("lumbar", (1, 0, 0))]
)
def test_two_views_place_each_vertebra_of_a_bent_spine(scan, axis, request):
    if scan == "phantom":
        (ct, labels), chain = phantom(), [2, 3, 4, 5, 6]
    else:
        ct, chain = request.getfixturevalue("lumbar"), [27, 28, 29, 30, 31]
        labels = xray.read_labels(request.getfixturevalue("data") / "ct/lumbar/labels.nii.gz")
    views, true = shoot_bent(ct, labels, chain, 5, axis)
    # On another grid: turned over, and twice as fine along one axis.
    finer = np.array([[0, 0, 0.5, -0.25], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    other_grid = xray.Labels(labels.values.repeat(2, axis=0).T, labels.world_from_index @ finer)
    found = xray.register_bones(ct, other_grid, views, labels=chain, device="cpu", rng=0)
    errors = [xray.pose_error(true[k], found[k].cameras[0], labels.points(k)).total for k in chain]
    assert max(errors) < 1
    assert "failed" not in [bone.verdict for bone in found.values()]
    assert found[chain[2]].verdict == "confident"


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("wrist", "wrist-rad-0002-0"),
        ("wrist", "wrist-mc2_mc3-0099-0"),
        ("simulated", "chest-far-1"),
        ("simulated", "lumbar-metal-4"),
        ("awkward", "lumbar-cropped-1"),
        ("awkward", "lumbar-flipped-0"),
    ],
)
def test_cases_on_real_data(shared_case, file, name):
    case = shared_case(file, name)
    found = register(case.ct, case.views, **case.limits)
    assert found.verdict == ("failed" if case.is_impossible else "confident")
    if not case.is_impossible:
        assert xray.pose_error(case.true, found.cameras[0], case.points).across < 0.5


@pytest.mark.parametrize("name", ["sagittal-lateral-0", "coronal-ap-1", "coronal-both-0"])
def test_real_edge_enhanced_scouts_are_placed_with_confidence(shared_case, name):
    case = shared_case("real", f"scout-{name}")
    found = register(case.ct, case.views)
    assert found.verdict == "confident", found.reason
    for camera, pixels in zip(found.cameras, case.pixels, strict=True):
        assert np.linalg.norm(camera.project(case.points) - pixels, axis=1).mean() < 1
