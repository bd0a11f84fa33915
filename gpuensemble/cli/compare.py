"""`gpuensemble compare`."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import numpy as np
import typer

from gpuensemble.cli import flags, scores, splits
from gpuensemble.cli.families import Family, auto_settings, model_of
from gpuensemble.cli.flags import option
from gpuensemble.cli.out_of_fold import on_each_fold
from gpuensemble.cli.problem import Problem, Request
from gpuensemble.cli.report import Comparison, failures, table_cells, verdict, write_report
from gpuensemble.cli.scores import Scores, Scoring
from gpuensemble.cli.splits import Split
from gpuensemble.cli.terminal import check_output, notify, say, say_json, say_table
from gpuensemble.cli.trainers import trainer_at
from gpuensemble.core.extras import optional_module

#: Each fold's scores, which are worked out only as they are asked for.
_ByFold = Iterator[Scores]

_WARM_UP_ROWS = 2000


def compare(
    file: flags.DataFile,
    target: flags.Target,
    report: Annotated[Path | None, option("Also write a page with plots.", "FILE.html")] = None,
    models: Annotated[
        list[Family] | None, typer.Option("--model", help="Only this family; repeatable.")
    ] = None,
    folds: Annotated[int, option("How many times to train and score.", min=2)] = splits.N_FOLDS,
    *,
    shared: flags.TrainingFlags,
    dialect: flags.Dialect,
) -> None:
    """Cross-validate AutoEnsemble, every family, a vote and a stack, and rank them."""
    if report:
        check_output(report, file)
        optional_module("matplotlib", "plot")
    scores.check_scorer(shared.scoring)
    seed, device, families = shared.seed, shared.device, [*dict.fromkeys(models or Family)]
    settings = {"auto": auto_settings(shared, families)}

    def make(family: str) -> Any:
        model = model_of(family, problem.classifies, problem.categorical, seed, device)
        return model.set_params(**settings.get(family, {}))

    with ExitStack() as stack:
        trainer = stack.enter_context(trainer_at(shared.scheduler))
        device_name = trainer.device_name(device)
        problem = trainer.read(Request(file, dialect, target, shared))
        X, problem = stack.enter_context(trainer.for_many_fits(problem, device))
        splits.check_roles(problem)
        cv = splits.folds_of(problem, folds, seed)
        classes = np.unique(problem.y) if problem.classifies else None
        scorer = Scoring(scores.metrics_for(make(families[0]), shared.scoring), classes)
        results = []
        baseline = _result(scores.BASELINE, scorer, len(cv), _baseline_scores(problem, cv, scorer))
        if baseline["error"]:
            raise ValueError(baseline["error"])
        rows = np.arange(0, len(problem.y), max(1, len(problem.y) // _WARM_UP_ROWS))
        sample = problem.X.take(rows), problem.y[rows]
        for family in families:
            trainer.warm_up(make(family), *sample)
            notify(f"Cross-validating {family} ...")
            by_fold = _model_scores(make(family), X, problem, cv, scorer, seed)
            results.append(_result(family.value, scorer, len(cv), by_fold))
        results.sort(key=lambda result: -np.nan_to_num(result["mean"], nan=-np.inf))
        if results[0]["error"]:
            raise ValueError(results[0]["error"])
        comparison = problem.summary() | {"metric": scorer.metrics[0], "folds": len(cv)}
        comparison |= {"device": device_name, "results": results, "baseline": baseline}
        comparison["command"] = _command_for(results[0]["model"], file, target, shared, dialect)
        if shared.json:
            say_json(comparison)
        else:
            _print_table(comparison)
        if report:
            notify("Drawing the report ...")
            write_report(report, file.name, comparison, problem, cv[-1], make, seed)
            notify(f"Wrote {report}")


def _command_for(
    family: str, file: Path, target: str, shared: flags.TrainingFlags, dialect: flags.Dialect
) -> str:
    """The command that trains this family on the file, read and split as it was here."""
    shared = replace(shared, json=False)
    shared = shared if family == "auto" else replace(shared, effort=None, time_limit=None)
    words = ["gpuensemble", "train", file, "--target", target, "--model", family]
    return flags.command_line([*words, "--out", "model.gpe"], shared, dialect)


def _y_and_weights(problem: Problem, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    return problem.y[rows], None if problem.weights is None else problem.weights[rows]


def _baseline_scores(problem: Problem, cv: list[Split], scorer: Scoring) -> _ByFold:
    for train, test in cv:
        baseline = scores.baseline_of(*_y_and_weights(problem, train), problem.classifies)
        yield scorer.of_constant(baseline, *_y_and_weights(problem, test))


def _model_scores(
    model: Any, X: Any, problem: Problem, cv: list[Split], scorer: Scoring, seed: int
) -> _ByFold:
    """Each fold's scores for a model."""

    def scored(fitted: Any, predictions: scores.Predictions, test: np.ndarray) -> Scores:
        return scorer.of(fitted, predictions, *_y_and_weights(problem, test))

    yield from on_each_fold(model, X, problem, cv, seed, scored)


def _result(name: str, scorer: Scoring, n_folds: int, by_fold: _ByFold) -> dict[str, Any]:
    """One model's row of the comparison. A mean is over the folds that define its metric."""
    start, failure = perf_counter(), None
    try:
        table = np.array([[*fold.values()] for fold in by_fold]).T
    except ValueError as error:
        table, failure = np.full((len(scorer.metrics), n_folds), np.nan), str(error)
    if not failure and np.isnan(table[0]).all():
        failure = f"{scorer.metrics[0]} is undefined in every fold. Choose another --scoring."
    with warnings.catch_warnings(action="ignore"):
        means, spread = [float(np.nanmean(row)) for row in table], float(np.nanstd(table[0]))
    found = {"model": name, "mean": means[0], "std": spread, "seconds": perf_counter() - start}
    metrics = dict(zip(scorer.metrics, means, strict=True))
    return found | {"scores": table[0].tolist(), "metrics": metrics, "error": failure}


def _print_table(comparison: Comparison) -> None:
    say("{folds} folds of {rows:,} rows, on {device}".format_map(comparison))
    say_table(table_cells(comparison), n_labels=2)
    for line in (*failures(comparison), verdict(comparison), comparison["command"]):
        say(line)
