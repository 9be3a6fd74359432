"""Times swarmfit beside its peers, and writes docs/peers.md and its chart: python benches/peers.py"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from swarmfit._figures import new_figure
from swarmfit._tables import as_table

ROOT = Path(__file__).parents[1]
PAGE = """# Beside the peers

`python benches/peers.py` writes this page, from one run on {cores} cores of an {cpu} with {simd}, on {system}.
It needs the [benchmarks' setup](benchmarks.md).

![How many times faster swarmfit is than each peer](peers.png)

{table}

Times are medians, in milliseconds, with the objective included. The swarms follow the textbook rule, in f64.
In B, the objective's own time is most of swarmfit's. evosax does less: f32, random numbers for each particle,
and no bounds; it is compiled beforehand. Its time on C varies threefold between runs; the ratio can be as low as 2.3.
"Plain torch" is the same work as anyone would write it, in `tests/plain_torch.py`.
The DRRs are of a 512 × 512 × 133 chest CT, once it is prepared. The training step runs without the commands' allocator
setting, in bfloat16 where the CPU has it.
"""


def measure():
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        command = [
            sys.executable,
            "-m",
            "pytest",
            "benches",
            "-m",
            "peers",
            f"--benchmark-json={results}",
        ]
        subprocess.run(command, cwd=ROOT, check=True)
        return json.loads(results.read_text())


def rows_of(results):
    groups = defaultdict(dict)
    for each in results["benchmarks"]:
        name = each["name"].removeprefix("test_").replace("_", " ")
        groups[each["group"]][name] = 1e3 * each["stats"]["median"]
    return [
        {
            "workload": group,
            "swarmfit": times["swarmfit"],
            "peer": peer,
            "its time": time,
            "ratio": time / times["swarmfit"],
        }
        for group, times in groups.items()
        for peer, time in times.items()
        if not peer.startswith(("swarmfit", "objective"))
    ]


def draw(rows):
    figure = new_figure(10, 0.8 + 0.42 * len(rows), layout="constrained")
    axis = figure.subplots()
    bars = axis.barh(
        [f"{row['workload']}\nagainst {row['peer']}" for row in rows],
        [row["ratio"] - 1 for row in rows],
        left=1,
    )
    axis.bar_label(bars, [f"{row['ratio']:.3g}×" for row in rows], padding=3)
    axis.set(
        xscale="log",
        xlim=(1, 2 * max(row["ratio"] for row in rows)),
        xlabel="Times as fast as the peer",
    )
    axis.xaxis.set_major_formatter("{x:g}")
    axis.tick_params(axis="y", labelsize=8)
    axis.invert_yaxis()
    figure.savefig(ROOT / "docs/peers.png")


def main():
    from swarmfit._native import simd_level

    results = measure()
    rows, machine = rows_of(results), results["machine_info"]
    draw(rows)
    rounded = [
        {
            key: f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else cell
            for key, cell in row.items()
        }
        for row in rows
    ]
    page = PAGE.format(
        cores=machine["cpu"]["count"],
        cpu=machine["cpu"]["brand_raw"],
        simd=simd_level(),
        system=machine["system"],
        table=as_table(rounded),
    )
    (ROOT / "docs/peers.md").write_text(page, "utf-8")


if __name__ == "__main__":
    main()
