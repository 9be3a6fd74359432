import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from scenes import phantom, shoot, write_volume
from scipy.spatial.transform import Rotation
from swarmfit import xray
from swarmfit.xray.files.results import as_document


@pytest.fixture(scope="module")
def found(spine):
    return xray.register(spine, shoot().view, device="cpu", rng=0)


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("wrap", [lambda one: one, lambda one: [one, one], lambda one: {28: one}])
def test_json_comes_back_whole(tmp_path, found, wrap):
    xray.save_json(tmp_path / "a.json", wrap(found))
    assert as_document(xray.load_json(tmp_path / "a.json")) == as_document(wrap(found))


def stored(version):
    path = Path(__file__).parent / f"stored/registration-{version}.json"
    return json.loads(json.dumps(as_document(xray.load_json(path)))), json.loads(path.read_text())


def assert_holds(opened, written):
    """Every value that was written is there, beside any new fields."""
    if isinstance(written, dict):
        for key, value in written.items():
            assert_holds(opened[key], value)
    elif isinstance(written, list):
        for pair in zip(opened, written, strict=True):
            assert_holds(*pair)
    else:
        assert opened == written


def test_a_stored_result_of_version_1_opens_whole():
    opened, written = stored(1)
    assert_holds(opened | {"version": 1}, written)
    own = {key: written[key] for key in ("verdict", "reason", "score")}
    assert opened["views"] == [
        own | {"polarity": written["polarities"][0], "mirrored": None, "description": None}
    ]
    assert opened["center_shift"] == [row[3] for row in written["world_from_ct"][:3]]


@pytest.mark.parametrize("key", ["frames", "bones"])
def test_version_1_had_no_score_for_each_of_several_views(tmp_path, key):
    one = stored(1)[1]
    stamp = {name: one.pop(name) for name in ("format", "version")}
    pair = one | {"cameras": 2 * one["cameras"], "polarities": ["bone-dark", "bone-bright"]}
    (tmp_path / "a.json").write_text(
        json.dumps(stamp | {key: [pair] if key == "frames" else {"0": pair}})
    )
    found = xray.load_json(tmp_path / "a.json")[0]
    assert found.polarities == ("bone-dark", "bone-bright")
    assert [view.score for view in found.views] == [None, None]


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_result_opens_whole(version):
    opened, written = stored(version)
    assert opened.pop("center_shift") == pytest.approx(written.pop("center_shift"))
    assert_holds(opened | {"version": version}, written)


def test_an_old_runner_up_gets_the_given_cameras_at_its_pose():
    found = xray.load_json(Path(__file__).parent / "stored/registration-2.json")
    given, other = found.cameras[0].moved(np.linalg.inv(found.world_from_ct)), found.runners_up[0]
    assert other.cameras[0].matrix == pytest.approx(given.moved(other.world_from_ct).matrix)


def test_the_itk_transform_moves_the_ct_to_its_place(tmp_path, found):
    xray.save_transform(tmp_path / "a.TFM", found)
    transform = sitk.ReadTransform(str((tmp_path / "a.TFM").rename(tmp_path / "b.tfm")))
    labels = phantom()[1]
    image = sitk.ReadImage(write_volume(tmp_path / "labels.mha", labels))
    moved = sitk.GetArrayFromImage(sitk.Resample(image, transform, sitk.sitkNearestNeighbor))
    wanted = found.world_from_ct[:3] @ [*labels.center_of(4), 1]
    assert xray.Labels(moved, labels.world_from_index).center_of(4) == pytest.approx(
        wanted, abs=0.1
    )


def test_csv_holds_each_frames_pose_and_verdict(tmp_path, found):
    xray.save_csv(tmp_path / "a.csv", [found, replace(found, verdict=xray.Verdict.FAILED)])
    first, second = rows_of(tmp_path / "a.csv")
    rotation = Rotation.from_rotvec(
        [float(first[axis]) for axis in ("rx", "ry", "rz")], degrees=True
    )
    center, shift = (
        np.array([float(first[f"{name}_{axis}"]) for axis in "xyz"])
        for name in ("center", "center_shift")
    )
    assert center == pytest.approx(phantom()[0].center)
    assert np.c_[rotation.as_matrix(), center + shift - rotation.apply(center)] == pytest.approx(
        found.world_from_ct[:3]
    )
    assert (second["frame"], second["verdict"]) == ("1", "failed")


def test_a_planned_screw_is_projected_and_its_names_stay_text(tmp_path, found):
    screw = [(20, 56, 10), (7, 4, 12)]
    xray.save_projected_points(tmp_path / "a.csv", found, screw, ["=1+1", "tip, left"])
    rows = rows_of(tmp_path / "a.csv")
    assert [row["name"] for row in rows] == ["'=1+1", "tip, left"]
    assert np.array([[row["column"], row["row"]] for row in rows], float) == pytest.approx(
        shoot().true.project(screw), abs=0.5
    )


def test_the_report_is_self_contained_and_keeps_text_as_text(tmp_path, found, spine):
    xray.save_report(tmp_path / "a.html", spine, shoot().view, replace(found, reason="<script>$x"))
    page = (tmp_path / "a.html").read_text("utf-8")
    assert page.count("<img") == page.count('src="data:image/') == 3
    assert "&lt;script&gt;$x" in page
    assert not any(word in page for word in ("<script", "http", str(tmp_path)))
