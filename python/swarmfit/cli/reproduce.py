from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import App, Parameter

from swarmfit._extras import needs_extra
from swarmfit.cli.models import keep_freed_memory
from swarmfit.cli.options import CameraOptions, ScanOptions
from swarmfit.cli.problems import ProblemOptions
from swarmfit.cli.terminal import AsJson, Flag, print_json, showing_ticks
from swarmfit.papers.tables import Tables, as_markdown, save_tables

reproduce = App(name="reproduce", help="Redo a paper's tables.")

Folder: TypeAlias = Annotated[
    Path, Parameter(name=("--output", "-o"), help="The folder for the tables and pictures.")
]


@reproduce.command
def taiw(
    ct: str = "phantom",
    /,
    *,
    xray: list[Path] | None = None,
    cameras: CameraOptions | None = None,
    scan: ScanOptions | None = None,
    output: Folder = Path("taiw-paper"),
    quick: Flag = False,
    rng: int = 0,
    as_json: AsJson = False,
) -> None:
    """Tables 1 to 7 of Krämer et al. 2025, its figures, and its search volume.

    Args:
        ct: The CT of the registration case, or phantom.
        xray: Its X-rays.
        quick: Only try the command, at sizes too small to mean anything.
        rng: A seed.
    """
    with needs_extra("torch"):
        from swarmfit.papers import kraemer
    if ct != "phantom" and not xray:
        raise ValueError("a CT needs --xray")
    case = ProblemOptions(xray=xray, cameras=cameras, scan=scan).make(ct)
    with showing_ticks() as progress:
        scale = kraemer.QUICK if quick else kraemer.Scale()
        tables = kraemer.Reproduction(output, scale, rng, progress).tables(case)
    _report(tables, output, as_json)


@reproduce.command
def mri(
    folder: Path,
    /,
    *,
    output: Folder = Path("mri-paper"),
    seconds: float = 8,
    seeds: int = 5,
    as_json: AsJson = False,
) -> None:
    """Tables 4 to 9 of Sengar et al. 2026, with a narrow network on small images.

    Args:
        folder: It holds a folder for each class.
        seconds: For each of a seed's 14 trainings.
        seeds: Their number.
    """
    keep_freed_memory()
    from swarmfit.papers import sengar

    with showing_ticks() as progress:
        tables = sengar.reproduce(folder, output, seconds, seeds, progress)
    _report(tables, output, as_json)


def _report(tables: Tables, folder: Path, as_json: bool) -> None:
    if as_json:
        print_json(tables)
    else:
        print(as_markdown(tables))
    save_tables(folder, tables)
