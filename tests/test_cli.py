import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scenes import phantom, rigid, shoot, write_dicom, write_volume
from swarmfit import xray
from swarmfit.cli import run
from swarmfit.cli.register import _together

FAST = "--device cpu --rng 0"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name, grid in zip(("ct.nii", "labels.nii"), phantom(), strict=True):
        write_volume(folder / name, grid)
    for name, shot in (("front", shoot()), ("side", shoot((80, 0, 0)))):
        Image.fromarray(shot.image.astype(np.uint16)).save(folder / f"{name}.png")
        np.savetxt(folder / f"{name}.txt", shot.start.matrix)
    np.savetxt(folder / "singular.txt", np.ones((3, 4)))
    np.savetxt(folder / "away.txt", shoot().start.moved(rigid([0, 0, 0], [900, 0, 0])).matrix)
    (folder / "screw.csv").write_text("entry,20,56,10\ntip,7,4,12\n")
    return folder


@pytest.fixture
def swarmfit(inputs, tmp_path, monkeypatch, capfd):
    """Runs a command in an empty folder, with @ for the inputs' folder."""
    monkeypatch.chdir(tmp_path)

    def call(command):
        status = run([word.replace("@", f"{inputs}/") for word in command.split()])
        return status, *capfd.readouterr()

    return call


def test_the_demo_registers_and_draws(swarmfit):
    status, out, err = swarmfit("demo --json")
    assert status == 0
    assert json.loads(out)["error_after"]["across"] < 0.3
    assert json.loads(out)["description"].startswith("from the front")
    assert "calibration" in err
    assert np.asarray(Image.open("swarmfit-demo.png")).std() > 20


def test_info_tells_the_machine(swarmfit):
    facts = json.loads(swarmfit("info --json")[1])
    assert facts["simd"] in facts["simd_levels"]
    assert f"threads      {facts['threads']}" in swarmfit("info")[1]


def test_render_writes_the_line_integrals(swarmfit, spine):
    assert swarmfit("render @ct.nii -c @side.txt --shape 320 320 -o drr.TIF --device cpu")[0] == 0
    assert xray.read_radiograph("drr.TIF") == pytest.approx(
        xray.render(spine, shoot((80, 0, 0)).start, "cpu")[0], abs=1e-3
    )
    for camera in (
        "",
        "-c c-arm:-30,10 --pixel-spacing 1.5",
        "-c emitter:80,90,500,0,0,5 --pixel-spacing 2,2",
    ):
        assert swarmfit(f"render @ct.nii {camera}")[0] == 0
        assert xray.read_radiograph("drr.png").max() == 65535


def test_register_writes_every_output(swarmfit, tmp_path):
    outputs = "-o a.json --transform a.tfm --csv a.csv --report a.html --points @screw.csv --projected b.csv"
    status, out, _ = swarmfit(
        f"register @ct.nii @front.png @side.png -c @front.txt -c @side.txt {outputs} {FAST}"
    )
    assert (status, out.split(":")[0]) == (0, "confident")
    assert shoot().error(xray.load_json("a.json")).total < 0.2
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "a.csv",
        "a.html",
        "a.json",
        "a.tfm",
        "b.csv",
    ]


def test_two_bare_images_are_enough_to_triangulate(swarmfit):
    status, out, _ = swarmfit(
        f"register @ct.nii @front.png @side.png -o a.json --report a.html {FAST}"
    )
    assert (status, out.count("from the")) == (0, 2)
    assert "Taken from the front" in Path("a.html").read_text("utf-8")
    pixels = " ".join(
        "{},{}".format(*shoot(angles).true.project([7, 4, 12]))
        for angles in [(0, 0, 0), (80, 0, 0)]
    )
    found = json.loads(swarmfit(f"triangulate a.json {pixels} 100,100 100,140 --json")[1])
    assert found["points"][0] == pytest.approx([7, 4, 12], abs=0.3)
    assert found["miss_distances"][0] < 0.3 < 10 < found["miss_distances"][1]
    assert "the rays miss by 0." in swarmfit(f"triangulate a.json {pixels}")[1]
    assert "each of the 2 views" in swarmfit("triangulate a.json 1,2")[2]


