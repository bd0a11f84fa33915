"""`gpuensemble compare`."""

from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import numpy as np
import typer
from sklearn.metrics import get_scorer_names

from gpuensemble.cli import flags
from gpuensemble.cli.families import Family, model_of, shuffled_folds
from gpuensemble.cli.files import Dialect
from gpuensemble.cli.problem import Problem, Request
from gpuensemble.cli.report import table_cells, write_report
from gpuensemble.cli.sites import site_at
from gpuensemble.cli.terminal import check_output, console, say, say_json
from gpuensemble.core.extras import optional_module
from gpuensemble.model_selection import cross_val_score
from gpuensemble.profiling.text import plain_table

_WARM_UP_ROWS = 2000


def compare(
    file: flags.DataFile,
    target: flags.Target,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with plots.")
    ] = None,
    models: Annotated[
        list[Family] | None, typer.Option("--model", help="Only this family; repeatable.")
    ] = None,
    folds: Annotated[int, typer.Option(min=2, help="Shuffled, and stratified by class.")] = 5,
    scoring: Annotated[
        str | None, typer.Option(help="A scikit-learn scorer, in place of accuracy or r2.")
    ] = None,
    task: flags.TaskFlag = flags.Task.auto,
    drop: flags.Drop = None,
    categorical: flags.Categorical = None,
    numeric: flags.Numeric = None,
    seed: flags.Seed = 0,
    device: flags.DeviceFlag = "auto",
    scheduler: flags.Scheduler = None,
    json: flags.Json = False,
    encoding: flags.Encoding = "utf-8",
    delimiter: flags.Delimiter = None,
    skip: flags.Skip = None,
    decimal: flags.Decimal = None,
    thousands: flags.Thousands = "",
    date_format: flags.DateFormat = None,
    na: flags.Missing = None,
    sheet: flags.Sheet = None,
    omit_line: flags.OmitLine = None,
    keep_case: flags.KeepCase = False,
) -> None:
    """Cross-validate every family, a vote and a stack, and rank them."""
    request = Request(file, Dialect.among(locals()), target, task, drop or [], categorical or [])
    if report:
        check_output(report, file)
        optional_module("matplotlib", "plot")
    if scoring not in (None, *get_scorer_names()):
        raise ValueError(f"--scoring {scoring!r} is none of {', '.join(get_scorer_names())}.")

    def make(family: str) -> Any:
        return model_of(family, problem.classifies, problem.categorical, seed, device)

    with ExitStack() as stack:
        site = stack.enter_context(site_at(scheduler))
        device_name = site.device_name(device)
        X, problem = stack.enter_context(site.for_many_fits(site.read(request), device))
        splits = _splits(shuffled_folds(folds, problem.classifies, seed), problem)
        metric, results = scoring or problem.metric, []
        rows = np.arange(0, len(problem.y), max(1, len(problem.y) // _WARM_UP_ROWS))
        sample = problem.X.take(rows), problem.y[rows]
        say("Compiling kernels, which takes a minute the first time only ...", stderr=True)
        for family in dict.fromkeys(models or Family):
            site.warm_up(make(family), *sample)
            results.append(_result(family.value, make(family), X, problem.y, splits, metric))
        results.sort(key=lambda own: -np.nan_to_num(own["mean"], nan=-np.inf))
        if results[0]["error"]:
            raise ValueError(results[0]["error"])
        found = problem.summary() | {"metric": metric, "folds": folds, "device": device_name}
        found["results"] = results
        if json:
            say_json(found)
        else:
            _print_table(found)
        if report:
            say("Drawing the report ...", stderr=True)
            write_report(report, file.name, found, problem, make, seed)
            say(f"Wrote {report}", stderr=True)


def _splits(splitter: Any, problem: Problem) -> list[tuple[np.ndarray, np.ndarray]]:
    try:
        return list(splitter.split(problem.y, problem.y))
    except ValueError as error:
        raise ValueError(f"There are too few rows for --folds: {error}") from None


def _result(family: str, model: Any, X: Any, y: Any, splits: Any, metric: str) -> dict[str, Any]:
    say(f"Cross-validating {family} ...", stderr=True)
    start, failure, options = perf_counter(), None, {"scoring": metric, "error_score": "raise"}
    try:
        scores = cross_val_score(model, X, y, cv=splits, **options)
    except (ValueError, AttributeError) as error:  # the latter if the metric needs a missing method
        scores, failure = np.full(len(splits), np.nan), str(error)
    found = {"model": family, "mean": float(scores.mean()), "std": float(scores.std())}
    return found | {"seconds": perf_counter() - start, "scores": scores.tolist(), "error": failure}


def _print_table(found: dict[str, Any]) -> None:
    headings, *rows = table_cells(found)
    table = plain_table(headings[:2], headings[2:])
    for row in rows:
        table.add_row(*row)
    say(f"{found['folds']} folds of {found['rows']:,} rows, on {found['device']}")
    console().print(table)
    for own in found["results"]:
        if own["error"]:
            say(f"{own['model']} failed: {own['error']}")
