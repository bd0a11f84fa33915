"""The CPU's fixed costs: one row's prediction, a second thread, and the profiler's hooks.

Rivals take turns within one process, and each one's best time counts.
"""

import argparse
import contextlib
import inspect
from functools import partial
from unittest import mock

import numpy as np
from sklearn import ensemble

import checkout  # noqa: F401
import gpuensemble
from contest import timed
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core import recorder
from problems import generated


def best_times(rivals, repeats):
    return np.min([[timed(rival)[1] for rival in rivals] for _ in range(repeats)], axis=0)


def predict_singly(model, X):
    for row in X:
        model.predict(row[None])


def one_row(problem):
    """scikit-learn predicts on one thread, which for one row is its faster way."""
    ours = gpuensemble.RandomForestClassifier(device="cpu").fit(problem.X, problem.y)
    theirs = ensemble.RandomForestClassifier(n_jobs=-1).fit(problem.X, problem.y)
    rows = problem.X_test[:1000]
    rivals = [partial(predict_singly, model, rows) for model in (ours, theirs.set_params(n_jobs=1))]
    one, other = 1e6 * best_times(rivals, 3) / len(rows)
    print(f"one row, 100 trees: {one:.0f} µs; scikit-learn {other:.0f} µs, x{other / one:.1f}")


def threads(problem):
    for kind, options in (
        (gpuensemble.RandomForestClassifier, {}),
        (gpuensemble.ExtraTreesClassifier, {}),
        (gpuensemble.GradientBoostingClassifier, {"max_depth": 8}),
        (gpuensemble.AdaBoostClassifier, {}),
    ):
        models = [kind(n_estimators=100, device="cpu", n_jobs=n, **options) for n in (1, 2)]
        one, two = best_times([partial(model.fit, problem.X, problem.y) for model in models], 3)
        print(f"{kind.__name__}: {one:.2f} s on one thread, {two:.2f} s on two, x{one / two:.2f}")


def without_hooks(function):
    methods = {
        name: inspect.unwrap(item) for name, item in vars(CpuBackend).items() if callable(item)
    }
    hooks = {"timed": lambda _, kernel, *__: kernel, "stage": contextlib.nullcontext}
    with mock.patch.multiple(CpuBackend, **methods), mock.patch.multiple(recorder, **hooks):
        function()


def with_profile(function):
    with gpuensemble.profile():
        function()


def profiler(problem):
    model = gpuensemble.GradientBoostingClassifier(device="cpu")
    jobs = {
        "a fit of 100 rounds": partial(model.fit, problem.X, problem.y),
        "predicting single rows": partial(predict_singly, model, problem.X_test[:5000]),
    }
    for name, job in jobs.items():
        rivals = [partial(without_hooks, job), job, partial(with_profile, job)]
        bare, off, on = best_times(rivals, 9)
        print(f"{name}, against no hooks: profiler off x{off / bare:.2f}, on x{on / bare:.2f}")


JOBS = {"one-row": one_row, "threads": threads, "profiler": profiler}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rows", type=int, default=200_000)
    options = parser.parse_args()
    for job in options.only:
        JOBS[job](generated(options.rows))


if __name__ == "__main__":
    main()
