from pathlib import Path
from typing import Literal

import swarmfit
from swarmfit._tables import as_table
from swarmfit.cli.problems import ProblemOptions
from swarmfit.cli.terminal import AsJson, Output, print_json, showing_ticks
from swarmfit.tuning import Race


def tune(
    problem: str,
    /,
    *,
    options: ProblemOptions | None = None,
    recipe: Literal["race", "paper", "small"] = "race",
    budget: int | None = None,
    runs: int = 500,
    output: Output = None,
    plot: Path | None = None,
    checkpoint: Path | None = None,
    workers: int = 1,
    rng: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Find the (α, β) with which TAIW succeeds most often on a problem.

    Args:
        problem: A built-in function, module:function, phantom, or a CT with --xray.
        recipe: A race over a wide range, the paper's pipeline, or its small one for costly objectives.
        budget: The race's runs in all: 30,000 for a built-in function, else 3,000.
        runs: Of the chosen pair on fresh seeds.
        output: The JSON file for the strategy. The same command resumes if it was interrupted.
        plot: A picture of success over (α, β).
        checkpoint: A file that keeps every run, to resume from.
        workers: Processes for your own function; -1 for all cores.
        rng: A seed.
    """
    if budget is not None and recipe != "race":
        raise ValueError("--budget is for --recipe race")
    options = options or ProblemOptions()
    posed = options.make(problem)
    temporary = output.with_name(f"{output.name}.resume") if output and not checkpoint else None
    with showing_ticks() as progress:
        tuned = swarmfit.tune(
            posed.fun,
            posed.bounds,
            recipe=Race(budget) if recipe == "race" else recipe,
            runs=runs,
            optimum=posed.optimum,
            tolerance=posed.tolerance,
            vectorized=posed.vectorized,
            workers=workers,
            checkpoint=checkpoint or temporary,
            rng=rng,
            progress=progress,
            **options.size(posed),
        )
    if as_json:
        print_json(tuned.as_document())
    else:
        print(as_table([each.summary() for each in tuned.finalists]), end="\n\n")
        print(f"{tuned.message}\nUse --strategy taiw:{tuned.alpha:.5g},{tuned.beta:.6g}")
    if output:
        tuned.save(output)
    if plot:
        tuned.save_map(plot)
    if temporary:
        temporary.unlink()
