"""`gpuensemble compare`."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import numpy as np
import typer
from sklearn.base import clone

from gpuensemble.cli import flags, scores, splits
from gpuensemble.cli.families import Family, model_of
from gpuensemble.cli.flags import Dialect
from gpuensemble.cli.problem import Problem, Request
from gpuensemble.cli.report import table_cells, write_report
from gpuensemble.cli.sites import site_at
from gpuensemble.cli.terminal import check_output, say, say_json, say_table
from gpuensemble.core.extras import optional_module
from gpuensemble.estimators._base import members
from gpuensemble.model_selection.trials import shared_data
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.plans import Plan, most_open_plans, together

#: Each fold's scores, which are worked out only as they are asked for.
_ByFold = Iterator[dict[str, float]]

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
    folds: Annotated[int, typer.Option(min=2, help="How many times to train and score.")] = 5,
    scoring: flags.Scorer = None,
    weight: flags.Weight = None,
    group: flags.Group = None,
    time: flags.Time = None,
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
    dialect, roles = Dialect.among(locals()), flags.roles(weight=weight, group=group, time=time)
    request = Request(
        file, dialect, target, task, drop or [], categorical or [], roles, numeric or []
    )
    if report:
        check_output(report, file)
        optional_module("matplotlib", "plot")
    scores.check_scorer(scoring)

    def make(family: str) -> Any:
        return model_of(family, problem.classifies, problem.categorical, seed, device)

    with ExitStack() as stack:
        site = stack.enter_context(site_at(scheduler))
        device_name = site.device_name(device)
        X, problem = stack.enter_context(site.for_many_fits(site.read(request), device))
        splits.check_roles(problem)
        cv, families = splits.folds_of(problem, folds, seed), [*dict.fromkeys(models or Family)]
        classes = np.unique(problem.y) if problem.classifies else None
        judge = scores.Scoring(scores.metrics_for(make(families[0]), scoring), classes)
        results = []
        baseline = _result(scores.BASELINE, judge, len(cv), _of_baseline(problem, cv, judge))
        if baseline["error"]:
            raise ValueError(baseline["error"])
        rows = np.arange(0, len(problem.y), max(1, len(problem.y) // _WARM_UP_ROWS))
        sample = problem.X.take(rows), problem.y[rows]
        say("Compiling kernels, which takes a minute the first time only ...", stderr=True)
        for family in families:
            site.warm_up(make(family), *sample)
            say(f"Cross-validating {family} ...", stderr=True)
            by_fold = _of_model(make(family), X, problem, cv, judge, seed)
            results.append(_result(family.value, judge, len(cv), by_fold))
        results.sort(key=lambda own: -np.nan_to_num(own["mean"], nan=-np.inf))
        if results[0]["error"]:
            raise ValueError(results[0]["error"])
        found = problem.summary() | {"metric": judge.metrics[0], "folds": len(cv)}
        found |= {"device": device_name, "results": results, "baseline": baseline}
        if json:
            say_json(found)
        else:
            _print_table(found)
        if report:
            say("Drawing the report ...", stderr=True)
            write_report(report, file.name, found, problem, cv[-1], make, seed)
            say(f"Wrote {report}", stderr=True)


def _truth(problem: Problem, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    weights = problem.by_role.get("weight")
    return problem.y[rows], None if weights is None else weights[rows]


def _of_baseline(problem: Problem, cv: list[splits.Split], judge: scores.Scoring) -> _ByFold:
    for train, test in cv:
        baseline = scores.baseline_of(*_truth(problem, train), problem.classifies)
        yield judge.of_constant(baseline, *_truth(problem, test))


def _of_model(
    model: Any, X: Any, problem: Problem, cv: list[splits.Split], judge: scores.Scoring, seed: int
) -> _ByFold:
    """The folds are trained together, as in `cross_validate`, which takes no weights to score."""
    data, _ = shared_data(X, problem.y, {"sample_weight": problem.by_role.get("weight")})

    def in_fold(train: np.ndarray, test: np.ndarray) -> Plan[dict[str, float]]:
        inner = splits.inner_folds(model, splits.part_of(problem._replace(X=data), train), seed)
        own = clone(model).set_params(**inner)
        fitted = yield from members.fitting_to_part(own, data.take(train), None)
        X_test = data.take(test).host_view if members.is_ours(fitted) else test
        return judge.of(fitted, scores.answers_of(fitted, X_test), *_truth(problem, test))

    yield from run(together((in_fold(*fold) for fold in cv), most_open_plans(len(problem.y))))


def _result(name: str, judge: scores.Scoring, n_folds: int, by_fold: _ByFold) -> dict[str, Any]:
    """A mean is over the folds in which its metric is defined."""
    start, failure = perf_counter(), None
    try:
        table = np.array([[*own.values()] for own in by_fold]).T
    except ValueError as error:
        table, failure = np.full((len(judge.metrics), n_folds), np.nan), str(error)
    if not failure and np.isnan(table[0]).all():
        failure = f"{judge.metrics[0]} is undefined in every fold. Choose another --scoring."
    with warnings.catch_warnings(action="ignore"):
        means, spread = [float(np.nanmean(own)) for own in table], float(np.nanstd(table[0]))
    found = {"model": name, "mean": means[0], "std": spread, "seconds": perf_counter() - start}
    metrics = dict(zip(judge.metrics, means, strict=True))
    return found | {"scores": table[0].tolist(), "metrics": metrics, "error": failure}


def _print_table(found: dict[str, Any]) -> None:
    say(f"{found['folds']} folds of {found['rows']:,} rows, on {found['device']}")
    say_table(table_cells(found), n_labels=2)
    for own in found["results"]:
        if own["error"]:
            say(f"{own['model']} failed: {own['error']}")
