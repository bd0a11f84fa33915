"""Sparse tables: boosting and forests beside peers, the cost of more columns, and peak memory."""

import argparse
import resource
from functools import partial

import joblib
import numpy as np
from scipy import sparse
from sklearn import ensemble
from sklearn.feature_extraction.text import TfidfTransformer

import checkout  # noqa: F401
import gpuensemble
from booster_features import boosters
from overheads import best_times

KINDS = "word counts", "tf-idf", "uniform ones", "uniform values"


def table(kind, n_rows, n_columns, row_entries=50):
    """Words follow Zipf's law, and uniform tables use all columns alike. The target is linear."""
    rng = np.random.default_rng(0)
    shares = np.ones(n_columns) if "uniform" in kind else 1 / np.arange(10, n_columns + 10)
    columns = rng.choice(n_columns, n_rows * row_entries, p=rng.permutation(shares / shares.sum()))
    values = rng.random(len(columns)) if kind == "uniform values" else np.ones(len(columns))
    cells = np.repeat(np.arange(n_rows), row_entries), columns
    X = sparse.csr_matrix((values, cells), (n_rows, n_columns))
    X = TfidfTransformer().fit_transform(X) if kind == "tf-idf" else X
    signal = X @ (rng.normal(size=n_columns) * (rng.random(n_columns) < 0.05))
    return X.astype(np.float32), signal / signal.std() + rng.normal(0, 0.5, n_rows)


def print_ratios(title, models, X, y, repeats):
    models["ours"].fit(X[:2000], y[:2000]).predict(X[:2000])  # compiles
    fits = best_times([partial(model.fit, X, y) for model in models.values()], repeats)
    walks = best_times([partial(model.predict, X) for model in models.values()], repeats)
    for name, fit, walk in zip(models, fits, walks, strict=True):
        times = f"{fit:.2f} s | {fit / fits[0]:.2f} | {walk:.2f} s | {walk / walks[0]:.2f}"
        print(f"| {title} | {name} | {times} |", flush=True)


def boosting(options):
    for kind in options.kinds:
        X, y = table(kind, 50_000, 20_000)
        makers = boosters(options, "squared_error", 6, n_estimators=options.rounds)
        models = {
            "ours": makers["ours"](),
            "LightGBM": makers["LightGBM"](objective="l2"),
            "XGBoost": makers["XGBoost"](objective="reg:squarederror"),
        }
        print_ratios(f"{kind}, depth 6", models, X, y, options.repeats)


def defaults(options):
    """LightGBM's own settings, with which it drops thin columns."""
    import lightgbm

    for kind in options.kinds:
        X, y = table(kind, 50_000, 20_000)
        ours = gpuensemble.HistGradientBoostingClassifier(
            max_iter=options.rounds, early_stopping=False, device="cpu", n_jobs=options.threads
        )
        peer = lightgbm.LGBMClassifier(
            n_estimators=options.rounds, n_jobs=options.threads, verbose=-1
        )
        models = {"ours": ours, "LightGBM": peer}
        print_ratios(f"{kind}, 31 leaves", models, X, y > np.median(y), options.repeats)


def forests(options):
    X, y = table("word counts", 50_000, 20_000)
    for family in ("RandomForestClassifier", "ExtraTreesClassifier"):
        models = {
            "ours": getattr(gpuensemble, family)(8, n_jobs=options.threads, device="cpu"),
            "scikit-learn": getattr(ensemble, family)(8, n_jobs=options.threads),
        }
        print_ratios(family, models, X, y > np.median(y), options.repeats)


def columns(options):
    tables = [table("uniform ones", 100_000, n_columns, 10) for n_columns in (10_000, 100_000)]
    common = {"device": "cpu", "n_jobs": options.threads}
    for model in (
        gpuensemble.GradientBoostingRegressor(n_estimators=options.rounds, **common),
        gpuensemble.RandomForestRegressor(20, max_depth=10, **common),
        gpuensemble.AdaBoostRegressor(sampling="reweight", learning_rate=0.1, **common),
    ):
        few, many = best_times([partial(model.fit, *each) for each in tables], 1 + options.repeats)
        print(f"{type(model).__name__}, 10,000 to 100,000 columns: {few:.2f} s, x{many / few:.2f}")


def memory(options):
    """The whole process's peak, so it comes before the other jobs."""
    X, y = table("uniform ones", 100_000, 100_000, 10)
    gpuensemble.GradientBoostingClassifier(device="cpu").fit(X, y > 0).predict(X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"boosting on 100,000 x 100,000 peaks at {peak:.0f} MiB")


def main():
    jobs = {job.__name__: job for job in (memory, boosting, defaults, forests, columns)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.set_defaults(device="cpu")
    options = parser.parse_args()
    for name in options.only:
        jobs[name](options)


if __name__ == "__main__":
    main()
