"""Dividing rows into those that train and those that judge."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from gpuensemble.core.arrays import to_host
from gpuensemble.data.columns import is_missing
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.reading import as_array


def holdout_rows(
    n_rows: int, test_size: float, strata: np.ndarray | None, random_state: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train and to test on, each in a random order.

    Test rows are evenly spaced along the rows sorted by stratum. So every class, however rare,
    and every range of values gives its share to within one row.
    """
    n_test = test_size if isinstance(test_size, Integral) else round(test_size * n_rows, 6)
    if not 0 < (n_test := math.ceil(n_test)) < n_rows:
        raise ValueError(
            f"Holding out {test_size} of n_samples={n_rows} leaves no rows to "
            f"{'train' if n_test > 0 else 'test'} on."
        )
    generator = check_random_state(random_state)
    order = generator.permutation(n_rows)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    n_passed = (np.arange(n_rows + 1) * n_test + generator.randint(n_rows)) // n_rows
    is_test = np.diff(n_passed) > 0
    return generator.permutation(order[~is_test]), generator.permutation(order[is_test])


def folds_of(
    cv: Any, data: Dataset, groups: Any, classifies: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Row numbers, whether the splitter gives lists, masks or GPU arrays."""
    splitter, rows = check_cv(cv, data.host_y, classifier=classifies), np.arange(data.view.n_rows)
    for split in splitter.split(
        data.view.source.rows_to_split(data.view), data.host_y, groups=to_host(groups)
    ):
        train, test = (rows[to_host(part)] if len(part) else rows[:0] for part in split)
        yield train, test


def group_numbers(groups: Any, n_rows: int) -> np.ndarray:
    """Each row's group as a number from 0, in the order in which they first occur."""
    given = as_array(to_host(groups))
    if given.shape != (n_rows,):
        raise ValueError(f"groups has shape {given.shape}, but X has {n_rows} rows.")
    names, numbers = given.tolist(), dict[Any, int]()
    found = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    if any(map(is_missing, numbers)):
        raise ValueError("groups contains NaN or a missing value.")
    return found
