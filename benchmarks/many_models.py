"""Searches, bagging and stacking, beside scikit-learn's around its own or XGBoost's models.

Contenders take turns within one process, on the same number of threads. A peer's search is tried
with the threads inside each fit and with them across fits. A speed-up is its best time over ours.
"""

import argparse
import importlib
import importlib.util
from functools import partial

import joblib
from sklearn import ensemble, model_selection

import checkout  # noqa: F401
import gpuensemble
from contest import HEADER, Entrant, compare
from problems import as_float32, from_folder, generated, with_categories

GRID = {"n_estimators": [50, 100, 200], "max_depth": [4, 6], "learning_rate": [0.05, 0.1]}


def searching(module, booster, grid=GRID, **search):
    def make(n_estimators=None, random_state=0):
        candidates = {"n_estimators": [n_estimators]} if n_estimators else grid
        return module.GridSearchCV(booster(random_state=random_state), candidates, cv=5, **search)

    return make


def our_booster(problem, options):
    kind = getattr(gpuensemble, "GradientBoosting" + problem.task)
    matched = {"l2_regularization": 1.0, "min_child_weight": 1.0}
    return partial(kind, device=options.device, n_jobs=options.threads, **matched)


def search(problem, options):
    ours = searching(gpuensemble.model_selection, our_booster(problem, options))
    yield Entrant(f"gpuensemble {options.device}", ours, problem)
    if not importlib.util.find_spec("xgboost"):
        return
    kind = getattr(importlib.import_module("xgboost"), "XGB" + problem.task)
    booster = partial(kind, max_bin=255, enable_categorical=True, device=options.device)
    within, across = partial(booster, n_jobs=options.threads), partial(booster, n_jobs=1)
    theirs = with_categories(problem)
    yield Entrant("XGBoost, threads in a fit", searching(model_selection, within), theirs)
    if options.device == "cpu":
        make = searching(model_selection, across, n_jobs=options.threads)
        yield Entrant("XGBoost, a fit to a process", make, theirs)


def lanes(problem, options):
    """Sixty lanes of one length, so that batching is all that differs."""
    grid = {"max_depth": [4, 6], "learning_rate": [0.02, 0.05, 0.1, 0.15, 0.2, 0.3]}
    for name, module in (("fused", gpuensemble.model_selection), ("one by one", model_selection)):
        make = searching(module, our_booster(problem, options), grid)
        yield Entrant(f"gpuensemble {options.device}, {name}", make, problem)


def in_both_libraries(make, problem, options):
    ours = partial(make, gpuensemble, device=options.device, n_jobs=options.threads)
    yield Entrant(f"gpuensemble {options.device}", ours, problem)
    theirs = as_float32(problem)
    for table in (theirs.X, theirs.X_test):  # its gradient boosting refuses missing values
        table[table != table] = -1
    yield Entrant("scikit-learn", partial(make, ensemble, n_jobs=options.threads), theirs)


def bagging(problem, options):
    def make(module, n_estimators=100, **more):
        return getattr(module, "Bagging" + problem.task)(n_estimators=n_estimators, **more)

    return in_both_libraries(make, problem, options)


def stack(problem, options):
    def make(module, n_estimators=100, random_state=0, **more):
        settings = {"n_estimators": n_estimators, "random_state": random_state}
        families = ("RandomForest", "ExtraTrees", "GradientBoosting")
        members = [(name, getattr(module, name + problem.task)(**settings)) for name in families]
        return getattr(module, "Stacking" + problem.task)(members, **more)

    return in_both_libraries(make, problem, options)


JOBS = {job.__name__: job for job in (search, lanes, bagging, stack)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="a folder of Parquet files; else generated data")
    parser.add_argument("--sets", nargs="+", default=["adult"], help="of those in the folder")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--rows", type=int, default=100_000, help="of generated data")
    parser.add_argument("--repeats", type=int, default=2, help="each with another seed")
    options = parser.parse_args()

    print(f"{options.threads} threads\n\n{HEADER}")
    problems = (
        from_folder(options.data, options.sets) if options.data else [generated(options.rows)]
    )
    for problem in problems:
        for job in options.only:
            compare(job, JOBS[job](problem, options), options)


if __name__ == "__main__":
    main()
