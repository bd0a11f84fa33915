"""Quantile forests beside the `quantile-forest` package, and intervals beside constant ones."""

import argparse
from functools import partial

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import train_test_split

import checkout  # noqa: F401
from gpuensemble import AutoEnsembleRegressor, QuantileForestRegressor
from overheads import best_times
from problems import as_float32, from_folder

QUANTILES, COVERAGE = [0.05, 0.25, 0.5, 0.75, 0.95], 0.9
THEIR_TREES = {"min_samples_split": 2, "max_features": 1.0}


def quantiles(problem, options):
    """Our pinball loss over the package's, and its time over ours, for fit plus predict."""
    from quantile_forest import RandomForestQuantileRegressor

    def run(kind, own):
        model = kind(
            n_jobs=options.threads, random_state=0, **(THEIR_TREES if options.same else {})
        )
        found = model.fit(own.X, own.y).predict(own.X_test, quantiles=QUANTILES)
        pairs = zip(found.T, QUANTILES, strict=True)
        losses[kind] = np.mean([mean_pinball_loss(own.y_test, each, alpha=q) for each, q in pairs])

    losses, ours = {}, partial(run, QuantileForestRegressor, problem)
    ours()  # compiles
    coded, fill = as_float32(problem), SimpleImputer(strategy="median")  # it refuses gaps
    coded = coded._replace(X=fill.fit_transform(coded.X), X_test=fill.transform(coded.X_test))
    theirs = partial(run, RandomForestQuantileRegressor, coded)
    times, (our_loss, their_loss) = best_times([ours, theirs], options.repeats), losses.values()
    return our_loss / their_loss, times[1] / times[0]


def intervals(model, problem, options):
    """The share covered, and the mean width over that of split conformal with the same model."""
    model = clone(model).set_params(n_jobs=options.threads)
    X, X_held, y, y_held = train_test_split(problem.X, problem.y, test_size=0.25, random_state=0)
    errors = np.sort(np.abs(model.fit(X, y).predict(X_held) - y_held))
    constant = 2 * errors[int(np.ceil(COVERAGE * (len(errors) + 1))) - 1]
    low, high = model.fit(problem.X, problem.y).predict_interval(problem.X_test, COVERAGE).T
    width = np.mean(high - low)
    covered = np.mean((low <= problem.y_test) & (problem.y_test <= high))
    return covered, 1.0 if width == constant else width / constant


def main():
    jobs = {
        "quantiles": quantiles,
        "forest-intervals": partial(intervals, QuantileForestRegressor(random_state=0)),
        "auto-intervals": partial(intervals, AutoEnsembleRegressor("fast", random_state=0)),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder of Parquet files")
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--sets", nargs="+", default=())
    parser.add_argument("--same", action="store_true", help="grow trees as the package does")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    options = parser.parse_args()
    problems = [own for own in from_folder(options.data, options.sets) if own.task == "Regressor"]
    for name in options.only:
        found = {problem.name: jobs[name](problem, options) for problem in problems}
        for row, pair in [*found.items(), ("mean", np.mean([*found.values()], axis=0))]:
            print(f"| {name} | {row} | {pair[0]:.3f} | {pair[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
