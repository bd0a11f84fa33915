"""The jobs on which LightGBM is nearest: one row, quantile losses, and leaf-wise trees."""

import argparse
from functools import partial

import joblib
import pandas as pd

import checkout  # noqa: F401
import gpuensemble
from booster_features import boosters, print_times
from overheads import best_times
from problems import generated


def each_of(predict, rows):
    for row in rows:
        predict(row)


def one_row(options):
    problem = generated(50_000, "Regressor", 500)
    ours, light, _ = boosters(options, "squared_error", 8, n_estimators=500).values()
    names = [f"x{column}" for column in range(problem.X.shape[1])]
    frame, test = (pd.DataFrame(X, columns=names) for X in (problem.X, problem.X_test))
    peer = light(objective="l2").fit(frame, problem.y)
    named, unnamed = (ours().fit(X, problem.y) for X in (frame, problem.X))
    frames = [test[row : row + 1] for row in range(len(test))]
    for title, model, predict, rows, peer_rows in (
        ("a data frame", named, peer.predict, frames, frames),
        ("a dict, beside a frame", named, peer.predict, test.to_dict("records"), frames),
        ("an array", unnamed, peer.booster_.predict, *[problem.X_test[:, None]] * 2),
    ):
        rivals = partial(each_of, model.predict, rows), partial(each_of, predict, peer_rows)
        one, other = 1e6 * best_times(rivals, 5) / len(rows)
        print(f"one row of {title}: {one:.0f} µs; LightGBM {other:.0f} µs, x{other / one:.2f}")


def quantiles(options):
    problem = generated(options.rows, "Regressor")
    for loss in ("quantile", "huber"):
        ours, light, _ = boosters(options, loss, 8).values()
        print_times(loss, {"ours": ours(), "LightGBM": light()}, problem.X, problem.y, options)


def leaves(options):
    import lightgbm

    problem, n_jobs = generated(options.rows, "Classifier"), options.threads
    shape = {"max_depth": None, "max_leaf_nodes": 31, "min_child_weight": 1.0}
    ours = gpuensemble.GradientBoostingClassifier(device="cpu", n_jobs=n_jobs, **shape)
    peer = lightgbm.LGBMClassifier(
        min_child_samples=1,
        min_child_weight=1.0,
        use_quantized_grad=True,
        n_jobs=n_jobs,
        verbose=-1,
    )
    print_times("31 leaves", {"ours": ours, "LightGBM": peer}, problem.X, problem.y, options)


def main():
    jobs = {job.__name__: job for job in (one_row, quantiles, leaves)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.set_defaults(device="cpu")
    options = parser.parse_args()
    for name in options.only:
        jobs[name](options)


if __name__ == "__main__":
    main()