def test_a_label_map_alone_gives_the_vertebrae_in_view(swarmfit):
    status, out, _ = swarmfit(
        f"register @ct.nii @front.png --label-map @labels.nii -o a.json --report a.html {FAST}"
    )
    found = xray.load_json("a.json")
    assert (status, list(found), "from the front" in out) == (
        0,
        [1, 2, 3, 4, 5, 6][: len(found)],
        True,
    )
    assert 5 <= len(found) < 7
    assert all(shoot().error(bone, label=label).across < 0.5 for label, bone in found.items())
    assert "choose one with --bone" in swarmfit("triangulate a.json 1,2 3,4")[2]


def test_a_start_may_be_anywhere_a_result_or_a_pose(swarmfit):
    far = rigid([70, 100, -40], [150, -90, 60])
    np.savetxt("far.txt", shoot().true.moved(np.linalg.inv(far)).matrix)
    np.savetxt("pose.txt", far, fmt="%.4f")
    for start in (
        "anywhere -o a.json",
        "a.json",
        "pose.txt",
        "pose.txt --region 4 --label-map @labels.nii",
    ):
        out = swarmfit(f"register @ct.nii @front.png -c far.txt --start {start} --json {FAST}")[1]
        assert json.loads(out)["verdict"] == "confident"
        assert np.array(json.loads(out)["world_from_ct"]) == pytest.approx(far, abs=2)


def test_a_camera_can_be_called_exact_or_rough(swarmfit):
    named = "lateral --pixel-spacing 0.90625"
    assert swarmfit(f"register @ct.nii @front.png -c exact:{named} {FAST}")[0] in (3, 4)
    for camera in (named, "rough:@away.txt"):
        assert swarmfit(f"register @ct.nii @front.png -c {camera} -o a.json {FAST}")[0] == 0
        assert shoot().error(xray.load_json("a.json")).across < 0.3


def test_a_named_view_is_aimed_at_a_label_and_bones_get_poses(swarmfit):
    start = "-c ap --pixel-spacing 0.90625 --label-map @labels.nii --aim-at 4"
    status, out, _ = swarmfit(
        f"register @ct.nii @front.png {start} --bone 3 --bone 5 -o a.json --report a.html {FAST}"
    )
    assert (status, out.count("confident")) == (0, 2)
    assert all(
        shoot().error(bone, label=label).across < 0.5
        for label, bone in xray.load_json("a.json").items()
    )


def test_a_multi_frame_dicom_is_tracked_by_its_own_tags(swarmfit):
    shots = [shoot(shift=(12 + 2 * n, -15, 22), rng=n) for n in range(3)]
    tags = {
        "PositionerPrimaryAngle": 180,
        "PositionerSecondaryAngle": 0,
        "PatientOrientation": ["L", "F"],
        "DistanceSourceToPatient": 700,
    }
    write_dicom(
        "run.dcm",
        np.array([shot.image for shot in shots]),
        Modality="XA",
        DistanceSourceToDetector=1020,
        **tags,
    )
    assert "lacks ImagerPixelSpacing" in swarmfit("register @ct.nii run.dcm -c dicom")[2]
    assert (
        swarmfit(
            f"register @ct.nii run.dcm --tag ImagerPixelSpacing=0.90625,0.90625 -o a.json {FAST}"
        )[0]
        == 0
    )
    assert all(
        shot.error(frame).across < 0.3
        for shot, frame in zip(shots, xray.load_json("a.json"), strict=True)
    )


