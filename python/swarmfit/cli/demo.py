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
    """Register a made-up spine to a noisy X-ray with screws, with no camera.

    Args:
        output: The picture to write.
        device: Where to render.
        rng: The seed of the hidden camera, the noise and the search.
    """
    generator = np.random.default_rng(rng)
    ct, view, _, true, points = example_case(generator)
    with showing_ticks() as progress:
        found = xray.register(ct, view, device=device, rng=generator, progress=progress)
    xray.save_overlay(output, ct, view, found)

    error, description = xray.pose_error(true, found.cameras[0], points), found.views[0].description
    if as_json:
        fields = {
            "description": description,
            "error_after": error._asdict(),
            "picture": str(output),
        }
        print_json({"verdict": found.verdict, "seconds": found.seconds, **fields})
    else:
        print(f"Registered with no camera in {found.seconds:.2f} s: {found.verdict}")
        print(f"The X-ray was taken {description}")
        print(f"True error: {error.across:.2f} mm across the beam")
        print(f"Wrote {output}")
    return 4 if found.verdict == xray.Verdict.FAILED else 0
