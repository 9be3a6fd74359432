"""Views with no camera or a rough one, and exact cameras with no start."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from reference import camera_around
from scenes import Shot, phantom, rigid, shoot, write_dicom
from swarmfit import xray
from swarmfit.xray.registration.attenuation import couch
from swarmfit.xray.registration.description import describe
from swarmfit.xray.registration.moving import MovingVolume

SPACING = 290 / 320


def flipped(shot):
    flip = np.array([[-1, 0, shot.image.shape[1] - 1], [0, 1, 0], [0, 0, 1]])
    true, start = (xray.Camera(flip @ each.matrix, each.shape) for each in (shot.true, shot.start))
    return Shot(shot.image[:, ::-1], true, start)


def through(true, body=None, photons=4000):
    drr = xray.render(body or phantom()[0], true)[0]
    return Shot(xray.simulate_radiograph(drr, true, photons=photons, rng=0), true, true)


def assert_right(shot, found, view=0, within=0.3):
    assert found.verdict == "confident", found.reason
    assert shot.error(found, view).across < within


@pytest.mark.parametrize(
    ("angles", "mirrored", "sign", "spacing"),
    [
        ((0, 0, 0), False, 1, None),
        ((95, 20, 130), True, 1, SPACING),
        ((200, -12, 270), True, -1, None),
        ((300, 36, 45), False, -1, SPACING),
    ],
)
def test_a_view_with_no_camera_is_placed(spine, angles, mirrored, sign, spacing):
    shot = flipped(shoot(angles)) if mirrored else shoot(angles)
    found = xray.register(spine, xray.View(sign * shot.image, pixel_spacing=spacing), rng=0)
    assert_right(shot, found)
    assert found.views[0].mirrored == mirrored
    assert found.views[0].description[:14] == describe(shot.true, spine.center)[:14]
    assert found.polarities == ("bone-dark" if sign > 0 else "bone-bright",)
    assert found.cameras[0].distortion is None
    # The world is the camera's own, and its depth is as unsure as the focal length.
    assert found.world_from_ct @ [*found.cameras[0].source, 1] == pytest.approx(
        [0, 0, 0, 1], abs=1e-6
    )
    assert found.uncertainty.depth > 3
    assert shot.error(found).along < 4 * found.uncertainty.depth


@pytest.mark.parametrize("detector", [175, 640])
def test_the_field_may_be_narrow_or_wide(spine, detector):
    shot = through(
        camera_around(phantom()[1].center_of(4), (40, 5, 20), (400, 400), detector), photons=1e5
    )
    assert_right(shot, xray.register(spine, xray.View(shot.image), rng=0), within=0.5)


@pytest.mark.parametrize("spacing", [1e-6, 0.3, 900])
def test_a_wrong_pixel_spacing_is_recovered_from(spine, spacing):
    shot = shoot()
    assert_right(shot, xray.register(spine, xray.View(shot.image, pixel_spacing=spacing), rng=0))


def test_pixels_need_not_be_square(spine):
    shot = through(shoot((30, 0, 50)).true.resized((320, 220)))
    view = xray.View(shot.image, pixel_spacing=(290 / 320, 290 / 220))
    assert_right(shot, xray.register(spine, view, rng=0))


def test_any_part_of_a_long_ct_is_found():
    parts = [xray.spine_phantom(seed)[0] for seed in (1, 2)]
    ct = xray.Volume(
        np.concatenate([phantom()[0].values, *(p.values for p in parts)]), parts[0].world_from_index
    )
    for height in (0, 540):
        shot = through(camera_around((0, 20, height), (70, 15, 200), (320, 320), 280), ct)
        found = xray.register(ct, xray.View(shot.image), rng=0)
        assert found.verdict == "confident"
        assert xray.pose_error(shot.true, found.cameras[0], [(0, 20, height)]).across < 0.3


def test_a_ct_in_the_wrong_unit_is_refused(spine):
    huge = xray.Volume(spine.values, np.diag([1000, 1000, 1000, 1]) @ spine.world_from_index)
    with pytest.raises(ValueError, match="voxels' sizes are in mm"):
        xray.register(huge, xray.View(shoot().image))


@pytest.mark.parametrize("shape", [(16, 16), (17, 400), (64, 48)])
@pytest.mark.parametrize("box", [np.s_[80:90, 90:100, 95:105], np.s_[0:3, 0:40, 0:40]])
def test_a_tiny_ct_or_xray_gets_a_result(spine, shape, box):
    part = spine.cropped(box)
    ct = xray.Volume(part.values + 1000, part.world_from_index, hounsfield=False)
    found = xray.register(ct, xray.View(np.zeros(shape)), rng=0)
    assert found.verdict == "failed"
    assert np.isfinite([*found.uncertainty, *found.cameras[0].matrix.ravel()]).all()


def test_two_distorted_views_triangulate_with_no_calibration(spine):
    cameras = [
        replace(
            camera_around((5, 20, 10), angles, (384, 384), 300, source, sdd),
            distortion=xray.Distortion((191.5, 191.5), (192, 192), pincushion, s_curve),
        )
        for angles, source, sdd, pincushion, s_curve in [
            ((10, 5, 30), 620, 950, 0.03, -1.5),
            ((85, -10, 200), 780, 1120, 0.015, 2.0),
        ]
    ]
    found = xray.register(spine, [xray.View(through(camera).image) for camera in cameras], rng=0)
    assert found.verdict == "confident"
    points = np.concatenate([phantom()[1].points(label)[::500] for label in (2, 4, 6)])
    pixels = [camera.project(points) for camera in cameras]
    assert xray.triangulate(found.cameras, pixels) == pytest.approx(points, abs=0.4)
    for true, camera in zip(cameras, found.cameras, strict=True):
        assert camera.distortion.pincushion == pytest.approx(true.distortion.pincushion, abs=0.005)
        assert camera.distortion.s_curve == pytest.approx(true.distortion.s_curve, abs=0.3)
        focals = [each.decompose(spine.center)[0][1, 1] for each in (true, camera)]
        assert focals[1] == pytest.approx(focals[0], rel=0.1)


def test_an_exact_cameras_distortion_is_obeyed(spine):
    distortion = xray.Distortion((159.5, 159.5), (160, 160), 0.04, 3.0)
    shot = through(replace(shoot().true, distortion=distortion))
    found = xray.register(
        spine, xray.View(shot.image, replace(shoot().start, distortion=distortion)), rng=0
    )
    assert_right(shot, found)
    assert shot.error(found, label=6).across < 0.3
    assert found.cameras[0].distortion == distortion


def test_rough_cameras_that_are_right_are_kept(spine):
    shots = [shoot(), shoot((80, 0, 0))]
    found = xray.register(spine, [xray.View(s.image, s.start, exact=False) for s in shots], rng=0)
    assert found.world_from_ct == pytest.approx(rigid((6, -8, 5), (12, -15, 22)), abs=0.15)
    assert all(shot.error(found, view).total < 0.2 for view, shot in enumerate(shots))


@pytest.mark.parametrize("fault", ["wheeled", "other side", "mirrored", "focal length", "misses"])
def test_a_wrong_hint_is_recovered_from(spine, fault):
    front, side = shoot(), shoot((80, 0, 0))
    hint = {
        "wheeled": side.start.moved(rigid([3, 0, 4], [5, 0, 14])),
        "other side": side.start.moved(rigid([0, 0, 180], [0, 0, 0])),
        "mirrored": flipped(side).start,
        "focal length": camera_around(
            phantom()[1].center_of(4), (80, 0, 0), (320, 320), 290, 1000, 1450
        ),
        "misses": side.start.moved(rigid([0, 0, 0], [0, 0, 900])),
    }[fault]
    found = xray.register(spine, [xray.View(side.image, hint, exact=False), front.view], rng=0)
    assert_right(side, found, 0)
    assert_right(front, found, 1)
    assert not found.views[0].mirrored
    assert found.cameras[1].matrix == pytest.approx(front.start.matrix @ found.world_from_ct)
    assert side.error(found).along < 60


def test_a_hint_saves_the_search_from_all_sides(spine):
    ct, shot = xray.Volume(spine.values, spine.world_from_index), shoot()
    assert_right(shot, xray.register(ct, xray.View(shot.image, shot.start, exact=False), rng=0))
    assert not MovingVolume.of(ct).prepared


def test_what_is_prepared_serves_later_xrays_and_goes_with_the_ct(spine):
    ct, view = xray.Volume(spine.values, spine.world_from_index), xray.View(shoot().image)
    first = xray.register(ct, view, rng=0)
    templates = list(MovingVolume.of(ct).prepared.values())
    assert np.array_equal(xray.register(ct, view, rng=0).world_from_ct, first.world_from_ct)
    assert list(MovingVolume.of(ct).prepared.values()) == templates
    prepared = weakref.ref(MovingVolume.of(ct))
    del ct
    gc.collect()
    assert prepared() is None


def test_a_symmetric_patient_has_a_mirror_twin(spine):
    half = spine.values[..., :100]
    ct = xray.Volume(np.concatenate([half, half[..., ::-1]], axis=2), spine.world_from_index)
    found = xray.register(ct, xray.View(shoot(body=ct).image), rng=0)
    assert found.verdict == "ambiguous"
    assert "mirror twin" in found.reason


@pytest.mark.parametrize("image", ["blank", "noise", "another patient"])
def test_a_view_that_nothing_fits_fails_by_itself(spine, image):
    images = {
        "blank": np.zeros((200, 260)),
        "noise": np.random.default_rng(0).random((200, 260)),
        "another patient": np.kron(np.random.default_rng(0).random((20, 26)), np.ones((10, 10))),
    }
    found = xray.register(spine, [xray.View(shoot().image), xray.View(images[image])], rng=0)
    assert [found.verdict, *(view.verdict for view in found.views)] == [
        "failed",
        "confident",
        "failed",
    ]
    assert found.reason.startswith("View 2")
    assert np.isfinite([found.score, *found.uncertainty, *found.cameras[1].matrix.ravel()]).all()


@pytest.mark.parametrize("views", [1, 2])
def test_exact_cameras_find_a_ct_that_lies_anywhere(spine, views):
    shots, far = [shoot(), shoot((70, 0, 0))][:views], rigid([100, -60, 80], [60, 90, -140])
    given = [xray.View(shot.image, shot.true.moved(np.linalg.inv(far))) for shot in shots]
    for start in ("anywhere", far @ rigid([5, 5, 5], [10, 10, 10])):
        found = xray.register(spine, given, start=start, rng=0)
        assert_right(shots[0], found)
        assert found.world_from_ct == pytest.approx(far, abs=2 if views == 1 else 0.3)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("everywhere", "anywhere"),
        (np.eye(3), "shape"),
        (2 * np.eye(4), "rigid"),
        (np.diag([-1, 1, 1, 1]), "rigid"),
    ],
)
def test_a_bad_start_is_named(spine, start, message):
    with pytest.raises(ValueError, match=message):
        xray.register(spine, shoot().view, start=start)


@pytest.mark.parametrize("has_wrong_hint", [False, True])
def test_a_sequence_keeps_the_camera_that_its_first_frame_gave(spine, has_wrong_hint):
    hint = xray.Camera.aimed("pa", spine.center, (320, 320), SPACING) if has_wrong_hint else None
    shots = [shoot(shift=(12 + 3 * n, -15, 22), rng=n) for n in range(3)]
    found = xray.track(spine, [xray.View(shot.image, hint) for shot in shots], rng=0)
    for shot, frame in zip(shots, found, strict=True):
        assert_right(shot, frame)
    assert np.linalg.norm(found[2].center_shift - found[0].center_shift) == pytest.approx(
        6, abs=0.5
    )


def test_a_file_gives_as_much_geometry_as_its_tags(tmp_path, spine):
    shot, far = shoot(), rigid([0, 0, 0], [300, -200, 900])
    tags = {"Modality": "XA"}

    def read():
        return xray.read_view(write_dicom(tmp_path / "a.dcm", shot.image, **tags))

    assert (read().camera, read().pixel_spacing) == (None, None)
    tags |= {"ImagerPixelSpacing": [0.90625, 0.90625], "DistanceSourceToDetector": 1020}
    assert (read().camera, read().pixel_spacing) == (None, (0.90625, 0.90625))
    tags |= {
        "PositionerPrimaryAngle": 180,
        "PositionerSecondaryAngle": 0,
        "DistanceSourceToPatient": 700,
        "PatientOrientation": ["L", "F"],
    }
    ct = xray.Volume(spine.values, far @ spine.world_from_index)
    found = xray.register(ct, read(), rng=0)
    assert (found.verdict, read().exact) == ("confident", False)
    assert np.linalg.norm(found.center_shift) < 60
    assert not MovingVolume.of(ct).prepared


@pytest.mark.parametrize(
    ("angles", "words"),
    [
        ((0, 0, 0), "from the front"),
        ((90, 12, 0), "from the left, 12° cranial"),
        ((-70, 0, 0), "from the right, 20° towards the front"),
        ((180, -8, -90), "from the back, 8° caudal, 90° turned clockwise"),
    ],
)
def test_a_view_is_described(angles, words):
    camera = camera_around((0, 0, 0), angles)
    assert describe(camera, np.zeros(3)) == words
    if "clockwise" in words:
        assert camera.project((0, 0, 10))[0] > camera.project((0, 0, 0))[0] + 1


def test_the_couch_is_left_out_and_the_body_is_not(spine):
    values = np.pad(spine.values, [(0, 0), (0, 30), (0, 0)], constant_values=-1000)
    plain = MovingVolume(xray.Volume(values, spine.world_from_index))
    values[:, 134:138] = values[:, 150:160] = 600
    on_couch = MovingVolume(xray.Volume(values, spine.world_from_index))
    camera = camera_around((0, 0, 0), (90, 0, 0), (100, 100), 600).matrix[None]
    wanted, got = (each.renderer(3).render(camera, (100, 100)) for each in (plain, on_couch))
    assert got.sum() == pytest.approx(wanted.sum(), rel=0.05)
    has_bone = spine.reduced((3, 3, 3), plain.window.bone).values > 0
    assert not couch(spine, plain.window, (3, 3, 3))[has_bone].any()


@pytest.mark.parametrize("name", ["neck", "chest"])
def test_most_of_a_real_couch_is_left_out(data, name):
    folder, furthest_back = {"neck": ("neck-phantom", 0.64), "chest": ("chest", 1.0)}[name]
    ct = xray.read_volume(data / "ct" / folder / "ct.nii.gz")
    rows = np.linalg.solve(
        ct.world_from_index, np.insert(MovingVolume(ct).sample_points, 3, 1, 1).T
    )[1]
    assert np.mean((rows > furthest_back * 512) | (rows < 70)) < 0.08


def test_no_rib_of_a_thin_chest_is_taken_for_the_couch(data, chest):
    labels, factors = xray.read_labels(data / "ct/chest/labels.nii.gz"), (2, 7, 7)
    is_rib = np.isin(labels.values[::2, ::7, ::7], range(92, 116))
    assert is_rib.any()
    assert not couch(chest, MovingVolume.of(chest).window, factors)[is_rib].any()
