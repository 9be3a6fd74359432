from pathlib import Path
from typing import Literal

from swarmfit.cli.models import Reports, keep_freed_memory, model_file
from swarmfit.cli.terminal import Output, showing_ticks


def compress(
    model: Path,
    folder: Path,
    /,
    *,
    output: Output = None,
    method: Literal["swarm", "uniform", "velocity", "magnitude"] = "swarm",
    shrink: float = 10,
    speedup: float = 3,
    seconds: float | None = None,
    epochs: float | None = None,
    groups: Path | None = None,
    device: str = "auto",
    rng: int | None = None,
    reports: Reports | None = None,
) -> None:
    """Make a smaller and faster classifier from a trained one.

    Args:
        model: Its file.
        folder: The images that it was trained on.
        output: The new model's file; compressed.safetensors by default.
        method: A swarm chooses each layer's width, or all are cut evenly. velocity and magnitude only
            set weights to zero.
        shrink: How many times fewer values there are to be.
        speedup: How many times faster it is to be on a CPU.
        seconds: The budget: 60, unless this or --epochs is given.
        epochs: A budget with which one seed gives the same model each time.
        groups: A table of each file and its patient, or other group.
        device: auto, cpu, cuda or mps.
        rng: A seed.
    """
    path = model_file(output, "compressed.safetensors")
    keep_freed_memory()
    with showing_ticks() as progress:
        from swarmfit import mri

        small = mri.compress(
            mri.load(model),
            folder,
            method=method,
            shrink=shrink,
            speedup=speedup,
            seconds=seconds,
            epochs=epochs,
            groups=groups,
            device=device,
            rng=rng,
            progress=progress,
        )
    small.save(path)
    (reports or Reports()).give(small.report)
