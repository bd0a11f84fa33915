"""IsolationForest beside scikit-learn's: ROC AUC on rare classes, and the time to fit and score."""

import argparse
from functools import partial

import joblib
import numpy as np
from sklearn import ensemble
from sklearn.metrics import roc_auc_score

import checkout  # noqa: F401
import gpuensemble
from overheads import best_times
from problems import as_float32, from_folder

KINDS = gpuensemble.IsolationForest, ensemble.IsolationForest
RARE_SHARE, MOST_ROWS = 0.02, 20_000


def planted():
    """2% of the rows are spread evenly, or lie far out in one column with a long tail."""
    rng = np.random.default_rng(0)
    X, is_rare = rng.normal(size=(10_000, 10)), np.arange(10_000) < 200
    yield "planted, spread", np.where(is_rare[:, None], rng.uniform(-3, 3, X.shape), X), is_rare
    X = np.exp(X)
    X[is_rare, rng.integers(0, 10, 200)] += 100
    yield "planted, tails", X, is_rare


def real(folder):
    """The rarest class, thinned to 2% of the rows."""
    for problem in from_folder(folder) if folder else ():
        if problem.task == "Classifier" and problem.X.shape[1] < 100:
            rows = np.random.default_rng(0).permutation(len(problem.y))[:MOST_ROWS]
            classes, counts = np.unique(problem.y[rows], return_counts=True)
            is_rare = problem.y[rows] == classes[counts.argmin()]
            kept = ~is_rare | (is_rare.cumsum() <= RARE_SHARE * np.sum(~is_rare))
            yield problem.name, as_float32(problem).X[rows[kept]], is_rare[kept]


def scores(kind, X, seed, options):
    with joblib.parallel_config("threading", n_jobs=options.threads):  # or theirs scores on one
        return kind(n_jobs=options.threads, random_state=seed).fit(X).score_samples(X)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="a folder of Parquet files")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    options = parser.parse_args()
    for name, X, is_rare in (*planted(), *real(options.data)):
        seeds = range(options.seeds)
        ours, theirs = (
            np.array([roc_auc_score(is_rare, -scores(kind, X, seed, options)) for seed in seeds])
            for kind in KINDS
        )
        error = np.sqrt((ours.var() + theirs.var()) / len(seeds))
        print(f"| {name} | {ours.mean():.3f} | {theirs.mean():.3f} | ± {error:.3f} |", flush=True)
    X = np.random.default_rng(0).standard_normal((options.rows, 28), np.float32)
    ours, theirs = best_times([partial(scores, kind, X, 0, options) for kind in KINDS], 3)
    print(f"| {len(X):,} x 28 | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
