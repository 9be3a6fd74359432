"""Registration on fresh cases: accuracy, verdicts, memory, and time in DRRs of ITK's Siddon caster.

`SWARMFIT_SEEDS=2020:2023` picks other cases.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import drr_peers
import numpy as np
import pytest
import uncalibrated
from cases import KINDS, POSSIBLE, make_case, radiograph
from patients import FILES, labels_of, patient, scan
from reference import camera_around
from scenes import rigid, shoot_bent, write_volume
from scipy import ndimage
from swarmfit import xray

SEEDS = range(*map(int, os.environ.get("SWARMFIT_SEEDS", "2020:2023").split(":")))


@pytest.fixture(scope="module")
def itk_seconds(chest):
    render, seconds = drr_peers.itk_siddon(chest), []
    for angle in range(0, 36, 3):
        began = time.perf_counter()
        render(angle)
        seconds.append(time.perf_counter() - began)
    return np.median(seconds)


def unprepared(ct):
    return xray.Volume(ct.values, ct.world_from_index, ct.hounsfield)


@pytest.mark.parametrize("kind", KINDS)
def test_fresh_cases(data, itk_seconds, kind):
    rows = []
    for case in (make_case(data, name, kind, seed) for name in FILES for seed in SEEDS):
        found = xray.register(unprepared(case.ct), case.views, rng=0, **case.limits)
        rows.append((case.error(found), found.verdict == "confident", found.seconds))
    errors, confident, seconds = np.transpose(rows)
    print(
        f"\n{kind:14} right {(errors < 1).sum():2}/{len(rows)}, of them confident {confident[errors < 1].sum():2.0f};"
        f" wrong but confident {confident[errors > 2].sum():.0f};"
        f" median {np.median(seconds):.2f} s, or {np.median(seconds) / itk_seconds:.1f} ITK DRRs"
    )
    assert not confident[errors > 2].any()
    assert kind not in POSSIBLE or confident[errors < 1].sum() > len(rows) / 2


@pytest.mark.parametrize("turn", [10, 80])
@pytest.mark.parametrize("name", ["chest", "lumbar"])
def test_tracking(data, name, turn):
    ct, labels, rng = scan(data, name), labels_of(data, name), np.random.default_rng(0)
    points = labels.points(37 if name == "chest" else 29)[::50]
    middle = points.mean(axis=0)
    start = camera_around(middle, (turn, 0, 0), (384, 384), 300)
    path = [
        start.moved(
            rigid(
                np.multiply([3, 6, 2], np.sin(n / 4)),
                np.multiply([8, 4, 10], np.cos(n / 5)),
                middle,
            )
        )
        for n in range(20)
    ]
    frames = [
        xray.View(radiograph(patient(data, name, -8), true, middle, rng), start) for true in path
    ]
    found = xray.track(ct, frames, rng=0)
    errors = [
        xray.pose_error(true, each.cameras[0], points).across
        for true, each in zip(path, found, strict=True)
    ]
    print(
        f"\n{name} at {turn}°: a tracked frame takes {np.median([each.seconds for each in found[1:]]):.3f} s;"
        f" {sum(error < 1 for error in errors)}/20 right,"
        f" {sum(each.verdict == 'confident' for each in found)} confident"
    )
    assert np.median(errors) < 1


@pytest.mark.parametrize(("degrees", "axis"), [(5, (0, 1, 0)), (-5, (0, 1, 0)), (5, (1, 0, 0))])
@pytest.mark.parametrize(("name", "chain"), [("lumbar", range(27, 32)), ("chest", range(33, 38))])
def test_bent_spine(data, name, chain, degrees, axis):
    ct, labels = unprepared(scan(data, name)), labels_of(data, name)
    views, true = shoot_bent(ct, labels, chain, degrees, axis)
    found = xray.register_bones(ct, labels, views, labels=chain, rng=0)
    errors = {
        k: xray.pose_error(true[k], found[k].cameras[0], labels.points(k)).total for k in chain
    }
    print(
        f"\n{name}, {found[chain[0]].seconds:.1f} s:",
        *(f"{errors[k]:.2f} mm {found[k].verdict};" for k in chain),
    )
    assert not any(errors[k] > 2 and found[k].verdict == "confident" for k in chain)


@pytest.mark.parametrize("kind", uncalibrated.KINDS)
def test_fresh_uncalibrated_cases(data, itk_seconds, kind):
    """A stranger takes every round, so it gets fewer seeds."""
    rows = []
    for name in uncalibrated.VERTEBRAE if kind in ("bent", "levels") else uncalibrated.WHOLE:
        for seed in SEEDS[:1] if kind == "stranger" else [*SEEDS, SEEDS.stop]:
            case = uncalibrated.make_case(data, name, kind, seed)
            case.ct = unprepared(case.ct)
            found = case.solve()
            again = case.solve() if kind == "blind" else found
            rows += [
                (
                    case.error(each, bone),
                    each.verdict == "confident",
                    each.seconds,
                    again[bone].seconds,
                )
                for bone, each in found.items()
            ]
    errors, confident, *seconds = np.transpose(rows)
    first, prepared = np.median(seconds, axis=1) / itk_seconds
    print(
        f"\n{kind:9} right {(errors < 1).sum():2}/{len(rows)}, of them confident {confident[errors < 1].sum():2.0f};"
        f" within 5 mm {(errors < 5).sum()}; wrong but confident {confident[errors > 2].sum():.0f};"
        f" median {first:.1f} ITK DRRs, and {prepared:.1f} once prepared; longest {seconds[0].max() / itk_seconds:.0f}"
    )
    assert not confident[errors > 2].any()


LARGE = """
import sys, numpy as np
from swarmfit import xray
folder, has_camera, most = sys.argv[1], sys.argv[2] == "True", float(sys.argv[3])
image, true = np.load(f"{folder}/xray.npy"), np.loadtxt(f"{folder}/true.txt")
view = xray.View(image, xray.read_camera(f"{folder}/start.txt", image.shape) if has_camera else None)
found = xray.register(xray.read_volume(f"{folder}/ct.nii"), view, device="cpu", rng=0)
error = xray.pose_error(xray.Camera(true, image.shape), found.cameras[0], np.load(f"{folder}/points.npy")).across
peak = int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) / 2**20
print(f"{found.verdict}, {error:.2f} mm off, in {found.seconds:.2f} s, with a peak of {peak:.2f} GB")
sys.exit(peak > most or found.verdict != "confident" or error > 1)
"""


def stacked(data, slices):
    """1 mm slices of the chest, with other patients below it, so that no part repeats."""
    chest = scan(data, "chest")
    world_from_index = chest.world_from_index @ np.diag([1 / chest.spacing[0], 1, 1, 1])
    values, filled = np.full((slices, 512, 512), -1000, np.int16), 0
    for name in ("chest", "lumbar", "neck", "sagittal", "coronal"):
        ct, part = scan(data, name), values[filled : filled + 332]
        moved = world_from_index.copy()
        moved[:3, 3] += ct.center - chest.center
        ndimage.affine_transform(
            ct.values, np.linalg.solve(ct.world_from_index, moved), output=part, order=1, cval=-1000
        )
        if (filled := filled + len(part)) == slices:
            break
    return xray.Volume(values, world_from_index)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's peak memory")
@pytest.mark.parametrize(
    ("slices", "side", "has_camera", "gigabytes"),
    [(600, 1536, True, 2), (375, 3000, False, 3), (750, 3000, False, 3), (1500, 3000, False, 3)],
)
def test_a_long_ct_with_a_large_xray(data, tmp_path, slices, side, has_camera, gigabytes):
    points = labels_of(data, "chest").points(33)[::50]
    middle = points.mean(axis=0)
    true = camera_around(middle, (55, 5, 20), (side, side), 300)
    np.save(
        tmp_path / "xray.npy",
        radiograph(patient(data, "chest", 12), true, middle, np.random.default_rng(0)),
    )
    np.save(tmp_path / "points.npy", points)
    np.savetxt(tmp_path / "true.txt", true.matrix)
    np.savetxt(tmp_path / "start.txt", true.moved(rigid([3, -4, 5], [14, 10, -18], middle)).matrix)
    write_volume(tmp_path / "ct.nii", stacked(data, slices))
    print(f"\n{slices} slices, {side}² pixels:", end=" ", flush=True)
    subprocess.run(
        [sys.executable, "-c", LARGE, tmp_path, str(has_camera), str(gigabytes)], check=True
    )
