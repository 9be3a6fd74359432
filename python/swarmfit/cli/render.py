from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from swarmfit import xray
from swarmfit.cli.options import DEFAULT_SHAPE, CameraOptions, ScanOptions
from swarmfit.cli.terminal import AsJson, print_json
from swarmfit.xray.files.radiographs import save_radiograph
from swarmfit.xray.renderers import Device


def render(
    ct: Path,
    /,
    *,
    output: Annotated[Path, Parameter(name=("--output", "-o"))] = Path("drr.png"),
    shape: tuple[int, int] | None = None,
    cameras: CameraOptions | None = None,
    scan: ScanOptions | None = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Render a simulated X-ray of a CT. With no --camera: a frontal view of all of it.

    Args:
        ct: A folder of DICOM slices, or a NIfTI, NRRD or MHA file.
        output: TIFF, NIfTI, NRRD and MHA hold the line integrals; PNG and JPEG are scaled to fit.
        shape: The image's rows and columns: 512 512, unless a camera file has its own.
        device: Where to render.
    """
    cameras, scan = cameras or CameraOptions(), scan or ScanOptions()
    volume = scan.read(ct)
    target = cameras.target(volume, scan)
    if not cameras.camera:
        magnified = (
            2
            * abs(volume.corners - target)[:, ::2].max()
            * cameras.source_to_detector
            / cameras.source_to_isocenter
        )
        cameras = replace(
            cameras,
            camera=["ap"],
            pixel_spacing=cameras.pixel_spacing or str(magnified / min(shape or DEFAULT_SHAPE)),
        )
    text, *others = cameras.camera or []
    if others:
        raise ValueError("render takes one --camera")
    camera = cameras.make(text, target, shape)
    image = xray.render(volume, camera, device)[0]
    save_radiograph(output, image)
    if as_json:
        print_json(
            {
                "image": str(output),
                "matrix": camera.matrix.tolist(),
                "shape": camera.shape,
                "largest": float(image.max()),
            }
        )
    else:
        print(f"Wrote {output}")
