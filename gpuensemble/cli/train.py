"""`gpuensemble train`."""

import sys
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer
from sklearn.base import clone

import gpuensemble
from gpuensemble.cli import flags
from gpuensemble.cli.families import Family, model_of, with_settings
from gpuensemble.cli.files import Dialect
from gpuensemble.cli.problem import Request
from gpuensemble.cli.sites import Site, site_at
from gpuensemble.cli.terminal import check_output, say, say_json


def train(
    file: flags.DataFile,
    target: flags.Target,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    model: Annotated[Family, typer.Option(help="The family.")] = Family["random-forest"],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any of its parameters; repeatable."),
    ] = None,
    holdout: Annotated[
        float, typer.Option(min=0, max=0.9, help="The share of rows to score on; 0 for no score.")
    ] = 0.2,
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
    """Score a model on held-out rows, then train it on all rows and save it."""
    dialect = Dialect.among(locals())
    check_output(out, file)
    with site_at(scheduler) as site:
        problem = site.read(Request(file, dialect, target, task, drop or [], categorical or []))
        estimator = model_of(model, problem.classifies, problem.categorical, seed, device)
        estimator, score = with_settings(estimator, settings or []), None
        if holdout:
            X, X_test, y, y_test = site.split(problem, holdout, seed)
            score = site.score(_fitted(site, clone(estimator), X, y), X_test, y_test)
        start = perf_counter()
        gpuensemble.save(fitted := _fitted(site, estimator, problem.X, problem.y), out)
    if json:
        found = {"model": model.value, "metric": problem.metric, "score": score, "out": str(out)}
        say_json(problem.summary() | found | {"seconds": perf_counter() - start})
        return
    if score is not None:
        say(f"{problem.metric} on {len(y_test):,} held-out rows: {score:.4f}")
    if vars(fitted).get("n_iter_no_change"):
        n_kept, n_trained = fitted.best_iteration_, len(fitted.validation_score_)
        say(f"Early stopping: the best was round {n_kept} of {n_trained}, and the model ends there")
    say(f"Saved {type(estimator).__name__}, trained on {len(problem.y):,} rows, to {out}")


def _fitted(site: Site, estimator: Any, X: Any, y: Any) -> Any:
    say(f"Training on {len(y):,} rows ...", stderr=True)
    if "verbose" not in vars(estimator) or not sys.stderr.isatty():
        return site.fit(estimator, X, y)
    verbose = estimator.verbose
    return site.fit(estimator.set_params(verbose=1), X, y).set_params(verbose=verbose)
