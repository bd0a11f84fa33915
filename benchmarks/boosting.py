"""Boosting beside its peers: time to fit and to predict, and the score on held-out rows.

Contenders take turns within one process, on the same number of threads, with matched settings:
depth-wise growth, 255 bins, an L2 penalty of 1 and at least 1 of Hessian in a leaf. Binning is
included in every time; our compilation is not. A speed-up is a peer's best time over our best.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from sklearn import ensemble, tree
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score

import checkout
import gpuensemble
from contest import HEADER, Entrant, compare
from problems import Problem, as_float32, from_folder, generated, with_categories

PEERS = {"XGBoost": "xgboost", "LightGBM": "lightgbm"}
MEMORY_CHILD = """
import sys, joblib, numpy as np
X, y = (np.load(f"{sys.argv[1]}/{name}.npy") for name in "Xy")
def mebibytes(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if name in line) / 1024
model = joblib.load(f"{sys.argv[1]}/model")
model.fit(X[:2000], y[:2000])
before = mebibytes("VmRSS")
model.fit(X, y)
print(f"{mebibytes('VmHWM'):.0f} | {mebibytes('VmHWM') - before:.0f}")
"""


def gradient_boosters(problem, options, depth):
    """Ours first, then each peer that is installed."""
    common = {"n_estimators": options.rounds, "max_depth": depth, "n_jobs": options.threads}
    common |= {"learning_rate": 0.1, "min_child_weight": 1.0}
    ours = getattr(gpuensemble, "GradientBoosting" + problem.task)
    extra = {"l2_regularization": 1.0, "device": options.device}
    yield Entrant(f"gpuensemble {options.device}", partial(ours, **common, **extra), problem)
    installed = [name for name in options.peers if importlib.util.find_spec(PEERS[name])]
    theirs = with_categories(problem)
    if "XGBoost" in installed:
        kind = getattr(importlib.import_module("xgboost"), "XGB" + problem.task)
        extra = {"max_bin": 255, "reg_lambda": 1.0, "enable_categorical": True}
        yield Entrant("XGBoost", partial(kind, device=options.device, **common, **extra), theirs)
    if "LightGBM" in installed:
        kind = getattr(importlib.import_module("lightgbm"), "LGBM" + problem.task)
        extra = {"num_leaves": 2**depth, "reg_lambda": 1.0, "min_child_samples": 1, "verbose": -1}
        yield Entrant("LightGBM", partial(kind, **common, **extra), theirs)


def gradient_boosting(options):
    problem = generated(options.rows or 1_000_000)
    compare("GradientBoosting", gradient_boosters(problem, options, options.depth or 8), options)


def adaboost(options):
    problem, rounds = generated(options.rows or 200_000), {"n_estimators": options.rounds}
    extra = {"device": options.device, "n_jobs": options.threads}
    ours = partial(gpuensemble.AdaBoostClassifier, **rounds, **extra)
    theirs = partial(ensemble.AdaBoostClassifier, **rounds)
    entrants = [Entrant(f"gpuensemble {options.device}", ours, problem)]
    entrants += [Entrant("scikit-learn", theirs, problem)] if options.peers else []
    compare("AdaBoost", entrants, options)


def rare_positives(options, n_tables=8):
    """One row in a thousand is positive, so one table's area under the ROC curve is noisy."""
    n_rows, areas = options.rows or 300_000, {}
    for seed in range(n_tables):
        X, y = make_classification(
            2 * n_rows, 28, n_informative=14, weights=[0.999], flip_y=0, random_state=seed
        )
        X = X.astype(np.float32)
        problem = Problem("0.1% positives", "Classifier", X[::2], y[::2], X[1::2], y[1::2])
        for name, make, _ in gradient_boosters(problem, options, options.depth or 6):
            chances = make(random_state=0).fit(problem.X, problem.y).predict_proba(problem.X_test)
            areas.setdefault(name, []).append(roc_auc_score(problem.y_test, chances[:, 1]))
    print("\n| library | mean AUC with 0.1% positives | by table |\n| --- | ---: | --- |")
    for name, aucs in areas.items():
        print(f"| {name} | {np.mean(aucs):.4f} | {' '.join(f'{area:.4f}' for area in aucs)} |")


def memory(options):
    """Each library in a fresh process, whose growth is counted from after a small first fit."""
    problem = generated(options.rows or 1_000_000, n_test=1)
    print(
        "\n| library | peak of the process, MiB | growth in the fit, MiB |\n| --- | ---: | ---: |"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X"), problem.X)
        np.save(Path(folder, "y"), problem.y)
        for entrant in gradient_boosters(problem, options, options.depth or 8):
            joblib.dump(entrant.make(), Path(folder, "model"))
            command = [sys.executable, "-c", MEMORY_CHILD, folder]
            figures = subprocess.check_output(
                command, cwd=checkout.ROOT, env=environment, text=True
            )
            print(f"| {entrant.name} | {figures.strip()} |")


def published_settings(problem, options):
    """The settings of Zhu et al. for `letter`, and of Hastie et al. for `spam`."""
    if problem.name == "letter":
        name, kind = "AdaBoost, 200 x depth 16", "AdaBoostClassifier"
        settings = {"estimator": tree.DecisionTreeClassifier(max_depth=16), "n_estimators": 200}
    else:
        name, kind = "GradientBoosting, 500 x depth 4", "GradientBoostingClassifier"
        settings = {"n_estimators": 500, "max_depth": 4, "learning_rate": 0.05}
    extra = {"device": options.device, "n_jobs": options.threads}
    ours = partial(getattr(gpuensemble, kind), **settings, **extra)
    theirs = partial(getattr(ensemble, kind), **settings)
    entrants = [
        Entrant(f"gpuensemble {options.device}", ours, problem),
        Entrant("scikit-learn", theirs, as_float32(problem)),
    ]
    compare(name, entrants, options)


JOBS = {
    "gradient": gradient_boosting,
    "adaboost": adaboost,
    "rare": rare_positives,
    "memory": memory,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="a folder of Parquet files; else generated data")
    parser.add_argument("--only", nargs="+", default=[], help=f"data sets, or of {list(JOBS)}")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--rows", type=int, help="of generated data; each job has its own default")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--depth", type=int, help="8 for the job `gradient`, else 6")
    parser.add_argument("--repeats", type=int, default=2, help="each with another seed")
    options = parser.parse_args()

    print(f"{options.rounds} rounds, {options.threads} threads\n\n{HEADER}")
    if not options.data:
        for job in options.only or JOBS:
            JOBS[job](options)
        return
    for problem in from_folder(options.data, options.only):
        entrants = gradient_boosters(problem, options, options.depth or 6)
        compare("GradientBoosting", entrants, options)
        if problem.name in ("letter", "spam"):
            published_settings(problem, options)


if __name__ == "__main__":
    main()
