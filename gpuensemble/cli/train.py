"""`gpuensemble train`."""

import sys
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import numpy as np
from sklearn.base import clone

import gpuensemble
from gpuensemble.cli import flags, scores, splits
from gpuensemble.cli.families import Family, auto_settings, model_of, with_settings
from gpuensemble.cli.flags import option
from gpuensemble.cli.model_report import write_model_report
from gpuensemble.cli.out_of_fold import check_can_score, out_of_fold
from gpuensemble.cli.problem import Problem, Request
from gpuensemble.cli.reasons import summary_pictures
from gpuensemble.cli.scores import Scored
from gpuensemble.cli.terminal import check_output, notify, say, say_json, say_table
from gpuensemble.cli.trainers import Trainer, trainer_at
from gpuensemble.core.extras import optional_module
from gpuensemble.estimators.access import set_file_notation

_STOPS = "n_iter_no_change"
_HOLDOUT = 0.2


def train(
    file: flags.DataFile,
    target: flags.Target,
    out: Annotated[Path, option("The model file to write.", "MODEL")],
    model: Annotated[Family, option("The family.")] = Family["auto"],
    settings: Annotated[
        list[str] | None, option("Any of its parameters; repeatable.", "NAME=VALUE", "--set")
    ] = None,
    holdout: Annotated[
        float | None,
        option(
            "The share of rows to score on; 0 for no score. By default 0.2, but without --time, "
            "auto is scored on its own folds.",
            min=0,
            max=0.9,
        ),
    ] = None,
    report: Annotated[Path | None, option("Also write a page with plots.", "FILE.html")] = None,
    *,
    shared: flags.TrainingFlags,
    dialect: flags.Dialect,
) -> None:
    """Train a model on all rows and save it, with its score on held-out rows."""
    check_output(out, file)
    if report:
        check_output(report, file)
        optional_module("matplotlib", "plot")
        if report.resolve() == out.resolve():
            raise ValueError("--report and --out name the same file.")
    scores.check_scorer(shared.scoring)
    seed, device, of_auto = shared.seed, shared.device, auto_settings(shared, [model])
    # Pooled over folds in time, a score would count the trend between them as explained.
    uses_folds = holdout is None and model == "auto" and not shared.time
    share = 0.0 if uses_folds else _HOLDOUT if holdout is None else holdout
    with trainer_at(shared.scheduler) as trainer:
        problem = trainer.read(Request(file, dialect, target, shared))
        estimator = model_of(model, problem.classifies, problem.categorical, seed, device)
        estimator = with_settings(estimator.set_params(**of_auto), settings or [])
        metrics = scores.metrics_for(estimator, shared.scoring)
        splits.check_roles(problem)
        scored = _scored(trainer, estimator, problem, metrics, share, seed)
        if uses_folds or report:
            problem = trainer.with_targets(problem)
            check_can_score(problem, metrics)
        start = perf_counter()
        fitted = _fitted(trainer, estimator, problem, seed)
        na = dialect.na or []
        set_file_notation(fitted, na=na, keep_case=dialect.keep_case, columns=problem.notation)
        gpuensemble.save(fitted, out)
        seconds = perf_counter() - start
        if uses_folds or report:
            try:
                found = out_of_fold(trainer, fitted, problem, metrics, shared)
            except ValueError as error:
                raise ValueError(f"{out} was saved, but could not be scored: {error}") from error
            scored = found.scored if uses_folds else scored
        shap = [*summary_pictures(fitted, trainer, problem.X, seed)] if report else []
    _say_result(model.value, fitted, problem, metrics[0], scored, out, seconds, shared.json)
    if report:
        notify("Drawing the report ...")
        later = scored if shared.time and scored.n_rows else None
        write_model_report(
            report, file.name, model.value, fitted, problem, found, later, shap, seed
        )
        notify(f"Wrote {report}")


def _say_result(
    family: str,
    fitted: Any,
    problem: Problem,
    metric: str,
    scored: Scored,
    out: Path,
    seconds: float,
    as_json: bool,
) -> None:
    n_test, of_model, of_baseline = scored
    board = vars(fitted).get("leaderboard_", {})
    if as_json:
        found = {"model": family, "metric": metric, "score": of_model.get(metric)}
        baseline = {"score": of_baseline.get(metric), "metrics": of_baseline}
        more = {"metrics": of_model, "baseline": baseline if n_test else None, "out": str(out)}
        more |= {"leaderboard": {name: board[name].tolist() for name in board}} if board else {}
        say_json(problem.summary() | found | more | {"seconds": seconds})
        return
    if n_test:
        cells = scored.cells(family)
        say(f"{scores.title(metric)} on {n_test:,} held-out rows: {cells[1][1]}")
        say_table(cells, n_labels=1)
    if board:
        kept = zip(fitted.members_, fitted.weights_, strict=True)
        say("Members: " + ", ".join(f"{weight:.0%} {name}" for name, weight in kept))
    if vars(fitted).get(_STOPS):
        n_kept, n_trained = fitted.best_iteration_, len(fitted.validation_score_)
        say(f"Early stopping: the best was round {n_kept} of {n_trained}, and the model ends there")
    say(f"Saved {type(fitted).__name__}, trained on {len(problem.y):,} rows, to {out}")


def _scored(
    trainer: Trainer, estimator: Any, problem: Problem, metrics: list[str], share: float, seed: int
) -> Scored:
    """The scores of a fit to all rows but this share."""
    if not share:
        return Scored(0, {}, {})
    part, test = trainer.split(problem, share, seed)
    baseline, truth = trainer.baseline(part), (test.y, test.weights)
    classes = np.union1d(baseline.classes_, test.y) if problem.classifies else None
    scoring = scores.Scoring(metrics, classes)
    of_baseline = scoring.of_constant(baseline, *truth)  # first, to find a wrong --scoring soon
    fitted = _fitted(trainer, clone(estimator), part, seed)
    of_model = scoring.of(fitted, trainer.predictions(fitted, test.X), *truth)
    return Scored(len(test.y), of_model, of_baseline)


def _fitted(trainer: Trainer, estimator: Any, problem: Problem, seed: int) -> Any:
    notify(f"Training on {len(problem.y):,} rows ...")
    if "cv" in vars(estimator):
        problem = trainer.with_targets(problem)
    overrides, options = splits.inner_folds(estimator, problem, seed), {}
    if "verbose" in vars(estimator) and sys.stderr.isatty():
        overrides["verbose"] = 1
    stops = {name for name, value in estimator.get_params().items() if value and _STOPS in name}
    if stops and not splits.is_random(problem):
        if stops != {_STOPS}:
            raise ValueError(f"A member's {_STOPS} cannot heed --group or --time.")
        problem, held = trainer.split(problem, estimator.validation_fraction, seed)
        options = {"X_val": held.X, "y_val": held.y, "sample_weight_val": held.weights}
    kept = {name: getattr(estimator, name) for name in overrides}
    return trainer.fit(estimator.set_params(**overrides), problem, **options).set_params(**kept)
