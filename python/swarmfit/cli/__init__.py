"""The `swarmfit` command."""

import io
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from swarmfit import __version__

app = App(
    name="swarmfit",
    help="A fast particle swarm; X-ray to CT registration, and MRI classification, with it.",
    version=__version__,
    default_parameter=Parameter(negative_iterable=()),
    result_action="return_value",
)
_COMMANDS = (
    "demo register triangulate render compare tune train evaluate predict compress export"
    " reproduce info"
)
for _command in _COMMANDS.split():
    app.command(f"swarmfit.cli.{_command}:{_command}", name=_command)


def run(arguments: Sequence[str]) -> int:
    """The exit status: 1 for a mistake in the input, 2 for one in the command, else the command's."""
    try:
        return app(list(arguments), exit_on_error=False, print_error=False) or 0
    except KeyboardInterrupt:
        return 130
    except (
        CycloptsError,
        ValueError,
        OSError,
        RuntimeError,
        MemoryError,
        ModuleNotFoundError,
    ) as error:
        print("swarmfit:", *str(error).split(), file=sys.stderr)
        return 2 if isinstance(error, CycloptsError) else 1


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe may not take Greek letters
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
