import numpy as np
import pytest
from reference import camera_around
from scenes import write_dicom
from swarmfit import xray

SHAPE, MIDDLE = (201, 301), np.array([150, 100])
LEFT, BACK, HEAD = 10 * np.eye(3)
POINTS = np.random.default_rng(0).uniform(-50, 50, (9, 3))
C_ARM = {
    "Modality": "XA",
    "PositionerPrimaryAngle": 30,
    "PositionerSecondaryAngle": -15,
    "DistanceSourceToDetector": 1100,
    "DistanceSourceToPatient": 750,
    "ImagerPixelSpacing": [0.3, 0.4],
}


def same(a, b):
    return np.allclose(a.project(POINTS), b.project(POINTS)) and a.shape == b.shape


def towards(camera, point):
    return tuple(np.sign((camera.project(point) - MIDDLE).round(6)))


@pytest.mark.parametrize("focal", [1500, -1500])
@pytest.mark.parametrize("scale", [1, -0.01])
def test_intrinsics_go_in_and_come_out(focal, scale):
    _, rotation, translation = camera_around((0, 0, 0), (30, 20, 10)).decompose((0, 0, 0))
    intrinsics = np.array([[focal, 2, 140], [0, 1400, 90], [0, 0, 1]])
    camera = xray.Camera.from_intrinsics(scale * intrinsics, rotation, translation, SHAPE)
    for got, wanted in zip(
        camera.decompose((0, 0, 0)), (intrinsics, rotation, translation), strict=True
    ):
        assert got == pytest.approx(wanted, abs=1e-6)


def test_the_camera_follows_a_crop_and_a_resize():
    camera = xray.Camera.aimed("ap", (0, 0, 0), (200, 300), (0.5, 0.7))
    pixels = camera.project(POINTS)
    followed = camera.cropped(20, 50, (100, 120)).resized((50, 30))
    assert followed.project(POINTS) == pytest.approx((pixels - [50, 20] + 0.5) / [4, 2] - 0.5)


@pytest.mark.parametrize(
    ("view", "source", "rightwards"),
    [
        ("ap", -BACK, LEFT),
        ("PA", BACK, LEFT),
        ("lateral", -LEFT, BACK),
        ("right-lateral", LEFT, -BACK),
    ],
)
def test_standard_views_have_the_head_up(view, source, rightwards):
    camera = xray.Camera.aimed(view, (0, 0, 0), SHAPE, 0.5)
    assert camera.source == pytest.approx(70 * source, abs=1e-9)
    assert camera.project(rightwards + HEAD) - MIDDLE == pytest.approx(
        np.array([1, -1]) * 20 * 1020 / 700
    )


def test_lao_and_cranial_move_the_detector_to_the_left_and_the_head():
    camera = xray.Camera.from_c_arm((0, 0, 0), SHAPE, 0.5, primary=30, secondary=20)
    assert -camera.source / 700 == pytest.approx([0.4698, -0.8138, 0.3420], abs=1e-4)


def test_the_emitter_lies_on_its_sphere_and_shifts_and_turns():
    def emitter(**pose):
        return xray.Camera.from_emitter(
            (0, 0, 0), SHAPE, 1, **({"theta": 90, "phi": 90, "radius": 510} | pose)
        )

    assert emitter(theta=0, phi=60).source == pytest.approx([510 * 0.75**0.5, 0, 255])
    assert emitter(shift_x=10, shift_y=-5).project((0, 0, 0)) - MIDDLE == pytest.approx([-20, 10])
    assert (towards(emitter(), HEAD), towards(emitter(gamma=90), HEAD)) == ((0, -1), (-1, 0))


@pytest.mark.parametrize(
    ("matrix", "shape", "message"),
    [
        (np.ones((3, 4)), SHAPE, "singular"),
        (np.zeros((3, 4)), SHAPE, "singular"),
        (np.eye(4), SHAPE, r"shape \(3, 4\)"),
        (np.full((3, 4), np.nan), SHAPE, "NaN"),
        (np.eye(3, 4), (0, 5), "rows, columns"),
        (np.eye(3, 4), (9000, 5), "limit of 8192"),
    ],
)
def test_a_bad_camera_is_refused(matrix, shape, message):
    with pytest.raises(ValueError, match=message):
        xray.Camera.from_matrix(matrix, shape)