def test_the_shift_is_that_of_the_center_wherever_the_cts_origin_lies(swarmfit, inputs, spine):
    far = rigid([0, 0, 0], [300, -200, 900])
    shot = shoot(rotation=(2, -1, 2), shift=(4, -3, 6))
    write_volume("far.nii", xray.Volume(spine.values, far @ spine.world_from_index))
    Image.fromarray(shot.image.astype(np.uint16)).save("a.png")
    np.savetxt("a.txt", shot.start.moved(np.linalg.inv(far)).matrix)
    out = swarmfit(f"register far.nii a.png -c a.txt {FAST}")[1]
    shift = re.search(r"shift \((.*?)\) mm", out)[1].split(",")
    wanted = rigid((2, -1, 2), (4, -3, 6))[:3] @ [*spine.center, 1] - spine.center
    assert np.array(shift, float) == pytest.approx(wanted, abs=0.6)


def test_a_treatment_image_needs_its_isocenter_and_reports_that_ones_shift(swarmfit, spine):
    tags = {
        "Modality": "RTIMAGE",
        "GantryAngle": 0,
        "RadiationMachineSAD": 1000,
        "RTImageSID": 1500,
        "ImagePlanePixelSpacing": [1, 1],
        "PatientPosition": "HFS",
    }
    isocenter = np.array([0, 20, 36.0])
    planned = xray.read_dicom_camera(write_dicom("a.dcm", np.zeros((300, 300)), **tags), isocenter)
    true = planned.moved(rigid([3, 2, -3], [4, -3, 6], isocenter))
    write_dicom("a.dcm", xray.simulate_radiograph(xray.render(spine, true)[0], true, rng=0), **tags)
    status, _, err = swarmfit("register @ct.nii a.dcm")
    assert (status, "lacks IsocenterPosition" in err) == (1, True)
    found = json.loads(
        swarmfit(f"register @ct.nii a.dcm --tag IsocenterPosition=0,20,36 --json {FAST}")[1]
    )
    assert found["center"] == isocenter.tolist()
    assert found["center_shift"][::2] == pytest.approx([4, 6], abs=0.2)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1, 2, 3], [1, 3], "has 3 frames and b has 2"),
        ([1, 2, 4], [1, 3, 4], "numbered differently"),
        ([2, 3], [1, 2], "numbered differently"),
        ([1, 2, 4], [101, 103, 104], "numbered differently"),
        ([1, 2], [101, 102], None),
        ([1000, 1033, 1067], [1016, 1050, 1083], None),
    ],
)
def test_two_folders_must_hold_the_same_frames(swarmfit, inputs, tmp_path, first, second, message):
    for folder, view, numbers in (("a", "front", first), ("b", "side", second)):
        (tmp_path / folder).mkdir()
        for number in numbers:
            (tmp_path / folder / f"cam{ord(folder)}_{number}.png").write_bytes(
                (inputs / f"{view}.png").read_bytes()
            )
    status, out, err = swarmfit(f"register @ct.nii a b -c @front.txt -c @side.txt {FAST}")
    if message:
        assert (status, out, message in err) == (1, "", True)
    else:
        assert (status, out.count("confident")) == (0, len(first))


def test_a_sequence_that_ends_early_loses_no_frame_of_the_other():
    view = shoot().view
    frames = list(_together([iter([view] * 4), iter([view] * 3)]))
    assert [[each.image.any() for each in frame] for frame in frames[2:]] == [[1, 1], [1, 0]]


