from pathlib import Path
from typing import Annotated

import numpy as np
from cyclopts import Parameter

from swarmfit import xray
from swarmfit.cli.options import parse_numbers
from swarmfit.cli.terminal import STATUS, AsJson, print_json
from swarmfit.xray.files.results import keyed


def triangulate(
    result: Path,
    /,
    *pixels: str,
    index: Annotated[int | None, Parameter(name=("--bone", "--frame"))] = None,
    as_json: AsJson = False,
) -> int:
    """Give the point in the CT that several X-rays show. Exits as the registration did.

    Args:
        result: The JSON that register wrote, of two or more views.
        pixels: COLUMN,ROW in each view, counted from 0. Those of further points may follow.
        index: The label or the frame whose pose to use, if the result has several.
    """
    key, results = keyed(xray.load_json(result))
    if index is None and len(results) == 1:
        (index,) = results
    if index is None or index not in results:
        option, known = "--bone" if key == "label" else "--frame", sorted(results)
        raise ValueError(
            f"{result} holds the {key}s from {known[0]} to {known[-1]}: choose one with {option}"
        )
    found = results[index]
    if not pixels or len(pixels) % len(found.cameras):
        raise ValueError(f"give a point's COLUMN,ROW in each of the {len(found.cameras)} views")
    places = np.array([parse_numbers("a pixel", text, (2,)) for text in pixels])
    places = places.reshape(-1, len(found.cameras), 2).swapaxes(0, 1)
    points, misses = (
        each(found.cameras, places) for each in (xray.triangulate, xray.miss_distance)
    )
    if as_json:
        print_json(
            {"verdict": found.verdict, "points": points.tolist(), "miss_distances": misses.tolist()}
        )
    else:
        print(f"{found.verdict}: {found.reason}")
        for (x, y, z), miss in zip(points, misses, strict=True):
            print(f"({x:z.2f}, {y:z.2f}, {z:z.2f}) mm (LPS); the rays miss by {miss:.2f} mm")
    return STATUS[found.verdict]
