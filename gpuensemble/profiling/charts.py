"""A sweep's results as tables with bars, and as a figure."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.table import Table

from gpuensemble.core.extras import optional_module
from gpuensemble.profiling.runs import Throughputs, point_of, throughputs
from gpuensemble.profiling.sweep import STAGES, Point, points_along
from gpuensemble.profiling.text import SIMULATED, amount, plain_table

_BAR_WIDTH = 20


def _held_sizes(point: Point, axis: str) -> str:
    return ", ".join(f"{n:,} {name}" for name, n in point._asdict().items() if name != axis)


def sweep_tables(run: dict[str, Any], earlier: Throughputs | None) -> Iterator[tuple[str, Table]]:
    """A title and a table for each size that varies."""
    measured = {(result["stage"], point_of(result)): result for result in run["measurements"]}
    series = points_along(run["axes"])
    varied = {axis: points for axis, points in series.items() if len(points) > 1}
    for axis, points in (varied or {"trees": series["trees"]}).items():
        figures = (axis, "throughput", "of copy", *(() if earlier is None else ("x earlier",)))
        table = plain_table(("kernel",), figures)
        table.add_column("")
        for stage in STAGES:
            found = {
                point: measured[stage, point] for point in points if (stage, point) in measured
            }
            best = max((result["throughput"] for result in found.values()), default=0)
            for number, (point, result) in enumerate(found.items()):
                rate, fraction = result["throughput"], result["bandwidth_fraction"]
                cells = [amount(rate, f" {result['unit']}/s"), f"{fraction:.1%}"]
                if earlier is not None:
                    before = earlier.get((stage, point))
                    cells.append(f"{rate / before:.2f}" if before else "-")
                bar = "#" * max(1, round(_BAR_WIDTH * rate / best))
                table.add_row("" if number else stage, f"{getattr(point, axis):,}", *cells, bar)
        yield f"By {axis}, at {_held_sizes(points[0], axis)}", table


def check_figure_path(path: Path) -> None:
    canvas = optional_module("matplotlib.backend_bases", "plot").FigureCanvasBase
    if path.suffix[1:].lower() not in canvas.get_supported_filetypes():
        raise ValueError(f"--plot needs a name that ends in .png, .svg or .pdf; got {path}.")


def save_figure(run: dict[str, Any], earlier: Throughputs | None, path: Path) -> None:
    from matplotlib.figure import Figure

    series, runs = points_along(run["axes"]), {"this run": throughputs(run), "earlier": earlier}
    figure = Figure(figsize=(3.4 * len(series), 2.2 * len(STAGES)), layout="constrained")
    figure.suptitle(SIMULATED if run["simulated"] else run["hardware"])
    grid = figure.subplots(len(STAGES), len(series), sharex="col", sharey="row", squeeze=False)
    for row, (stage, (unit, _)) in zip(grid, STAGES.items(), strict=True):
        row[0].set_ylabel(f"{stage}, {unit}/s")
        for ax, (axis, points) in zip(row, series.items(), strict=True):
            for label, rates in runs.items():
                if found := [point for point in points if (stage, point) in (rates or {})]:
                    sizes = [getattr(point, axis) for point in found]
                    ax.loglog(sizes, [(rates or {})[stage, p] for p in found], "o-", label=label)
    for ax, (axis, points) in zip(grid[-1], series.items(), strict=True):
        ax.set_xlabel(f"{axis}\n{_held_sizes(points[0], axis)}")
    if earlier:
        grid[0, 0].legend()
    figure.savefig(path)
