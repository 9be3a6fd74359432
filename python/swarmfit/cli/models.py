"""What the classifier's commands share."""

import ctypes
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from swarmfit.cli.terminal import print_json

if TYPE_CHECKING:
    from swarmfit import mri

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faults it in again at the next step.

    Only a command may stop that, since the process is its own.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@Parameter(name="*", group="Outputs")
@dataclass(frozen=True)
class Reports:
    """The reports to write.

    Args:
        report: The whole report, as JSON.
        plot: A picture of the confusion matrix and the curves.
        as_json: Print JSON.
    """

    report: Path | None = None
    plot: Path | None = None
    as_json: Annotated[bool, Parameter(name="--json", negative="")] = False

    def give(self, report: "mri.Report") -> None:
        if self.as_json:
            print_json(report.as_document())
        else:
            print(report)
        if self.report:
            report.save_json(self.report)
        if self.plot:
            report.save_plot(self.plot)


def model_file(output: Path | None, default: str) -> Path:
    """A model is overwritten only by name."""
    if output is None and Path(default).exists():
        raise FileExistsError(f"{default} exists: name the model's file with --output")
    if output and output.is_dir():
        raise IsADirectoryError(f"{output} is a folder: --output names the model's file")
    return output or Path(default)
