from pathlib import Path
from typing import Annotated

import numpy as np
from cyclopts import Parameter

import swarmfit
from swarmfit._output import write_json
from swarmfit._tables import as_table
from swarmfit.analysis.compare import PAPER_STRATEGIES
from swarmfit.cli.problems import ProblemOptions
from swarmfit.cli.terminal import AsJson, Flag, Output, print_json, showing_ticks


def compare(
    *problems: str,
    options: ProblemOptions | None = None,
    strategy: Annotated[list[str] | None, Parameter(name=("--strategy", "-s"))] = None,
    runs: int = 100,
    output: Output = None,
    csv: Path | None = None,
    plots: Path | None = None,
    search_volume: Flag = False,
    workers: int = 1,
    rng: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Run strategies on problems, and test whether they differ.

    Args:
        problems: Built-in functions, module:function, phantom, or a CT with --xray. By default
            rosenbrock, griewank and rastrigin.
        strategy: A name, taiw:ALPHA,BETA, or a tuned .json file. Repeat it. By default taiw, aiw, ldi
            and cis.
        runs: Of each strategy on each problem.
        output: The whole result, as JSON.
        csv: The table.
        plots: A folder for the pictures.
        search_volume: Also predict each success ratio from the search volume of 10 runs.
        workers: Processes for your own function; -1 for all cores.
        rng: A seed.
    """
    options, generator = options or ProblemOptions(), np.random.default_rng(rng)
    posed = {
        text: options.make(text) for text in problems or ("rosenbrock", "griewank", "rastrigin")
    }
    strategies, size = strategy or PAPER_STRATEGIES, options.size(*posed.values())
    predictions = []
    with showing_ticks() as progress:
        found = swarmfit.compare(
            posed, strategies, runs=runs, workers=workers, rng=generator, progress=progress, **size
        )
        for number, (name, problem) in enumerate(posed.items() if search_volume else (), 1):
            volumes = {
                each: swarmfit.search_volume(
                    problem, each, rng=generator, progress=progress, **size
                )
                for each in strategies
            }
            predictions += [
                {"problem": name, "strategy": each, "predicted_success": volume.predicted_success}
                for each, volume in volumes.items()
            ]
            if plots:
                swarmfit.save_volume_plot(plots / f"search-volume-{number}.png", volumes)
    document = found.as_document() | ({"search_volume": predictions} if predictions else {})
    if as_json:
        print_json(document)
    else:
        print(found, *[as_table(predictions)] if predictions else (), sep="\n\n")
    if output:
        write_json(output, document)
    if csv:
        found.save_csv(csv)
    if plots:
        found.save_plots(plots)
