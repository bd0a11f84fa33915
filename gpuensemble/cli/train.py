"""`gpuensemble train`."""

import sys
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import numpy as np
import typer
from sklearn.base import clone

import gpuensemble
from gpuensemble.cli import flags, scores, splits
from gpuensemble.cli.families import Family, model_of, with_settings
from gpuensemble.cli.flags import Dialect
from gpuensemble.cli.problem import Problem, Request
from gpuensemble.cli.sites import Site, site_at
from gpuensemble.cli.terminal import check_output, say, say_json, say_table
from gpuensemble.estimators.access import set_file_notation

_STOPS = "n_iter_no_change"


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
    """Score a model on held-out rows, then train it on all rows and save it."""
    dialect = Dialect.among(locals())
    roles = flags.roles(weight=weight, group=group, time=time)
    request = Request(
        file, dialect, target, task, drop or [], categorical or [], roles, numeric or []
    )
    check_output(out, file)
    scores.check_scorer(scoring)
    with site_at(scheduler) as site:
        problem = site.read(request)
        estimator = model_of(model, problem.classifies, problem.categorical, seed, device)
        estimator = with_settings(estimator, settings or [])
        metrics = scores.metrics_for(estimator, scoring)
        splits.check_roles(problem)
        n_scored, own, constant = _scored(site, estimator, problem, metrics, holdout, seed)
        start = perf_counter()
        fitted = _fitted(site, estimator, problem, seed)
        set_file_notation(fitted, na=na or [], keep_case=keep_case, columns=problem.notation)
        gpuensemble.save(fitted, out)
    if json:
        found = {"model": model.value, "metric": metrics[0], "score": own.get(metrics[0])}
        baseline = {"score": constant[metrics[0]], "metrics": constant} if holdout else None
        more = {"metrics": own, "baseline": baseline, "out": str(out)}
        say_json(problem.summary() | found | more | {"seconds": perf_counter() - start})
        return
    if holdout:
        rows = [
            (name, *(scores.figure(*pair) for pair in figures.items()))
            for name, figures in ((model.value, own), (scores.BASELINE, constant))
        ]
        say(f"{scores.title(metrics[0])} on {n_scored:,} held-out rows: {rows[0][1]}")
        say_table([("model", *map(scores.title, metrics)), *rows], n_labels=1)
    if vars(fitted).get(_STOPS):
        n_kept, n_trained = fitted.best_iteration_, len(fitted.validation_score_)
        say(f"Early stopping: the best was round {n_kept} of {n_trained}, and the model ends there")
    say(f"Saved {type(estimator).__name__}, trained on {len(problem.y):,} rows, to {out}")


def _scored(
    site: Site, estimator: Any, problem: Problem, metrics: list[str], share: float, seed: int
) -> tuple[int, dict[str, float], dict[str, float]]:
    """The number of held-out rows, the model's scores on them, and the baseline's."""
    if not share:
        return 0, {}, {}
    part, test = site.split(problem, share, seed)
    baseline, truth = site.baseline(part), (test.y, test.by_role.get("weight"))
    classes = np.union1d(baseline.classes_, test.y) if problem.classifies else None
    scoring = scores.Scoring(metrics, classes)
    constant = scoring.of_constant(baseline, *truth)  # first, to find a wrong --scoring soon
    fitted = _fitted(site, clone(estimator), part, seed)
    return len(test.y), scoring.of(fitted, site.answers(fitted, test.X), *truth), constant


def _fitted(site: Site, estimator: Any, problem: Problem, seed: int) -> Any:
    say(f"Training on {len(problem.y):,} rows ...", stderr=True)
    if "cv" in vars(estimator):
        problem = site.with_targets(problem)
    passing, options = splits.inner_folds(estimator, problem, seed), {}
    if "verbose" in vars(estimator) and sys.stderr.isatty():
        passing["verbose"] = 1
    stops = {name for name, own in estimator.get_params().items() if own and _STOPS in name}
    if stops and not splits.is_random(problem):
        if stops != {_STOPS}:
            raise ValueError(f"A member's {_STOPS} cannot heed --group or --time.")
        problem, judged = site.split(problem, estimator.validation_fraction, seed)
        weights = judged.by_role.get("weight")
        options = {"X_val": judged.X, "y_val": judged.y, "sample_weight_val": weights}
    kept = {name: getattr(estimator, name) for name in passing}
    return site.fit(estimator.set_params(**passing), problem, **options).set_params(**kept)
