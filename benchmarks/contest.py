"""Timing contenders in turn, and printing each beside the first."""

import time
from collections.abc import Callable
from statistics import mean
from typing import NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from problems import Problem

HEADER = (
    "| data | model | library | fit, s | x ours | predict, s | x ours | mean score |\n"
    "| --- | --- | --- | ---: | ---: | ---: | ---: | ---: |"
)


class Entrant(NamedTuple):
    name: str
    make: Callable  # gives an estimator, and takes further parameters
    problem: Problem  # in the form that the library needs


def score(problem, predicted):
    metric = accuracy_score if problem.task == "Classifier" else r2_score
    return metric(problem.y_test, predicted)


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def measure(model, problem):
    _, fit_time = timed(model.fit, problem.X, problem.y)
    predicted, predict_time = timed(model.predict, problem.X_test)
    return fit_time, predict_time, score(problem, predicted)


def compare(title, entrants, options):
    """The first entrant is ours."""
    entrants = list(entrants)
    ours, results = entrants[0], {entrant.name: [] for entrant in entrants}
    measure(ours.make(n_estimators=2), ours.problem)  # compiles
    for seed in range(options.repeats):
        for name, make, problem in entrants:
            results[name].append(measure(make(random_state=seed), problem))
    best = {name: np.min(runs, axis=0)[:2] for name, runs in results.items()}
    for name, runs in results.items():
        (fit, predict), speed_up = best[name], best[name] / best[ours.name]
        print(
            f"| {ours.problem.name} | {title} | {name} | {fit:.3f} | {speed_up[0]:.2f} "
            f"| {predict:.3f} | {speed_up[1]:.2f} | {mean(run[2] for run in runs):.4f} |",
            flush=True,
        )
