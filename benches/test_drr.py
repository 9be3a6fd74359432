"""DRRs of the chest CT. Each round renders `COUNT`, so rates are `COUNT` × OPS."""

import itertools

import drr_peers
import numpy as np
import pytest
from reference import camera_around, ray_march, relative_rms
from swarmfit import xray
from swarmfit.xray.renderers.adapters import adapters

COUNT = 36
DIRECTIONS = [
    (0, 0, 0),
    (45, 0, 0),
    (90, 0, 0),
    (20, 0, 45),
    (0, 30, 0),
    (40, 40, 30),
    (0, 65, 0),
    (0, 75, 0),
    (45, 70, 10),
    (0, 90, 0),
]


def orbit(ct, count=COUNT, side=256):
    return [
        camera_around(ct.center, (angle, 0, 0), (side, side)) for angle in np.linspace(0, 35, count)
    ]


def error_of(images, ct, cameras, which):
    return max(relative_rms(images[i][::7, ::7], ray_march(ct, cameras[i], 7)) for i in which)


@pytest.mark.benchmark(
    group=f"{COUNT} DRRs of 256², orbit 0-35°, CPU", warmup=True, warmup_iterations=1
)
@pytest.mark.peers
class TestOrbit:
    def test_swarmfit(self, benchmark, chest):
        cameras = orbit(chest)
        images = benchmark(xray.render, chest, cameras, "cpu")
        print(f"\norbit: {error_of(images, chest, cameras, [0, 18, 35]):.3%} RMS")

    def test_swarmfit_one_at_a_time(self, benchmark, chest):
        cameras = orbit(chest)
        benchmark(lambda: [xray.render(chest, camera, "cpu") for camera in cameras])

    def test_swarmfit_tilted(self, benchmark, chest):
        tilts = np.random.default_rng(0).uniform(-8, 8, (COUNT, 2))
        cameras = [
            camera_around(chest.center, (angle, *tilt), (256, 256))
            for angle, tilt in zip(np.linspace(0, 35, COUNT), tilts, strict=True)
        ]
        images = benchmark(xray.render, chest, cameras, "cpu")
        print(f"\ntilted: {error_of(images, chest, cameras, [0, 18, 35]):.3%} RMS")

    def test_itk_siddon(self, benchmark, chest):
        render = drr_peers.itk_siddon(chest)
        images = benchmark.pedantic(lambda: [render(angle) for angle in range(COUNT)], rounds=2)
        # It draws the same picture, in its own units and orientation.
        ours = [
            xray.render(chest, camera_around(chest.center, (turn, 0, 0), (256, 256)))[0]
            for turn in (0, 180)
        ]
        flips = itertools.product(ours, (1, -1), (1, -1))
        assert (
            max(np.corrcoef(a[::i, ::j].ravel(), images[0].ravel())[0, 1] for a, i, j in flips)
            > 0.99
        )


@pytest.mark.benchmark(
    group=f"{COUNT} DRRs of 256², by direction, CPU", warmup=True, warmup_iterations=1
)
@pytest.mark.parametrize("angles", DIRECTIONS, ids=str)
def test_direction(benchmark, chest, angles):
    cameras = [
        camera_around(chest.center, np.add(angles, step / 10), (256, 256)) for step in range(COUNT)
    ]
    images = benchmark(xray.render, chest, cameras, "cpu")
    print(f"\n{angles}: {error_of(images, chest, cameras, [0]):.3%} RMS")


CHECKED = (0, 500, 999)


@pytest.fixture(scope="module")
def cameras(chest):
    if all(adapter.info["adapter_type"] == "CPU" for adapter in adapters()):
        pytest.skip("there is no hardware GPU")
    return orbit(chest, 1000, 200)


@pytest.fixture(scope="module")
def our_error(chest, cameras):
    return error_of(xray.render(chest, cameras, "gpu"), chest, cameras, CHECKED)


@pytest.mark.benchmark(
    group="1,000 DRRs of 200², orbit 0-35°, GPU", warmup=True, warmup_iterations=1
)
class TestGpu:
    def test_swarmfit_to_host(self, benchmark, chest, cameras, our_error):
        benchmark(xray.render, chest, cameras, "gpu")
        print(f"\nswarmfit: {our_error:.3%} RMS")

    @pytest.mark.parametrize("to", ["host", "device"])
    @pytest.mark.parametrize("quality", ["equal", "default"])
    def test_nanodrr(self, benchmark, chest, cameras, our_error, quality, to):
        draw = drr_peers.nanodrr(chest, cameras)
        for samples in range(64, 1025, 32) if quality == "equal" else [500]:
            error = error_of(draw(samples).cpu().numpy(), chest, cameras, CHECKED)
            if error <= our_error:
                break
        benchmark(lambda: draw(samples).cpu() if to == "host" else draw(samples))
        print(f"\nnanodrr with {samples} samples: {error:.3%} RMS")
