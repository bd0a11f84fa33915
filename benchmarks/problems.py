"""The tables that benchmarks run on."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import make_classification

TEST_ROWS = 100_000


class Problem(NamedTuple):
    name: str
    task: str  # "Classifier" or "Regressor"
    X: Any
    y: Any
    X_test: Any
    y_test: Any


@functools.lru_cache(1)
def generated(n_rows, task="Classifier", n_test=TEST_ROWS):
    """28 float32 features, and two overlapping classes or a noisy value."""
    X, y = make_classification(
        n_rows + n_test, 28, n_informative=14, n_redundant=4, n_clusters_per_class=8,
        class_sep=0.8, flip_y=0.2, random_state=0,
    )  # fmt: skip
    if task == "Regressor":
        noise = np.random.default_rng(0).normal(size=len(y))
        y = 3 * y + X[:, 0] + np.sin(X[:, 1]) * X[:, 2] + noise
    X = X.astype(np.float32)
    return Problem(f"{n_rows:,} x 28", task, X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def from_folder(folder, only=()):
    """Parquet files with the features, a boolean `is_test` and a `target`; floats are values."""
    import pandas as pd

    for path in sorted(Path(folder).glob("*.parquet")):
        if not only or path.stem in only:
            frame = pd.read_parquet(path)
            X = frame.drop(columns=["is_test", "target"])
            y = frame["target"]
            test = frame["is_test"]
            is_value = y.dtype.kind == "f" or (y.dtype.kind in "iu" and y.nunique() > 100)
            task = "Regressor" if is_value else "Classifier"
            yield Problem(
                path.stem, task, X[~test], y[~test].to_numpy(), X[test], y[test].to_numpy()
            )


def as_float32(problem):
    """The problem as peers need it, with categories as codes. This is not counted in their time."""
    if isinstance(problem.X, np.ndarray):
        return problem
    import pandas as pd

    both = pd.concat([problem.X, problem.X_test])
    for name in both.select_dtypes(exclude=["number", "bool"]):
        codes = both[name].astype("category").cat.codes
        both[name] = codes.where(codes >= 0)
    X, n_rows = both.to_numpy(np.float32, na_value=np.nan), len(problem.X)
    return problem._replace(X=X[:n_rows].copy(), X_test=X[n_rows:].copy())


def with_categories(problem):
    """The problem as boosting peers need it: text as category columns, and labels as codes."""
    if isinstance(problem.X, np.ndarray):
        return problem
    import pandas as pd

    X, n_rows = pd.concat([problem.X, problem.X_test]), len(problem.X)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    X.columns = [f"feature{position}" for position in range(X.shape[1])]  # some refuse brackets
    y = np.r_[problem.y, problem.y_test]
    if problem.task == "Classifier":
        y = np.unique(y, return_inverse=True)[1]
    return problem._replace(X=X[:n_rows], y=y[:n_rows], X_test=X[n_rows:], y_test=y[n_rows:])
