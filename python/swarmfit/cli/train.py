from pathlib import Path
from typing import Literal

from swarmfit.cli.models import Reports, keep_freed_memory, model_file
from swarmfit.cli.terminal import Output, showing_ticks


def train(
    folder: Path,
    /,
    *,
    output: Output = None,
    method: Literal["hybrid", "adam", "pso"] | None = None,
    seconds: float | None = None,
    epochs: float | None = None,
    recipe: Literal["tuned", "paper"] = "tuned",
    size: int | None = None,
    width: int | None = None,
    batch_norm: bool | None = None,
    learning_rate: float | None = None,
    particles: int | None = None,
    strategy: str | None = None,
    split: Literal["grouped", "paper"] = "grouped",
    groups: Path | None = None,
    start: Path | None = None,
    device: str = "auto",
    rng: int | None = None,
    reports: Reports | None = None,
) -> None:
    """Train a classifier, and score it on held-out images. The same command resumes if interrupted.

    Args:
        folder: It holds a folder for each class, or train and test folders that do.
        output: The model's file; model.safetensors by default.
        method: By default the recipe's.
        seconds: The budget: 60, unless this or --epochs is given.
        epochs: A budget with which one seed gives the same model each time.
        recipe: The tuned settings, or the paper's.
        size: The side of the network's input, in pixels.
        width: The channels of the first convolution.
        batch_norm: Whether the network has it.
        learning_rate: Adam's.
        particles: The size of the swarm.
        strategy: The swarm's: a name, cis:INERTIA, taiw:ALPHA,BETA, or a .json file.
        split: grouped keeps twins and siblings on one side. paper does not, and so leaks.
        groups: A table of each file and its patient, or other group.
        start: A model to go on from.
        device: auto, cpu, cuda or mps.
        rng: A seed.
    """
    path = model_file(output, "model.safetensors")
    checkpoint = path.with_name(f"{path.name}.resume")
    keep_freed_memory()
    with showing_ticks() as progress:
        from swarmfit import mri

        model = mri.train(
            folder,
            method=method,
            seconds=seconds,
            epochs=epochs,
            recipe=recipe,
            size=size,
            width=width,
            batch_norm=batch_norm,
            learning_rate=learning_rate,
            particles=particles,
            strategy=strategy,
            split=split,
            groups=groups,
            start=mri.load(start) if start else None,
            checkpoint=checkpoint,
            device=device,
            rng=rng,
            progress=progress,
        )
    model.save(path)
    checkpoint.unlink(missing_ok=True)
    (reports or Reports()).give(model.report)
