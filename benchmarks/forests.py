"""Forests beside their peers: time to fit and to predict, and the score on held-out rows.

Contenders take turns within one process, on the same number of threads. Binning is included in
our time; compilation is not. A speed-up is a peer's best time over our best.
"""

import argparse
import importlib
import importlib.util
import time
from statistics import mean

import joblib
import numpy as np
from sklearn.metrics import accuracy_score, r2_score

import checkout  # noqa: F401
from problems import as_float32, from_folder, generated

PEERS = {"scikit-learn": "sklearn", "intelex": "sklearnex", "cuML": "cuml"}
GENERATED_JOBS = {
    "forest": ("RandomForest", "Classifier"),
    "extra-trees": ("ExtraTrees", "Classifier"),
    "regression": ("RandomForest", "Regressor"),
}


def contenders(class_name, options):
    """Name, class and own parameters: ours first, then each peer that is installed and has it."""
    ours = getattr(importlib.import_module("gpuensemble"), class_name)
    yield (
        f"gpuensemble {options.device}",
        ours,
        {"device": options.device, "n_jobs": options.threads},
    )
    for name, package in PEERS.items():
        wanted = name in options.peers and (name != "cuML" or options.device == "cuda")
        if wanted and importlib.util.find_spec(package):
            peer = getattr(importlib.import_module(f"{package}.ensemble"), class_name, None)
            if peer is not None:
                yield name, peer, {} if name == "cuML" else {"n_jobs": options.threads}


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def measure(model, problem):
    _, fit_time = timed(model.fit, problem.X, problem.y)
    predicted, predict_time = timed(model.predict, problem.X_test)
    metric = accuracy_score if problem.task == "Classifier" else r2_score
    return fit_time, predict_time, metric(problem.y_test, predicted)


def compare(family, problem, options):
    entrants = list(contenders(family + problem.task, options))
    problems = [problem] + [as_float32(problem)] * (len(entrants) - 1)
    common = {"n_estimators": options.trees, "max_depth": options.depth}
    _, ours, own = entrants[0]
    measure(ours(n_estimators=2, max_depth=options.depth, **own), problem)  # compiles
    results = {name: [] for name, _, _ in entrants}
    for seed in range(options.repeats):
        for (name, kind, own), data in zip(entrants, problems, strict=True):
            results[name].append(measure(kind(random_state=seed, **common, **own), data))
    best = {name: np.min(runs, axis=0)[:2] for name, runs in results.items()}
    for name, runs in results.items():
        (fit, predict), speed_up = best[name], best[name] / best[entrants[0][0]]
        print(
            f"| {problem.name} | {family}{problem.task} | {name} | {fit:.3f} | {speed_up[0]:.1f} "
            f"| {predict:.3f} | {speed_up[1]:.1f} | {mean(run[2] for run in runs):.4f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="a folder of Parquet files; else generated data")
    parser.add_argument("--only", nargs="+", default=[], help="data sets, or generated jobs")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--rows", type=int, default=200_000, help="of generated data")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--depth", type=int)
    parser.add_argument("--repeats", type=int, default=2, help="each with another seed")
    options = parser.parse_args()

    print(f"{options.trees} trees, max_depth={options.depth}, {options.threads} threads\n")
    print("| data | model | library | fit, s | x ours | predict, s | x ours | mean score |")
    print("| --- | --- | --- | ---: | ---: | ---: | ---: | ---: |")
    if options.data:
        for problem in from_folder(options.data, options.only):
            for family in ("RandomForest", "ExtraTrees"):
                compare(family, problem, options)
    else:
        for job in options.only or GENERATED_JOBS:
            family, task = GENERATED_JOBS[job]
            compare(family, generated(options.rows, task), options)


if __name__ == "__main__":
    main()
