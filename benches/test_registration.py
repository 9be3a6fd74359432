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
from cases import KINDS, POSSIBLE, make_case, radiograph
from patients import FILES, labels_of, patient, scan
from reference import camera_around
from scenes import rigid, shoot_bent, write_volume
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


@pytest.mark.parametrize("kind", KINDS)
def test_fresh_cases(data, itk_seconds, kind):
    rows = []
    for case in (make_case(data, name, kind, seed) for name in FILES for seed in SEEDS):
        found = xray.register(case.ct, case.views, rng=0, **case.limits)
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
    ct, labels = scan(data, name), labels_of(data, name)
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


LARGE = """
import sys, numpy as np
from swarmfit import xray
folder = sys.argv[1]
view = xray.View(np.load(f"{folder}/xray.npy"), xray.read_camera(f"{folder}/start.txt", (1536, 1536)))
found = xray.register(xray.read_volume(f"{folder}/ct.nii"), view, device="cpu", rng=0)
peak = int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) / 2**20
print(f"{found.verdict} in {found.seconds:.2f} s, with a peak of {peak:.2f} GB")
sys.exit(peak > 2 or found.verdict != "confident")
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's peak memory")
def test_a_512_512_600_ct_with_a_1536_xray(data, tmp_path):
    chest, labels = scan(data, "chest"), labels_of(data, "chest")
    planes = np.linspace(0, 132, 600)
    values = np.array(
        [
            chest.values[int(z)] * (1 - z % 1) + chest.values[min(int(z) + 1, 132)] * (z % 1)
            for z in planes
        ],
        np.int16,
    )
    ct = xray.Volume(values, chest.world_from_index @ np.diag([132 / 599, 1, 1, 1]))
    middle = labels.center_of(37)
    true = camera_around(middle, (15, 5, 0), (1536, 1536), 300)
    np.save(tmp_path / "xray.npy", radiograph(ct, true, middle, np.random.default_rng(0)))
    np.savetxt(tmp_path / "start.txt", true.moved(rigid([6, -7, 5], [14, 10, -18], middle)).matrix)
    write_volume(tmp_path / "ct.nii", ct)
    subprocess.run([sys.executable, "-c", LARGE, tmp_path], check=True)