@pytest.fixture
def from_tags(tmp_path):
    def read(tags, **given):
        return xray.read_dicom_camera(
            write_dicom(tmp_path / "x.dcm", np.zeros(SHAPE), **tags), (0, 0, 0), **given
        )

    return read


def test_xa_tags_give_the_c_arm(from_tags):
    def arm(primary):
        return xray.Camera.from_c_arm(
            (0, 0, 0),
            SHAPE,
            (0.3, 0.4),
            primary=primary,
            secondary=-15,
            source_to_detector=1100,
            source_to_isocenter=750,
        )

    assert same(from_tags(C_ARM), arm(30))
    assert same(from_tags(C_ARM | {"PositionerPrimaryAngleIncrement": [0, 2, 5]}, frame=2), arm(35))
    assert same(from_tags(C_ARM | {"PositionerPrimaryAngleIncrement": 2}, frame=4), arm(38))
    assert same(from_tags(C_ARM, PositionerPrimaryAngle=0), arm(0))


@pytest.mark.parametrize(
    ("orientation", "left", "head"),
    [(None, (1, 0), (0, -1)), (["R", "F"], (-1, 0), (0, -1)), (["H", "LP"], (0, 1), (1, 0))],
)
def test_dx_tags_give_the_view_and_its_orientation(from_tags, orientation, left, head):
    tags = {
        "Modality": "DX",
        "ViewPosition": "AP",
        "PatientOrientation": orientation,
        "BodyPartThickness": 200,
    }
    camera = from_tags(
        tags
        | {
            "DistanceSourceToDetector": 1100,
            "DistanceSourceToPatient": 1050,
            "ImagerPixelSpacing": [0.2, 0.2],
        }
    )
    assert camera.source == pytest.approx([0, -950, 0], abs=1e-9)
    assert (towards(camera, LEFT), towards(camera, HEAD)) == (left, head)


@pytest.mark.parametrize(
    ("position", "gantry", "couch", "source", "rightwards", "upwards"),
    [
        ("HFS", 0, 0, -BACK, LEFT, HEAD),
        ("HFS", 90, 0, LEFT, BACK, HEAD),
        ("FFP", 0, 0, BACK, LEFT, -HEAD),
        ("HFDL", 0, 0, -LEFT, -BACK, HEAD),
        ("HFS", 90, 90, -HEAD, BACK, LEFT),
    ],
)
def test_rtimage_tags_follow_iec_61217(
    from_tags, position, gantry, couch, source, rightwards, upwards
):
    tags = {
        "Modality": "RTIMAGE",
        "RadiationMachineSAD": 1000,
        "RTImageSID": 1500,
        "ImagePlanePixelSpacing": [0.5, 0.5],
    }
    camera = from_tags(
        tags | {"PatientPosition": position, "GantryAngle": gantry, "PatientSupportAngle": couch}
    )
    assert camera.source == pytest.approx(100 * source, abs=1e-9)
    assert camera.project(rightwards + 2 * upwards) - MIDDLE == pytest.approx([30, -60])


def test_a_real_rtimage_puts_its_isocenter_in_the_middle(data):
    camera = xray.read_dicom_camera(data / "xray-dicom/RTIMAGE_portal.dcm")
    assert camera.project([(0, 0, 0), LEFT]) == pytest.approx(
        np.array([[511.5, 383.5], [549.8, 383.5]]), abs=0.1
    )


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        (
            "XA_multiframe_jpeg",
            {
                "ImagerPixelSpacing": 0.4,
                "DistanceSourceToDetector": 1000,
                "DistanceSourceToPatient": 700,
            },
        ),
        ("CR_chest_mono1_j2k", {"ImagerPixelSpacing": 0.2, "DistanceSourceToPatient": 1950}),
    ],
)
def test_missing_tags_of_real_files_are_listed_and_can_be_given(data, name, missing):
    path = data / f"xray-dicom/{name}.dcm"
    with pytest.raises(ValueError, match=f"lacks {', '.join(missing)}:"):
        xray.read_dicom_camera(path, (0, 0, 0))
    assert (
        xray.read_dicom_camera(path, (0, 0, 0), **missing).shape == xray.read_radiograph(path).shape
    )


