import json

import numpy as np
import pydicom
import pytest
from PIL import Image
from scenes import rigid, write_dicom, write_volume
from swarmfit import xray
from swarmfit._output import replacing

VALUES = np.random.default_rng(0).integers(-1000, 1500, (9, 10, 12)).astype(np.int16)
PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30))
MATRIX = np.array([[1500.5, 0, 200, -7], [0, -1500.25, 100, 3e4], [0, 0.5, 1, 600]])


@pytest.mark.parametrize(
    "ending", [".nii", ".nii.gz", ".nrrd", ".mha", ".NII", ".NII.GZ", ".Nii.gz", ".NRRD", ".MHA"]
)
def test_a_volume_keeps_its_values_and_its_place(tmp_path, ending):
    volume = xray.Volume(VALUES, rigid([20, 30, -50], [5, 6, 7]) @ np.diag([2.5, 0.7, -0.8, 1]))
    path = write_volume(tmp_path / f"a{ending.lower()}", volume).rename(
        tmp_path / f"Wirbelsäule 1{ending}"
    )
    read = xray.read_volume(path)
    assert np.array_equal(read.values, VALUES)
    assert read.world_from_index == pytest.approx(volume.world_from_index, abs=1e-5)


def write_series(folder, heights, tilt=0.0, number=1, values=VALUES):
    folder.mkdir(exist_ok=True)
    down = [0, round(np.cos(tilt), 8), round(-np.sin(tilt), 8)]
    names = np.random.default_rng(number).permutation(len(heights))
    for plane, height, name in zip(values, heights, names, strict=False):
        write_dicom(
            folder / f"IM{number}{name}",
            plane + 1024,
            Modality="CT",
            SeriesNumber=number,
            SeriesInstanceUID=f"1.2.{number}",
            ImagePositionPatient=[-3, 4, height],
            ImageOrientationPatient=[1, 0, 0, *down],
            PixelSpacing=[0.5, 0.75],
            RescaleIntercept=-1024,
            RescaleSlope=1,
            SliceThickness=2,
        )
    return folder


def test_a_shuffled_tilted_series_gets_its_true_geometry(tmp_path):
    (write_series(tmp_path, range(10, 28, 2), tilt=0.3) / ".DS_Store").write_bytes(b"\0" * 200)
    (tmp_path / "notes.txt").write_text("scan")
    volume = xray.read_volume(tmp_path)
    assert np.array_equal(volume.values, VALUES)
    assert volume.world_points([3, 2, 4]) == pytest.approx([0, 4 + np.cos(0.3), 16 - np.sin(0.3)])


def test_uneven_slices_are_resampled_to_their_places(tmp_path):
    heights = np.array([0, 1, 2, 3, 4, 6, 8, 10, 12])
    volume = xray.read_volume(
        write_series(
            tmp_path,
            heights.tolist(),
            values=np.ones_like(VALUES) * 50 * heights[:, None, None] - 300,
        )
    )
    assert volume.values[:, 0, 0] == pytest.approx(50 * np.arange(13) - 300)
    assert volume.spacing[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("heights", "message"),
    [
        ([0, 2, 4, 8, 10, 12], r"slices are missing: IM\d+ and IM\d+ are 4.0 mm apart"),
        ([0, 4, 6, 8, 10], "slices are missing"),
        ([0, 2, 2, 4], "the same place"),
        ([0], "no DICOM series"),
    ],
)
def test_a_broken_series_is_named(tmp_path, heights, message):
    with pytest.raises(ValueError, match=message):
        xray.read_volume(write_series(tmp_path, heights))


def test_several_series_are_listed_and_one_can_be_chosen(tmp_path):
    write_series(write_series(tmp_path, range(9), number=2), range(4), number=7)
    with pytest.raises(ValueError, match=r"series=.*2 \(9 slices.*7 \(4 slices"):
        xray.read_volume(tmp_path)
    assert len(xray.read_volume(tmp_path, series="7").values) == 4


