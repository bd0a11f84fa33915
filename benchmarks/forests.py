"""Forests beside their peers: time to fit and to predict, and the score on held-out rows.

Contenders take turns within one process, on the same number of threads. Binning is included in
our time; compilation is not. A speed-up is a peer's best time over our best.
"""

import argparse
import importlib
import importlib.util
from functools import partial

import joblib

import checkout  # noqa: F401
import gpuensemble
from contest import HEADER, Entrant, compare
from problems import as_float32, from_folder, generated

PEERS = {"scikit-learn": "sklearn", "intelex": "sklearnex", "cuML": "cuml"}
GENERATED_JOBS = {
    "forest": ("RandomForest", "Classifier"),
    "extra-trees": ("ExtraTrees", "Classifier"),
    "regression": ("RandomForest", "Regressor"),
}


def forests(class_name, problem, options):
    """Ours first, then each peer that is installed and has the class."""
    common = {"n_estimators": options.trees, "max_depth": options.depth}
    extra = {"device": options.device, "n_jobs": options.threads}
    ours = partial(getattr(gpuensemble, class_name), **common, **extra)
    yield Entrant(f"gpuensemble {options.device}", ours, problem)
    theirs = as_float32(problem)
    for name, package in PEERS.items():
        wanted = name in options.peers and (name != "cuML" or options.device == "cuda")
        if wanted and importlib.util.find_spec(package):
            peer = getattr(importlib.import_module(f"{package}.ensemble"), class_name, None)
            if peer is not None:
                extra = {} if name == "cuML" else {"n_jobs": options.threads}
                yield Entrant(name, partial(peer, **common, **extra), theirs)


def compare_family(family, problem, options):
    compare(family + problem.task, forests(family + problem.task, problem, options), options)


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
    print(HEADER)
    if options.data:
        for problem in from_folder(options.data, options.only):
            for family in ("RandomForest", "ExtraTrees"):
                compare_family(family, problem, options)
    else:
        for job in options.only or GENERATED_JOBS:
            family, task = GENERATED_JOBS[job]
            compare_family(family, generated(options.rows, task), options)


if __name__ == "__main__":
    main()
