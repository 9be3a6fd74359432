import numpy as np
import pytest
from reference import camera_around, ray_march, relative_rms, unit_rays
from scenes import rigid
from swarmfit import xray
from swarmfit.xray.renderers import gpu as gpu_kernel
from swarmfit.xray.renderers import resolve_device

DIRECTIONS = [
    (0, 0, 0),
    (45, 0, 0),
    (90, 0, 30),
    (200, 35, 45),
    (45, 35.3, 0),
    (10, 72, -20),
    (0, -90, 0),
]
BLOBS = [((5, -8, 3), 7.0, 1.0), ((-12, 6, -10), 5.0, 2.0)]


def grid(shape, spacing, placement=None):
    matrix = np.diag([*spacing, 1.0])
    matrix[:3, 3] = -np.multiply(spacing, np.subtract(shape, 1)) / 2
    return matrix if placement is None else placement @ matrix


def blobs(shape=(60, 90, 80), spacing=(1.3, 0.8, 0.9), placement=None):
    matrix = grid(shape, spacing, placement)
    points = np.moveaxis(np.indices(shape), 0, -1) @ matrix[:3, :3].T + matrix[:3, 3]
    values = sum(
        peak * np.exp(-((points - at) ** 2).sum(-1) / (2 * sigma**2)) for at, sigma, peak in BLOBS
    )
    return xray.Volume(values, matrix, hounsfield=False)


def blob_integrals(camera):
    rays = unit_rays(camera, (0, 0, 0))
    misses = [np.linalg.norm(np.cross(rays, at - camera.source), axis=-1) for at, _, _ in BLOBS]
    return sum(
        peak * sigma * np.sqrt(2 * np.pi) * np.exp(-(miss**2) / (2 * sigma**2))
        for miss, (_, sigma, peak) in zip(misses, BLOBS, strict=True)
    )


SHEAR = np.eye(4) + np.outer([0, 0.33, 0, 0], [1, 0, 0, 0])
PLACEMENTS = {
    "plain": np.eye(4),
    "RAS": np.diag([-1.0, -1, 1, 1]),
    "permuted and mirrored": np.eye(4)[[1, 0, 2, 3]],
    "oblique": rigid([25, -40, 10], [0, 0, 0]),
    "sheared": SHEAR,
}


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_gaussians_give_their_analytic_integrals_however_they_are_stored(placement, device):
    cameras = [camera_around((0, 0, 0), angles, (50, 70), 130) for angles in DIRECTIONS]
    images = xray.render(blobs(placement=PLACEMENTS[placement]), cameras, device)
    assert images.shape == (len(cameras), 50, 70)
    assert images.dtype == np.float32
    for image, camera in zip(images, cameras, strict=True):
        assert relative_rms(image, blob_integrals(camera)) < 0.0015


def test_a_beam_of_140_degrees_is_right(device):
    camera = camera_around((0, 0, 0), (30, 20, 10), (80, 80), detector=5500, source=36, sdd=1000)
    volume = blobs()
    assert relative_rms(xray.render(volume, camera, device)[0], ray_march(volume, camera)) < 0.002


@pytest.mark.parametrize(("hu", "mu"), [(0, 0.02), (3000, 0.08), (-500, 0.01)])
@pytest.mark.parametrize("padding", [-1000, -2048, -3024])
def test_attenuation_is_physical_and_padding_is_air(hu, mu, padding, device):
    values = np.pad(np.full((40, 50, 40), hu), 6, constant_values=padding)
    camera = camera_around((0, 0, 0), shape=(21, 21), detector=30)
    image = xray.render(xray.Volume(values, grid(values.shape, (1, 2, 1))), camera, device)[0]
    assert image == pytest.approx(mu * 100 / unit_rays(camera, (0, 0, 0))[..., 1], rel=1e-3)


@pytest.mark.parametrize("scale", [1, -1, 1e-9, -3e7])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("bead", [(10, 12, 14), (4, 20, 7)])
def test_a_bead_lands_where_the_matrix_says(scale, mirrored, bead, device):
    values = np.zeros((21, 25, 29))
    values[bead] = 1
    volume = xray.Volume(values, grid(values.shape, (1, 1, 1)), hounsfield=False)
    matrix = camera_around((0, 0, 0), (20, 10, 5), (200, 300), 70).matrix
    flip = np.array([[-1, 0, 280], [0, 1, 9], [0, 0, 1]]) if mirrored else np.eye(3)
    camera = xray.Camera.from_matrix(scale * flip @ matrix, (200, 300))
    image = xray.render(volume, camera, device)[0]
    centroid = (np.indices(image.shape) * image).sum(axis=(1, 2))[::-1] / image.sum()
    assert centroid == pytest.approx(camera.project(volume.world_points(bead)), abs=0.1)


@pytest.mark.parametrize("angles", DIRECTIONS, ids=str)
@pytest.mark.parametrize("scan", ["chest", "lumbar"])
def test_real_ct_matches_the_ray_marcher(scan, angles, gpu, request):
    ct = request.getfixturevalue(scan)
    camera = camera_around(ct.center, angles, (256, 256))
    wanted = ray_march(ct, camera, stride=7)
    for device in ("cpu", gpu):
        assert relative_rms(xray.render(ct, camera, device)[0, ::7, ::7], wanted) < 0.0025


def test_an_image_in_bands_equals_its_parts(device, monkeypatch):
    monkeypatch.setattr(gpu_kernel, "_MAX_SAMPLES", 2**22)
    volume, camera = blobs(), camera_around((0, 0, 0), (40, 10, 20), (600, 520), 110)
    whole = xray.render(volume, [camera] * 2, device)
    part = xray.render(volume, camera.cropped(200, 130, (150, 210)), device)[0]
    assert relative_rms(whole[1, 200:350, 130:340], part) < 3e-4


def test_many_cameras_keep_their_order(device, monkeypatch):
    monkeypatch.setattr(gpu_kernel, "_MAX_SAMPLES", 2**18)
    volume = blobs()
    cameras = [camera_around((0, 0, 0), (9 * n, 0, 0), (24, 24), 110) for n in range(23)]
    alone = [xray.render(volume, camera, device)[0] for camera in cameras]
    assert np.array_equal(xray.render(volume, cameras, device), alone)


@pytest.mark.parametrize("aim", [(400, 0, 0), (0, 0, -250), (130, 0, 130)])
def test_a_camera_that_misses_is_an_error(aim):
    cameras = [camera_around(target, detector=150) for target in ((0, 0, 0), aim)]
    with pytest.raises(ValueError, match=r"^camera 1 misses the CT"):
        xray.render(blobs(), cameras)


def test_auto_takes_the_cpu_without_looking_for_a_gpu(python):
    code = """
import sys, scenes
from swarmfit import xray
xray.register(scenes.phantom()[0], scenes.shoot().view, rng=0)
print("wgpu" in sys.modules)
"""
    assert resolve_device("auto") == "cpu"
    assert python(code) == "False"


def test_arrays_need_no_extra_and_files_name_it(python):
    code = """
import sys
sys.modules.update(dict.fromkeys(["wgpu", "SimpleITK", "pydicom", "matplotlib"]))
import scenes
from swarmfit import xray
print(xray.register(scenes.phantom()[0], scenes.shoot().view, rng=0).verdict)
try: xray.read_volume(".")
except ModuleNotFoundError as error: print(error)
"""
    verdict, message = python(code).splitlines()
    assert verdict == "confident"
    assert 'pip install ".[xray]"' in message
