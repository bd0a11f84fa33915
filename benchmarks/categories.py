"""How well category columns are used: scores beside peers, the cost of noise, and leaks.

A score is AUC for two classes, accuracy for more, and R² for values, on held-out rows.
"""

import argparse
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import checkout  # noqa: F401
import gpuensemble
from boosting import PEERS, gradient_boosters
from gpuensemble.model_selection import cross_val_score
from problems import from_folder

FAMILIES = "GradientBoosting", "RandomForest", "ExtraTrees", "AdaBoost"


def score(model, problem):
    model.fit(problem.X, problem.y)
    if len(getattr(model, "classes_", ())) == 2:
        return roc_auc_score(problem.y_test, model.predict_proba(problem.X_test)[:, 1])
    return model.score(problem.X_test, problem.y_test)


def print_table(header, rows):
    print("\n| " + " | ".join(header) + " |\n| --- |" + " ---: |" * (len(header) - 1))
    for name, figures in rows:
        print(f"| {name} | " + " | ".join(f"{figure:.4f}" for figure in figures) + " |", flush=True)


def with_categories(options):
    for problem in from_folder(options.data, options.only):
        if len(problem.X.select_dtypes(exclude=["number", "bool"]).columns):
            yield problem


def peers(options):
    """At the matched settings of `boosting.py`."""
    settings = SimpleNamespace(rounds=100, threads=None, device="cpu", peers=list(PEERS))

    def scores(problem):
        for _, make, data in gradient_boosters(problem, settings, depth=6):
            yield np.mean([score(make(random_state=seed), data) for seed in range(options.seeds)])

    rows = ((f"`{problem.name}`", scores(problem)) for problem in with_categories(options))
    print_table(["data", "ours", *PEERS], rows)


def defaults(options):
    def scores(problem):
        for family in FAMILIES:
            make = getattr(gpuensemble, family + problem.task)
            yield np.mean([score(make(random_state=s), problem) for s in range(options.seeds)])

    rows = ((f"`{problem.name}`", scores(problem)) for problem in with_categories(options))
    print_table(["data", *FAMILIES], rows)


def noise(options, n_rows=2000, n_tables=10):
    """The R² that a column of random names costs, as the mean over tables."""

    def cost(family, n_levels, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(6 * n_rows, 5)), columns=list("abcde"))
        y = 2 * X["a"] + X["b"] * X["c"] + rng.normal(scale=1.2, size=len(X))
        names = rng.integers(0, n_levels, len(X)) if n_levels else np.arange(len(X))
        model = getattr(gpuensemble, family + "Regressor")(random_state=seed)
        without, noisy = (
            model.fit(table[:n_rows], y[:n_rows]).score(table[n_rows:], y[n_rows:])
            for table in (X, X.assign(noise=[f"name {name}" for name in names]))
        )
        return without - noisy

    def mean_cost(family, n_levels):
        return np.mean([cost(family, n_levels, seed) for seed in range(n_tables)])

    counts = {"2": 2, "16": 16, "50": 50, "1,000": 1000, "all different": None}
    rows = (
        (title, [mean_cost(family, n) for family in FAMILIES[:3]]) for title, n in counts.items()
    )
    print_table(["levels of noise", *FAMILIES[:3]], rows)


def leaks(options):
    """Estimates from the training rows, beside the AUC on held-out ones."""
    (problem,) = from_folder(options.data, ["amazon_access"])
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(40_000), "name": rng.integers(0, 2000, 40_000).astype(str)})
    y = rng.integers(0, 2, len(X))
    chance = problem._replace(X=X[::2], y=y[::2], X_test=X[1::2], y_test=y[1::2])

    def scores(data):
        forest = gpuensemble.RandomForestClassifier(oob_score=True, random_state=0)
        boosting = gpuensemble.GradientBoostingClassifier(max_depth=6, random_state=0)
        yield score(forest, data)
        yield roc_auc_score(data.y, forest.oob_decision_function_[:, 1])
        yield cross_val_score(forest, data.X, data.y, cv=10, scoring="roc_auc").mean()
        yield score(boosting, data)
        yield cross_val_score(boosting, data.X, data.y, cv=10, scoring="roc_auc").mean()

    header = ["data", "forest: test", "out of bag", "10 folds", "boosting: test", "10 folds"]
    tables = {"`amazon_access`": problem, "2,000 levels, random labels": chance}
    print_table(header, ((title, scores(data)) for title, data in tables.items()))


JOBS = {"peers": peers, "defaults": defaults, "noise": noise, "leaks": leaks}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder of Parquet files")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--only", nargs="+", default=[], help="data sets")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for job in options.jobs:
        JOBS[job](options)


if __name__ == "__main__":
    main()
