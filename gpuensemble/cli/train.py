"""`gpuensemble train`."""

import sys
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import numpy as np
from sklearn.base import clone

import gpuensemble
from gpuensemble.cli import flags, scores, splits
from gpuensemble.cli.families import Family, model_of, with_settings
from gpuensemble.cli.flags import option
from gpuensemble.cli.problem import Problem, Request
from gpuensemble.cli.terminal import check_output, notify, say, say_json, say_table
from gpuensemble.cli.trainers import Trainer, trainer_at
from gpuensemble.estimators.access import set_file_notation

_STOPS = "n_iter_no_change"


def train(
    file: flags.DataFile,
    target: flags.Target,
    out: Annotated[Path, option("The model file to write.", "MODEL")],
    model: Annotated[Family, option("The family.")] = Family["random-forest"],
    settings: Annotated[
        list[str] | None, option("Any of its parameters; repeatable.", "NAME=VALUE", "--set")
    ] = None,
    holdout: Annotated[
        float, option("The share of rows to score on; 0 for no score.", min=0, max=0.9)
    ] = 0.2,
    *,
    shared: flags.TrainingFlags,
    dialect: flags.Dialect,
) -> None:
    """Score a model on held-out rows, then train it on all rows and save it."""
    check_output(out, file)
    scores.check_scorer(shared.scoring)
    seed, device = shared.seed, shared.device
    with trainer_at(shared.scheduler) as trainer:
        problem = trainer.read(Request(file, dialect, target, shared))
        estimator = model_of(model, problem.classifies, problem.categorical, seed, device)
        estimator = with_settings(estimator, settings or [])
        metrics = scores.metrics_for(estimator, shared.scoring)
        splits.check_roles(problem)
        n_test, of_model, of_baseline = _scored(trainer, estimator, problem, metrics, holdout, seed)
        start = perf_counter()
        fitted = _fitted(trainer, estimator, problem, seed)
        na = dialect.na or []
        set_file_notation(fitted, na=na, keep_case=dialect.keep_case, columns=problem.notation)
        gpuensemble.save(fitted, out)
    if shared.json:
        found = {"model": model.value, "metric": metrics[0], "score": of_model.get(metrics[0])}
        baseline = {"score": of_baseline.get(metrics[0]), "metrics": of_baseline}
        more = {"metrics": of_model, "baseline": baseline if holdout else None, "out": str(out)}
        say_json(problem.summary() | found | more | {"seconds": perf_counter() - start})
        return
    if holdout:
        rows = [
            (name, *(scores.formatted(*pair) for pair in figures.items()))
            for name, figures in ((model.value, of_model), (scores.BASELINE, of_baseline))
        ]
        say(f"{scores.title(metrics[0])} on {n_test:,} held-out rows: {rows[0][1]}")
        say_table([("model", *map(scores.title, metrics)), *rows], n_labels=1)
    if vars(fitted).get(_STOPS):
        n_kept, n_trained = fitted.best_iteration_, len(fitted.validation_score_)
        say(f"Early stopping: the best was round {n_kept} of {n_trained}, and the model ends there")
    say(f"Saved {type(estimator).__name__}, trained on {len(problem.y):,} rows, to {out}")


def _scored(
    trainer: Trainer, estimator: Any, problem: Problem, metrics: list[str], share: float, seed: int
) -> tuple[int, scores.Scores, scores.Scores]:
    """The number of held-out rows, the model's scores on them, and the baseline's."""
    if not share:
        return 0, {}, {}
    part, test = trainer.split(problem, share, seed)
    baseline, truth = trainer.baseline(part), (test.y, test.weights)
    classes = np.union1d(baseline.classes_, test.y) if problem.classifies else None
    scoring = scores.Scoring(metrics, classes)
    of_baseline = scoring.of_constant(baseline, *truth)  # first, to find a wrong --scoring soon
    fitted = _fitted(trainer, clone(estimator), part, seed)
    return len(test.y), scoring.of(fitted, trainer.predictions(fitted, test.X), *truth), of_baseline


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