def test_an_unreadable_frame_of_a_folder_is_flagged_and_the_rest_go_on(swarmfit, inputs, tmp_path):
    (tmp_path / "run").mkdir()
    for number, length in enumerate([None, 300, None]):
        (tmp_path / f"run/{number}.png").write_bytes((inputs / "front.png").read_bytes()[:length])
    status, out, err = swarmfit(f"register @ct.nii run -c @front.txt --json {FAST}")
    assert [frame["verdict"] for frame in json.loads(out)["frames"]] == [
        "confident",
        "failed",
        "confident",
    ]
    assert status == 4
    assert "1.png" in err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("register gone.nii @front.png -c @front.txt", "gone.nii: no such file"),
        ("register @ct.nii gone.png -c @front.txt", "gone.png: no such file"),
        ("register @ct.nii @screw.csv -c @front.txt", "screw.csv: cannot be read"),
        (
            "register @ct.nii @front.png -c @singular.txt",
            "singular.txt: the camera matrix is singular",
        ),
        ("register @ct.nii @front.png -c @away.txt", "misses the CT"),
        ("register @ct.nii @front.png -c dicom", "only a DICOM file describes its own camera"),
        ("register @ct.nii @front.png -c exact:none", "an exact view needs a camera"),
        ("register @ct.nii @front.png --pixel-spacing 0", "above 0"),
        ("register @ct.nii @front.png --start @front.txt", "a pose is 4 rows"),
        ("register @ct.nii @front.png --region 900,0,0", "outside the CT"),
        ("register @ct.nii @front.png --region 4", "needs --label-map"),
        ("register @ct.nii @front.png --flat", "needs a camera"),
        ("register @ct.nii @front.png -c ap", "needs --pixel-spacing"),
        ("register @ct.nii @front.png @side.png -c ap", "one --camera"),
        (
            "register @ct.nii @front.png -c @front.txt --label-map @labels.nii --bone 9",
            "no label 9, only 1, 2",
        ),
        ("register @labels.nii @front.png -c @front.txt", "--no-hounsfield"),
        ("render @ct.nii -c @away.txt --shape 320 320", "misses the CT"),
        ("render @ct.nii -o a.gif", "must end in"),
        ("render @ct.nii --device tpu", "tpu"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(swarmfit, command, message):
    status, out, err = swarmfit(command)
    assert status in (1, 2)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_tuning_a_users_function_and_comparing_the_result(swarmfit, tmp_path):
    (tmp_path / "mine.py").write_text("def bowl(x):\n    return (x**2).sum(axis=1)\n")
    problem = "mine:bowl --bounds -5,5 --dimensions 3 --vectorized --particles 10 --maxiter 10 --runs 20 --rng 0"
    status, out, err = swarmfit(f"tune {problem} --budget 200 -o tuned.json --plot map.png")
    assert status == 0
    assert "95% interval" in out
    assert "a wide range" in err
    assert sorted(path.name for path in tmp_path.glob("[tm][ua]*")) == ["map.png", "tuned.json"]
    status, out, _ = swarmfit(
        f"compare {problem} -s tuned.json -s cis:1.5 --csv c.csv --plots plots --search-volume --json"
    )
    tuned, other = json.loads(out)["studies"]
    assert tuned["mean"] < other["mean"]
    assert len(list(tmp_path.glob("plots/*.png"))) == 5
    assert (
        swarmfit(f"register @ct.nii @front.png -c @front.txt --strategy tuned.json {FAST}")[0] == 0
    )


def test_tuning_on_a_registration(swarmfit):
    status, out, _ = swarmfit(
        "tune @ct.nii --xray @front.png -c @front.txt --budget 100 --runs 5 --particles 10 --json"
    )
    assert status == 0
    assert json.loads(out)["tuning"]["settings"]["optimum"] < -0.2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tune rastrigan", "unknown problem"),
        ("tune math:nothing --bounds 0,1", "has no function nothing"),
        ("tune no_such_module:f", "No module named"),
        ("compare math:fsum", "needs --bounds"),
        ("compare math:fsum --bounds 0,1", "give --dimensions"),
        ("compare sphere --bounds 1,0", "reversed"),
        ("compare sphere -s taiw:1,2,3", "unknown strategy"),
    ],
)
def test_a_wrong_problem_is_named_in_one_line(swarmfit, command, message):
    status, _, err = swarmfit(command)
    assert (status, len(err.splitlines())) == (1, 1)
    assert message in err


def test_the_taiw_papers_tables(swarmfit, tmp_path):
    status, out, _ = swarmfit("reproduce taiw --quick")
    assert status == 0
    assert all(f"## Table {number}:" in out for number in range(1, 8))
    assert (tmp_path / "taiw-paper/tables.md").read_text("utf-8") == out
