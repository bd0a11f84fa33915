"""Forests, AdaBoost and gradient boosting on a table of flights must equal the CPU's, bit for bit.

The table is a Parquet file with the columns `target` and `is_test`, or else a generated one.
"""

import argparse
import traceback
from pathlib import Path

import numpy as np
import pandas as pd

import checkout  # noqa: F401
import gpuensemble
from contest import score
from gpu_clock import best_seconds, is_simulated, milliseconds
from gpu_jobs import FEW_TREES, TINY_ROWS, require_same
from problems import Problem, from_folder
from step_runner import result

N_FLIGHTS = 330_000
FAMILIES = {
    "RandomForest": {"n_estimators": 20},
    "ExtraTrees": {"n_estimators": 20},
    "AdaBoost": {"n_estimators": 50},
    "GradientBoosting": {"n_estimators": 50, "max_depth": 6},
}


def generated_flights(n_rows):
    """A schedule with categories, rare levels and gaps, and whether each flight was late."""
    random = np.random.default_rng(0)

    def levels(prefix, n_levels):
        shares = 1 / np.arange(1, n_levels + 1)
        codes = random.choice(n_levels, n_rows, p=shares / shares.sum())
        names = [f"{prefix}{code}" for code in range(n_levels)]
        return pd.Categorical.from_codes(codes, names), random.normal(0, 0.4, n_levels)[codes]

    (carrier, by_carrier), (dest, by_dest) = levels("carrier ", 16), levels("airport ", 104)
    month, hour = random.integers(1, 13, n_rows), random.integers(5, 24, n_rows)
    wind = random.gamma(2, 5, n_rows)
    X = pd.DataFrame(
        {
            "month": month,
            "day_of_week": random.integers(0, 7, n_rows),
            "departure": 100 * hour + random.integers(0, 60, n_rows),
            "carrier": carrier,
            "flight": random.integers(1, 4000, n_rows),
            "origin": levels("airport ", 3)[0],
            "dest": dest,
            "distance": 80 + 23 * dest.codes.astype(np.int64),
            "wind": wind,
        }
    )
    for name in ("dest", "wind"):
        X[name] = X[name].mask(random.random(n_rows) < 0.05)
    delay = by_carrier + by_dest + 0.12 * (hour - 14) + 0.04 * wind + np.isin(month, (6, 7, 12))
    y, n_train = (delay + random.logistic(size=n_rows) > 2).astype(np.int8), n_rows * 4 // 5
    rows = X[:n_train], y[:n_train], X[n_train:], y[n_train:]
    return Problem("generated flights", "Classifier", *rows)


def table(path, tiny):
    if path is None:
        return generated_flights(2 * TINY_ROWS if tiny else N_FLIGHTS)
    (problem,) = from_folder(path.parent, [path.stem])
    if not tiny:
        return problem
    parts = (part[:: max(1, len(part) // TINY_ROWS)] for part in problem[2:])
    return Problem(problem.name, problem.task, *parts)


def model(family, problem, device, n_trees=None):
    parameters = FAMILIES[family] | ({"n_estimators": n_trees} if n_trees else {})
    return getattr(gpuensemble, family + problem.task)(device=device, random_state=0, **parameters)


def check(family, problem, n_trees):
    data = problem.X, problem.y
    on_gpu, on_cpu = (model(family, problem, name, n_trees).fit(*data) for name in ("cuda", "cpu"))
    require_same(on_gpu, on_cpu, problem.X_test)
    held_out = score(problem, on_gpu.predict(problem.X_test))
    seconds = None if is_simulated() else best_seconds(on_gpu.fit, *data, repeats=1)
    result(
        f"{family}, {problem.name}, {len(problem.X):,} rows: {on_gpu.n_estimators} trees equal "
        f"the CPU's; held-out score {held_out:.4f}; fit {milliseconds(seconds)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FILE.parquet")
    parser.add_argument("--trees", type=int, help="in place of each family's own number")
    parser.add_argument("--tiny", action="store_true", help="few rows and trees")
    options, failed = parser.parse_args(), []
    problem = table(options.data, options.tiny)
    for family in FAMILIES:
        try:
            check(family, problem, options.trees or (FEW_TREES if options.tiny else None))
        except AssertionError:
            traceback.print_exc()
            result(f"{family}, {problem.name}: CUDA and the CPU DIFFER")
            failed.append(family)
    return bool(failed)


if __name__ == "__main__":
    raise SystemExit(main())