@pytest.mark.parametrize(
    ("view", "side"),
    [("ap", (0, -1, 0)), ("pa", (0, 1, 0)), ("lateral", (-1, 0, 0)), ("right-lateral", (1, 0, 0))],
)
def test_each_named_view_has_its_source_on_the_documented_side(view, side):
    assert xray.Camera.aimed(view, (0, 0, 0), (64, 64), 1).source == pytest.approx(
        np.multiply(side, 700), abs=1e-6
    )


@pytest.mark.parametrize("views", [2, 3])
def test_points_are_triangulated_whatever_the_matrices_scales(views):
    points = np.random.default_rng(0).uniform(-80, 80, (9, 3))
    cameras = [
        xray.Camera.from_c_arm((5, 0, 9), (300, 200), 0.7, primary=40 * n, secondary=n)
        for n in range(views)
    ]
    pixels = np.array([camera.project(points) for camera in cameras])
    scaled = [
        xray.Camera.from_matrix(c.matrix * (-1e3) ** n, c.shape) for n, c in enumerate(cameras)
    ]
    assert xray.triangulate(scaled, pixels) == pytest.approx(points)
    assert xray.triangulate(cameras, pixels[:, 0]) == pytest.approx(points[0])
    assert xray.triangulate(scaled, pixels + 0.5) == pytest.approx(
        xray.triangulate(cameras, pixels + 0.5)
    )


def test_what_cannot_be_triangulated_is_refused():
    ap, pa, side = (
        xray.Camera.aimed(view, (0, 0, 0), (65, 65), 1) for view in ("ap", "pa", "lateral")
    )
    for cameras, pixels, message in [
        ([ap], [[32, 32]], "two or more"),
        ([ap, side], [[32, 32]], "shape"),
        ([ap, side], [[32, 32], [np.nan, 0]], "NaN"),
        ([ap, pa], [[32, 32], [32, 32]], "depth"),
        ([ap, ap], [[0, 0], [60, 60]], "depth"),
    ]:
        with pytest.raises(ValueError, match=message):
            xray.triangulate(cameras, pixels)


@pytest.mark.parametrize(("pincushion", "s_curve"), [(0.035, 2), (-0.1, 5), (0.1, -5)])
def test_a_distortion_is_undone_by_the_rays_and_follows_a_crop_and_a_resize(pincushion, s_curve):
    plain = camera_around((0, 0, 0), (20, 10, 5), (200, 300))
    camera = xray.Camera(
        plain.matrix, plain.shape, xray.Distortion((149.5, 99.5), (150, 150), pincushion, s_curve)
    )
    points = np.random.default_rng(0).uniform(-250, 250, (200, 3))
    pixels = camera.project(points)
    assert np.cross(camera.rays(pixels), points - camera.source) == pytest.approx(
        0 * points, abs=1e-6
    )
    assert camera.cropped(10, 20, (50, 50)).project(points) == pytest.approx(pixels - [20, 10])
    assert camera.resized((100, 600)).project(points) == pytest.approx(
        (pixels + 0.5) * [2, 0.5] - 0.5
    )
    at_rim = camera.source + 700 * camera.rays([299.5, 99.5])
    wanted = 150 * (1 - pincushion - 1j * np.radians(s_curve))
    assert plain.project(at_rim) == pytest.approx([149.5 + wanted.real, 99.5 + wanted.imag])


def test_a_wrong_focal_length_counts_along_the_beam_alone():
    near, far = (camera_around((0, 0, 0), source=700 * n, sdd=1020 * n) for n in (1, 1.1))
    error = xray.pose_error(near, far, np.random.default_rng(0).uniform(-20, 20, (50, 3)))
    assert error.across < 0.05
    assert error.along == pytest.approx(70, abs=0.5)
