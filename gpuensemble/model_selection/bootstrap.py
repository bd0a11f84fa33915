"""Evaluation on the rows that a bootstrap leaves out."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Bunch, check_random_state, check_scalar

from gpuensemble import _sklearn
from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.model_selection.validation import cross_val_score

_IN_BAG_SHARE = 0.632  # of the rows, as there are more and more of them: 1 - 1/e


def draw_rows(n_rows: int, generator: np.random.RandomState) -> np.ndarray:
    """In ascending order, which lets lanes with different draws share a batch."""
    return np.sort(generator.randint(n_rows, size=n_rows))


class Bootstrap(BaseCrossValidator):
    """Trains on m draws with replacement from m rows, and tests on the rest, about 36.8%.

    It serves as `cv` here and in scikit-learn. A draw that leaves no row out is made again.

    Parameters
    ----------
    n_splits : int, default=50
    random_state : int, RandomState or None, default=None
    """

    def __init__(self, n_splits: int = 50, *, random_state: Any = None) -> None:
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=1)
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows drawn, in ascending order and with repeats, and the rows left out."""
        n_rows, generator, n_made = (
            _sklearn.num_samples(X),
            check_random_state(self.random_state),
            0,
        )
        if n_rows < 2:
            raise ValueError(f"A bootstrap of n_samples={n_rows} leaves no row to test on.")
        while n_made < self.n_splits:
            train = draw_rows(n_rows, generator)
            if len(test := np.flatnonzero(np.bincount(train, minlength=n_rows) == 0)):
                n_made += 1
                yield train, test


@on_one_gpu
def bootstrap_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    n_splits: int = 50,
    scoring: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
) -> Bunch:
    """The out-of-bag and the .632 estimates of an estimator's score.

    Parameters
    ----------
    n_splits, random_state : as for `Bootstrap`
    scoring, n_jobs, verbose, params : as for `cross_val_score`

    Returns
    -------
    Bunch
        `oob` is the mean of `oob_scores`, each draw's score on the rows that it left out; it is
        pessimistic. `apparent` is the score of a fit to all rows on those same rows. `point632` is
        0.632 of the first plus 0.368 of the second, and is optimistic for a model that can
        memorise its rows.
    """
    every_row = np.arange(_sklearn.num_samples(X))
    splits = [(every_row, every_row), *Bootstrap(n_splits, random_state=random_state).split(X)]
    options = {"scoring": scoring, "n_jobs": n_jobs, "verbose": verbose, "params": params}
    scores = cross_val_score(estimator, X, y, cv=splits, error_score="raise", **options)
    apparent, oob = float(scores[0]), float(scores[1:].mean())
    point632 = _IN_BAG_SHARE * oob + (1 - _IN_BAG_SHARE) * apparent
    return Bunch(oob=oob, point632=point632, apparent=apparent, oob_scores=scores[1:])