def test_the_real_tilted_head_lies_where_its_slices_say(data):
    from scipy import ndimage

    folder = data / "ct/head-tilted-dicom/series"
    volume = xray.read_volume(folder)
    for name in ("03.dcm", "22.dcm"):
        tags = pydicom.dcmread(folder / name)
        steps = (
            np.reshape(tags.ImageOrientationPatient, (2, 3))[::-1]
            * np.array(tags.PixelSpacing)[:, None]
        )
        points = np.indices((512, 512)).reshape(2, -1).T @ steps + tags.ImagePositionPatient
        indices = np.linalg.inv(volume.world_from_index)[:3] @ np.c_[points, np.ones(len(points))].T
        got = ndimage.map_coordinates(volume.values, indices, order=1, mode="nearest")
        assert np.corrcoef(got, tags.pixel_array.ravel())[0, 1] > 0.995


@pytest.mark.parametrize(
    "values", [VALUES + 1024, (VALUES // 10 + 100).astype(np.uint8), VALUES / 1e4]
)
def test_values_that_are_not_hounsfield_units_name_the_setting(values):
    with pytest.raises(ValueError, match="hounsfield=False"):
        xray.Volume(values, np.eye(4))


@pytest.mark.parametrize(
    ("read", "size"),
    [
        (xray.read_volume, "3000 512 512"),
        (xray.read_volume, "2000 2000 2000"),
        (xray.read_radiograph, "9000 9000 1"),
    ],
)
def test_a_file_past_the_limits_is_refused_from_its_header(tmp_path, read, size):
    path = tmp_path / "huge.mha"
    path.write_text(
        f"ObjectType = Image\nNDims = 3\nDimSize = {size}\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    with pytest.raises(ValueError, match=r"huge.mha: .*past the limit"):
        read(path)


@pytest.mark.parametrize(
    "read",
    [
        xray.read_volume,
        xray.read_radiograph,
        xray.read_points,
        xray.read_camera,
        xray.load_json,
        xray.read_dicom_camera,
    ],
)
@pytest.mark.parametrize("name", ["a.nii.gz", "a.png", "a.dcm", "a.tif", "a.nrrd"])
@pytest.mark.parametrize("content", [None, b"", b"not an image \xff" * 40])
def test_a_missing_or_foreign_file_gets_one_line_with_its_name(
    tmp_path, read, name, content, capfd
):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises((ValueError, FileNotFoundError), match=name) as error:
        read(tmp_path / name)
    assert "\n" not in str(error.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_truncated_volume_is_refused(tmp_path, ending):
    path = write_volume(
        tmp_path / f"cut{ending}", xray.Volume(np.tile(VALUES, (4, 4, 1)), np.eye(4))
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match=f"cut{ending}"):
        xray.read_volume(path)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("L", "a.png"),
        ("RGB", "a.PNG"),
        ("RGBA", "a.png"),
        ("LA", "a.png"),
        ("P", "a.png"),
        ("I;16", "a.png"),
        ("I;16", "a.TIF"),
        ("RGB", "a.tiff"),
        ("F", "a.tif"),
    ],
)
def test_an_xray_reads_the_same_in_any_form(tmp_path, mode, name):
    Image.fromarray(PIXELS.astype(np.uint8)).convert(mode).save(tmp_path / name)
    image = xray.read_radiograph(tmp_path / name)
    assert image.dtype == np.float32
    assert np.array_equal(image, PIXELS)


def test_jpeg_monochrome1_and_frames_are_read(tmp_path):
    Image.fromarray(PIXELS.astype(np.uint8)).save(tmp_path / "a.JPG", quality=100)
    assert xray.read_radiograph(tmp_path / "a.JPG") == pytest.approx(PIXELS, abs=2)
    path = write_dicom(
        tmp_path / "a.dcm", np.array([PIXELS, 2 * PIXELS]), PhotometricInterpretation="MONOCHROME1"
    )
    assert np.ptp(xray.read_radiograph(path, frame=1) + 2 * PIXELS) == 0
    with pytest.raises(ValueError, match="no frame 2, only 0 to 1"):
        xray.read_radiograph(path, frame=2)


def test_a_folders_frames_come_in_the_order_of_their_numbers(tmp_path):
    for number in (10, 2, 1):
        Image.fromarray(np.full((4, 4), number, np.uint8)).save(tmp_path / f"f{number}.png")
    (tmp_path / "._f1.png").write_text("x")
    (tmp_path / "log.txt").write_text("x")
    assert [frame[0, 0] for frame in xray.read_frames(tmp_path)] == [1, 2, 10]


def test_the_real_multi_frame_run_is_read(data):
    assert [
        frame.shape for frame in xray.read_frames(data / "xray-dicom/XA_multiframe_jpeg.dcm")
    ] == [(512, 512)] * 96


def table(rows, separator, newline="\n"):
    return newline.join(separator.join(map(str, row)) for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        table(MATRIX, " "),
        "\ufeff" + table(MATRIX, ",", "\r\n") + "\r\n,,,\r\n",
        "Camera 1\n\n" + table(MATRIX, ";").replace(".", ","),
        "# P\n" + table(MATRIX, "\t"),
        table([MATRIX.ravel()], ", "),
        str(MATRIX.tolist()),
        json.dumps(MATRIX.tolist(), indent=2),
        np.array2string(MATRIX, precision=9),
        json.dumps({"matrix": MATRIX.tolist(), "shape": [20, 30]}),
        json.dumps(
            {
                "K": MATRIX[:, :3].tolist(),
                "R": np.eye(3).tolist(),
                "t": np.linalg.solve(MATRIX[:, :3], MATRIX[:, 3]).tolist(),
            }
        ),
    ],
)
def test_a_camera_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "camera").write_text(text, "utf-8", newline="")
    assert xray.read_camera(tmp_path / "camera", (20, 30)).matrix == pytest.approx(MATRIX)


