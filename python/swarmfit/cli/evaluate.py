from pathlib import Path

from swarmfit.cli.models import Reports
from swarmfit.cli.terminal import Flag


def evaluate(
    model: Path,
    folder: Path,
    /,
    *,
    groups: Path | None = None,
    include_seen: Flag = False,
    reports: Reports | None = None,
) -> None:
    """Score a classifier on the images in a folder that it has not seen.

    Args:
        model: Its file.
        folder: It holds a folder for each class.
        groups: A table of each file and its patient, or other group.
        include_seen: Also score the images that it was made from, and their twins.
    """
    from swarmfit import mri

    report = mri.evaluate(mri.load(model), folder, groups=groups, include_seen=include_seen)
    (reports or Reports()).give(report)
