import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from cyclopts import Parameter
from scipy.spatial.transform import Rotation

from swarmfit import xray
from swarmfit._arrays import Floats
from swarmfit._defaults import MAX_ROTATION, MAX_TRANSLATION, METRIC, REGION_RADIUS, STRATEGY
from swarmfit._input import existing, read_text
from swarmfit.cli.options import CameraOptions, ScanOptions, parse_numbers
from swarmfit.cli.terminal import STATUS, AsJson, Flag, Output, print_json, showing_ticks
from swarmfit.xray.files.radiographs import frame_files
from swarmfit.xray.files.results import Results, as_document, keyed
from swarmfit.xray.files.sequences import require_same_frames
from swarmfit.xray.files.tables import read_pose
from swarmfit.xray.registration.groups import Start
from swarmfit.xray.renderers import Device
from swarmfit.xray.similarity import Metric


@Parameter(name="*", group="Outputs")
@dataclass(frozen=True)
class Outputs:
    """The files to write.

    Args:
        output: The whole result, as JSON.
        transform: An ITK transform (.tfm) for 3D Slicer. Bones and frames get one each, numbered.
        csv: A row for each frame or bone.
        report: An HTML report.
        points: A file of points in the CT, such as a planned screw, to project onto the X-rays.
        projected: The CSV file for their pixels.
    """

    output: Output = None
    transform: Path | None = None
    csv: Path | None = None
    report: Path | None = None
    points: Path | None = None
    projected: Path | None = None


def register(
    ct: Path,
    /,
    *xrays: Path,
    cameras: CameraOptions | None = None,
    scan: ScanOptions | None = None,
    outputs: Outputs | None = None,
    mask: list[Path] | None = None,
    bone: list[int] | None = None,
    start: str | None = None,
    region: str | None = None,
    region_radius: float = REGION_RADIUS,
    frame: int | None = None,
    max_rotation: float = MAX_ROTATION,
    max_translation: float = MAX_TRANSLATION,
    metric: Metric = METRIC,
    strategy: str = STRATEGY,
    flat: Flag = False,
    device: Device = "auto",
    rng: int | None = None,
    as_json: AsJson = False,
) -> int:
    """Find where a CT lies in X-rays. Exits with 3 if that is ambiguous, and 4 if it failed.

    Args:
        ct: A folder of DICOM slices, or a NIfTI, NRRD or MHA file.
        xrays: One for each view. A folder or a multi-frame file is tracked, frame by frame.
        mask: One image for each X-ray: not black where it is to be used.
        bone: A label of --label-map that gets a pose of its own. Repeat it for several.
        start: Where the CT roughly lies: an earlier result's JSON, a file with a 4×4 pose, or anywhere.
        region: X,Y,Z or a label of --label-map: only what lies near it is registered.
        region_radius: In mm.
        frame: The one frame of a sequence to register, counted from 0.
        max_rotation: About each axis of the first camera, in degrees.
        max_translation: Along each, in mm.
        metric: The score to maximize.
        strategy: How the swarms move: a name, taiw:ALPHA,BETA, or a .json file. auto is the one that the
            search was tuned with.
        flat: Search as the TAIW paper does: 1,000 particles for 100 iterations, on one level.
        device: Where the swarms are scored. auto is the CPU.
        rng: A seed.
    """
    cameras, scan, outputs = cameras or CameraOptions(), scan or ScanOptions(), outputs or Outputs()
    texts = cameras.for_each(xrays)
    masks = [xray.read_radiograph(path) for path in mask] if mask else [None] * len(xrays)
    if len(masks) != len(xrays):
        raise ValueError("give one --mask for each X-ray, or none")
    if outputs.projected and not outputs.points:
        raise ValueError("--projected needs --points")
    names, points = xray.read_points(outputs.points) if outputs.points else (None, None)
    require_same_frames(xrays)
    first, part = _start(start), _region(region, region_radius, scan)
    volume = scan.read(ct)
    target = cameras.target(volume, scan)
    frames = _together(
        [_views(*each, cameras, target) for each in zip(xrays, texts, masks, strict=True)]
    )
    ahead = list(
        itertools.islice(frames, 2) if frame is None else itertools.islice(frames, frame, frame + 1)
    )
    if not ahead:
        raise ValueError(f"there is no frame {frame}")
    if len(ahead) > 1 and (bone or flat or start or region or outputs.report):
        raise ValueError(
            "--bone, --flat, --start, --region and --report take one frame: choose it with --frame"
        )
    if sum(map(bool, (bone, flat, region))) > 1:
        raise ValueError("--bone, --flat and --region cannot be combined")
    has_other_use = len(ahead) > 1 or flat or region or cameras.aim_at is not None
    by_bone = bone or (scan.label_map and not has_other_use)

    found: Results
    with showing_ticks() as progress:
        settings: dict[str, Any] = {
            "max_rotation": max_rotation,
            "max_translation": max_translation,
            "metric": metric,
            "strategy": strategy,
            "device": device,
            "rng": rng,
            "progress": progress,
        }
        if len(ahead) > 1:
            found = xray.track(volume, itertools.chain(ahead, frames), **settings)
        elif by_bone:
            found = xray.register_bones(
                volume, scan.labels, ahead[0], labels=bone or None, start=first, **settings
            )
        else:
            found = xray.register(
                volume,
                ahead[0],
                start=first,
                region=part,
                search=xray.Flat() if flat else None,
                **settings,
            )

    if (
        not (by_bone or region)
        and (isocenter := cameras.isocenter(texts[0], target, xrays[0])) is not None
    ):
        found = _about(isocenter, found)
    if as_json:
        print_json(as_document(found))
    else:
        _print(found, has_world=any(view.camera for view in ahead[0]))
    _save(outputs, found, names, points)
    if outputs.report and isinstance(found, xray.Registration | dict):
        xray.save_report(outputs.report, volume, ahead[0], found, points)
    return max(STATUS[result.verdict] for result in keyed(found)[1].values())


