"""python -m experiments.benchmark [SUITE ...] [--data FOLDER] [--fresh-shapes]"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

from rich.console import Console

from experiments.benchmark import interfaces, workloads
from experiments.benchmark.training import Cell, table_of, time_workload

SUITES = ("shapes", "features", "estimator", "real", "interfaces", "growth")
# Suites with a script and options of their own, and what each takes from the data folder.
SCRIPTS = {"comparison": "spambase.data", "accuracy": ".", "files": None, "streaming": None}
EVERY = (*SUITES, *SCRIPTS)


def save_chart(cells: list[Cell], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.9 + 0.17 * len(cells)), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:blue" if cell.ratio >= 2 else "tab:orange" for cell in cells]
    ratios = [cell.ratio - 1 for cell in cells]
    axes.barh([str(cell.job) for cell in cells], ratios, left=1, color=colours)
    axes.axvline(2, color="black", linestyle=":", linewidth=1)
    axes.set(
        xscale="log", ylim=(len(cells) - 0.4, -0.6), xlabel="times as fast as the fastest peer"
    )
    axes.set_xticks(ticks := [0.5, 1, 2, 4, 8, 16, 32], [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.tick_params("y", labelsize=7)
    figure.savefig(path, dpi=100)


def run_script(name: str, folder: Path | None) -> None:
    command = [sys.executable, "-m", f"experiments.benchmark.{name}"]
    if (data := SCRIPTS[name]) is None:
        subprocess.run(command, check=True)
    elif folder:
        subprocess.run([*command, folder / data], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time torchperc beside its peers.")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(EVERY)}; by default all")
    parser.add_argument("--data", type=Path, help="a folder of the public data files")
    parser.add_argument("--fresh-shapes", action="store_true", help="draw the shapes at random")
    parser.add_argument("--only", default="", help="only workloads whose name holds this text")
    parser.add_argument("--quick", action="store_true", help="leave out river and Vowpal Wabbit")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="save a chart of the training ratios here")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(EVERY):
        parser.error(f"no suite is called {', '.join(unknown)}")

    console, every_cell = Console(width=150), []
    for suite in options.suites or EVERY:
        if suite in SCRIPTS:
            run_script(suite, options.data)
        elif suite == "interfaces":
            console.print(interfaces.interfaces(options.repeats, options.data))
        elif suite == "growth":
            console.print(interfaces.growth(options.repeats))
        elif suite != "real" or options.data:
            jobs = (
                workloads.real_files(options.data)
                if suite == "real"
                else getattr(workloads, suite)(options.fresh_shapes)
            )
            cells = [
                time_workload(job, options.repeats, slow_peers=not options.quick)
                for job in jobs
                if options.only in str(job)
            ]
            if cells:
                console.print(table_of(f"{suite}, ns an example", cells))
            every_cell += cells
    if every_cell:
        mean = statistics.geometric_mean(cell.ratio for cell in every_cell)
        console.print(f"All {len(every_cell)} training cells: {mean:.1f}× the fastest peer.")
        if options.chart:
            save_chart(every_cell, options.chart)


if __name__ == "__main__":
    main()
