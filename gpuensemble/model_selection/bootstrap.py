"""Evaluation on the rows that a bootstrap leaves out."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Bunch, check_random_state, check_scalar

from gpuensemble import _sklearn
from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.model_selection.validation import cross_val_score

_IN_BAG_SHARE = 0.632  # of the rows, as there are more and more of them: 1 - 1/e


def draw_rows(n_rows: int, generator: np.random.RandomState) -> np.ndarray:
    """Draw a bootstrap's rows. They are sorted, so that different draws can share a batch."""
    return np.sort(generator.randint(n_rows, size=n_rows))


class Bootstrap(BaseCrossValidator):
    """A splitter that trains on n draws with replacement from n rows, and tests on the rest.

    About 36.8% of the rows are left to test on. A draw that leaves none is made again. It serves as
    `cv` here and in scikit-learn.

    Parameters
    ----------
    n_splits : int, default=50
        The number of bootstraps.
    random_state : int, RandomState or None, default=None
        The seed of the draws. An int gives the same ones in every call.

    Attributes
    ----------
    n_splits : int
        The number of pairs of training and test rows that `split` yields.

    Examples
    --------
    >>> from gpuensemble.model_selection import Bootstrap
    >>> next(Bootstrap(n_splits=3, random_state=0).split([[0], [1], [2], [3], [4]]))
    (array([0, 3, 3, 3, 4]), array([1, 2]))
    """

    def __init__(self, n_splits: int = 50, *, random_state: Any = None) -> None:
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=1)
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the rows drawn, in ascending order and with repeats, and the rows left out."""
        n_rows, n_made = _sklearn.num_samples(X), 0
        generator = check_random_state(self.random_state)
        if n_rows < 2:
            raise ValueError(f"A bootstrap of n_samples={n_rows} leaves no row to test on.")
        while n_made < self.n_splits:
            train = draw_rows(n_rows, generator)
            if len(test := np.flatnonzero(np.bincount(train, minlength=n_rows) == 0)):
                n_made += 1
                yield train, test


@with_shared_text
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
    """Estimate an estimator's score by the out-of-bag and the .632 bootstrap methods.

    Parameters
    ----------
    $estimator $X $y
    n_splits : int, default=50
        The number of bootstraps.
    scoring : str or callable, default=None
        The name of one scorer, such as "roc_auc", or a function `scorer(estimator, X, y)`. Higher
        is better. None uses the estimator's `score`.
    random_state : int, RandomState or None, default=None
        The seed of the draws. An int gives the same ones in every call.
    $n_jobs $verbose $params

    Returns
    -------
    scores : Bunch
        `oob_scores` has each bootstrap's score on the rows that it left out, and `oob` is their
        mean, which is pessimistic. `apparent` is the score of a fit to all rows on those same rows.
        `point632` is 0.632 * `oob` + 0.368 * `apparent`, and is optimistic for a model that can
        memorise its rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import DecisionTreeClassifier
    >>> from gpuensemble.model_selection import bootstrap_score
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = DecisionTreeClassifier(random_state=0)
    >>> scores = bootstrap_score(tree, X, y, n_splits=10, random_state=0)
    >>> round(scores.oob, 2), scores.apparent
    (0.95, 1.0)
    """
    every_row = np.arange(_sklearn.num_samples(X))
    splits = [(every_row, every_row), *Bootstrap(n_splits, random_state=random_state).split(X)]
    options = {"scoring": scoring, "n_jobs": n_jobs, "verbose": verbose, "params": params}
    scores = cross_val_score(estimator, X, y, cv=splits, error_score="raise", **options)
    apparent, oob = float(scores[0]), float(scores[1:].mean())
    point632 = _IN_BAG_SHARE * oob + (1 - _IN_BAG_SHARE) * apparent
    return Bunch(oob=oob, point632=point632, apparent=apparent, oob_scores=scores[1:])