def _start(text: str | None) -> Start:
    if text is None or text == "anywhere":
        return text
    if not read_text(existing(text)).lstrip().startswith("{"):
        return read_pose(text)
    results = list(keyed(xray.load_json(text))[1].values())
    confident = [result for result in results if result.verdict == xray.Verdict.CONFIDENT]
    return (confident or results)[-1]


def _region(text: str | None, radius: float, scan: ScanOptions) -> xray.Region | None:
    if text is None:
        return None
    center = (
        scan.labels.center_of(int(text))
        if text.isdecimal()
        else parse_numbers("--region", text, (3,))
    )
    return xray.Region(center, radius)


def _views(
    path: Path, text: str, mask: Floats | None, cameras: CameraOptions, target: Floats
) -> Iterator[xray.View]:
    """Each frame's view. A later file that cannot be read gives a blank one, which fails."""
    view = None
    for file in frame_files(path):
        try:
            for index, image in enumerate(xray.read_frames(file)):
                view = cameras.view(text, target, image, mask, file, index)
                yield view
        except ValueError as error:
            if view is None:
                raise
            print(f"swarmfit: {error}", file=sys.stderr)
            yield _blank(view)


def _blank(view: xray.View) -> xray.View:
    return xray.View(np.zeros_like(view.image), view.camera, centered=view.centered)


def _together(sequences: list[Iterator[xray.View]]) -> Iterator[tuple[xray.View, ...]]:
    """A sequence that a damaged file ends early goes on with blank frames, so that no work is lost."""
    last: tuple[xray.View, ...] = ()
    for count, views in enumerate(itertools.zip_longest(*sequences)):
        if None in views and count < 2:
            raise ValueError("some of the X-rays are sequences and some are not")
        last = tuple(view or _blank(last[index]) for index, view in enumerate(views))
        yield last


def _about(center: Floats, found: Any) -> Results:
    if isinstance(found, xray.Registration):
        return replace(found, center=center)
    return [replace(frame, center=center) for frame in found]


def _print(found: Results, has_world: bool) -> None:
    if not isinstance(found, xray.Registration):
        key, results = keyed(found)
        if key == "label":
            for number, view in enumerate(list(results.values())[len(results) // 2].views, 1):
                print(f"view {number}: {view.description}")
        for index, result in results.items():
            doubt = "" if result.verdict == xray.Verdict.CONFIDENT else f". {result.reason}"
            print(
                f"{key} {index}: {result.verdict}, score {result.score:.3f}, {result.seconds:.2f} s{doubt}"
            )
        return
    spread = found.uncertainty
    print(f"{found.verdict}: {found.reason}")
    print(f"score {found.score:.3f}, in {found.seconds:.2f} s")
    for number, view in enumerate(found.views, 1):
        print(
            f"view {number}: {view.verdict}, score {view.score:.3f}, {view.polarity}, {view.description}"
        )
    if has_world:
        turn = Rotation.from_matrix(found.world_from_ct[:3, :3]).as_rotvec(degrees=True)
        print(f"center {_triple(found.center)} mm: shift {_triple(found.center_shift)} mm (LPS)")
        print(f"rotation vector about the center {_triple(turn)} degrees")
    print(
        f"uncertainty {np.hypot(spread.right, spread.down):.2f} mm across the beam, {spread.depth:.2f} mm along it"
    )
    for other in found.runners_up[:3]:
        print(f"runner-up: score {other.score:.3f}, {other.distance:.1f} mm away")


def _triple(values: Floats) -> str:
    return "({:z.2f}, {:z.2f}, {:z.2f})".format(*values)


def _save(outputs: Outputs, found: Results, names: list[str] | None, points: Floats | None) -> None:
    if outputs.output:
        xray.save_json(outputs.output, found)
    if outputs.csv:
        xray.save_csv(outputs.csv, found)
    if outputs.projected and points is not None:
        xray.save_projected_points(outputs.projected, found, points, names)
    if path := outputs.transform:
        for index, result in keyed(found)[1].items():
            xray.save_transform(
                path if result is found else path.with_stem(f"{path.stem}-{index}"), result
            )