SLICER = {
    "markups": [
        {
            "coordinateSystem": "RAS",
            "controlPoints": [
                {"label": "entry", "position": [-1.5, 2, 3]},
                {"label": "tip", "position": [-4, -5, 6]},
            ],
        }
    ]
}


@pytest.mark.parametrize(
    "text",
    [
        "entry,1.5,-2,3\ntip,4,5,6",
        "\ufeffPlan\r\nname;x;y;z\r\nentry;1,5;-2;3\r\n;;;\r\ntip;4;5;6\r\n",
        'id,Z (mm),Y (mm),X (mm),name\n1,3,-2,"1,5",entry\n2,6,5,4,tip',
        "entry  1.5 −2  3\ntip    4    5  6 \n",
        json.dumps(SLICER),
    ],
)
def test_points_read_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "points").write_text(text, "utf-8", newline="")
    names, points = xray.read_points(tmp_path / "points")
    assert (names, points.tolist()) == (["entry", "tip"], [[1.5, -2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,1.5,2,3", "line 1 is not three numbers"),
        ("x,y,z\n1,,\n1,2,3", "line 2"),
        ("1,2,3\n4,oops,6", "line 2"),
        ("label,r,a,s\nf,1,2,3", "LPS"),
    ],
)
def test_unclear_points_are_refused(tmp_path, text, message):
    (tmp_path / "points").write_text(text)
    with pytest.raises(ValueError, match=message):
        xray.read_points(tmp_path / "points")


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    def interrupted():
        with replacing(tmp_path / "a.json") as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "a.json").write_text("whole")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["whole"]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.dcm"])
def test_a_truncated_xray_is_refused(tmp_path, name):
    pixels, path = np.tile(PIXELS, (9, 9)).astype(np.uint8), tmp_path / name
    write_dicom(path, pixels) if name == "a.dcm" else Image.fromarray(pixels).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match=name):
        xray.read_radiograph(path)
