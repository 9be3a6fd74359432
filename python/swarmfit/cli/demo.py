from pathlib import Path

import numpy as np

from swarmfit import xray
from swarmfit.cli.terminal import AsJson, print_json, showing_ticks
from swarmfit.xray.example import example_case
from swarmfit.xray.renderers import Device


def demo(
    *,
    output: Path = Path("swarmfit-demo.png"),
    device: Device = "auto",
    rng: int = 0,
    as_json: AsJson = False,
) -> int:
    """Register a made-up spine to a noisy X-ray with screws, taken at a hidden pose.

    Args:
        output: The picture to write.
        device: Where to render.
        rng: The seed of the hidden pose, the noise and the search.
    """
    generator = np.random.default_rng(rng)
    ct, view, true, points = example_case(generator)
    with showing_ticks() as progress:
        found = xray.register(ct, view, device=device, rng=generator, progress=progress)
    xray.save_overlay(output, ct, view, found)

    before, after = (
        xray.pose_error(true, camera, points) for camera in (view.camera, found.cameras[0])
    )
    if as_json:
        errors = {"error_before": before._asdict(), "error_after": after._asdict()}
        print_json(
            {"verdict": found.verdict, "seconds": found.seconds, **errors, "picture": str(output)}
        )
    else:
        print(f"Registered in {found.seconds:.2f} s: {found.verdict}")
        for name, error in (("before", before), ("after", after)):
            print(
                f"True error {name + ':':7} {error.across:5.2f} mm across the beam, {error.along:5.2f} mm along it"
            )
        print(f"Wrote {output}")
    return 4 if found.verdict == xray.Verdict.FAILED else 0
