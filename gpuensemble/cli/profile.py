"""`gpuensemble profile`."""

from pathlib import Path
from typing import Annotated, Any

from tqdm import tqdm

import gpuensemble
from gpuensemble.backends.calls import running_on
from gpuensemble.backends.choice import training_backend
from gpuensemble.cli.flags import DeviceFlag, option
from gpuensemble.cli.terminal import console, say
from gpuensemble.io.atomic import check_writable
from gpuensemble.profiling import charts, runs, sweep
from gpuensemble.profiling.text import SIMULATED, amount


def _sizes(what: str, least: int = 1) -> Any:
    return option(f"{what}; repeat it for several.", "N", min=least)


def profile(
    device: DeviceFlag = "auto",
    rows: Annotated[list[int] | None, _sizes("Rows in the table", 2)] = None,
    features: Annotated[list[int] | None, _sizes("Features in the table")] = None,
    classes: Annotated[list[int] | None, _sizes("Classes", 2)] = None,
    trees: Annotated[list[int] | None, _sizes("Trees in a batch")] = None,
    repeats: Annotated[int, option("Runs, of which the best counts.", min=1)] = 3,
    json: Annotated[Path | None, option("Save this run.", "FILE")] = None,
    against: Annotated[Path | None, option("Compare with a saved run.", "FILE")] = None,
    plot: Annotated[Path | None, option("Save a figure, as PNG, SVG or PDF.", "FILE")] = None,
) -> None:
    """Measure the kernels' throughput by rows, features, classes and trees in a batch."""
    earlier = runs.read_run(against) if against else None
    for path in filter(None, (json, plot)):
        check_writable(path)
    if plot:
        charts.check_figure_path(plot)
    with running_on(device):
        hardware = training_backend(device, None).hardware()
        given = {"rows": rows, "features": features, "classes": classes, "trees": trees}
        axes = sweep.DEFAULT_AXES["simulator" if hardware.simulated else hardware.device]
        axes = axes | {name: sorted(set(values)) for name, values in given.items() if values}
        points = sorted({point for line in sweep.points_along(axes).values() for point in line})
        for point in points:
            sweep.check_fits(device, point)
        bar = tqdm(points, "Compiling and measuring", leave=False, disable=None)
        run = {
            "version": gpuensemble.__version__,
            "device": hardware.device,
            "hardware": hardware.name,
            "copy_bytes_per_second": hardware.copy_bytes_per_second,
            "simulated": hardware.simulated,
            "axes": axes,
            "measurements": [row for point in bar for row in sweep.measure(device, point, repeats)],
        }
    before = runs.throughputs(earlier) if earlier else None
    _print_run(run, earlier, before)
    if json:
        runs.write_run(run, json)
    if plot:
        charts.save_figure(run, before, plot)


def _print_run(
    run: dict[str, Any], earlier: dict[str, Any] | None, before: runs.Throughputs | None
) -> None:
    bandwidth = amount(run["copy_bytes_per_second"], "B/s")
    say(f"{run['device']}: {run['hardware']}; copies at {bandwidth}")
    if run["simulated"]:
        say(SIMULATED)
    if earlier:
        caveat = ", a simulator, whose times mean nothing" if earlier["simulated"] else ""
        say(f"earlier: {earlier['hardware']}{caveat}")
        if runs.throughputs(run).keys().isdisjoint(before or {}):
            say("The two runs have no sizes in common, so there is nothing to compare.")
    for title, table in charts.sweep_tables(run, before):
        say()
        say(title)
        console().print(table)
