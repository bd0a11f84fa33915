"""An estimator's expected loss, divided into bias and variance."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from gpuensemble._sklearn import HasMethods, Interval, StrOptions, validate_params
from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import places_among, read_known_labels
from gpuensemble.estimators._base import members
from gpuensemble.model_selection.bootstrap import draw_rows
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.plans import Plan, most_open_plans, reporting, together


class BiasVariance(NamedTuple):
    """The result of `bias_variance`, whose docstring explains the fields."""

    loss: float
    bias: float
    variance: float


@with_shared_text
@validate_params(
    {
        "estimator": [HasMethods(["fit", "predict"])],
        "loss": [StrOptions({"auto", "squared", "0-1"})],
        "n_rounds": [Interval(Integral, 2, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=False,
)
@on_one_gpu
def bias_variance(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    loss: str = "auto",
    n_rounds: int = 50,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> BiasVariance:
    """Divide an estimator's expected loss into bias and variance.

    Copies of it are fitted to bootstraps of the training rows, and compared on the test rows. Their
    *main prediction* is their mean, or for 0-1 loss the class that most of them predict.

    Parameters
    ----------
    $estimator
    X_train : array, sparse matrix or data frame of shape (n_train, n_features)
        The rows from which the bootstraps are drawn.
    y_train : array-like of shape (n_train,)
        Their labels or target values. A regressor's may have several columns.
    X_test : array, sparse matrix or data frame of shape (n_test, n_features)
        The rows on which the copies are compared.
    y_test : array-like of shape (n_test,)
        Their labels or target values.
    loss : {"auto", "squared", "0-1"}, default="auto"
        "auto" is "0-1" for a classifier and "squared" for a regressor. A classifier's "squared" is
        the Brier score of its probabilities, summed over the classes.
    n_rounds : int, default=50
        The number of bootstraps, at least 2. Estimators of gpuensemble are trained together.
    random_state : int, RandomState or None, default=None
        The seed of the bootstraps, and of the copies if the estimator's `random_state` is None.
    $n_jobs $verbose

    Returns
    -------
    loss : float
        The mean loss of the copies on the test rows. Squared loss is `bias + variance`. 0-1 loss is
        not: where the main prediction is wrong, variance helps.
    bias : float
        The mean loss of the main prediction, which includes the noise in y.
    variance : float
        The mean loss of the copies against the main prediction.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import DecisionTreeClassifier
    >>> from gpuensemble.inspection import bias_variance
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    >>> found = bias_variance(tree, X[::2], y[::2], X[1::2], y[1::2], random_state=0)
    >>> round(found.bias, 2), round(found.variance, 2)
    (0.05, 0.05)
    """
    members.check_predicts_targets(estimator, "be split into bias and variance")
    classifies = is_classifier(estimator)
    counts_errors = loss == "0-1" or (loss == "auto" and classifies)
    if counts_errors and not classifies:
        raise ValueError(f"loss='0-1' needs a classifier; got {type(estimator).__name__}.")
    method = "predict_proba" if classifies and not counts_errors else "predict"
    if not hasattr(estimator, method):
        raise ValueError(f"loss='squared' needs {type(estimator).__name__} to have predict_proba.")
    train, test = Dataset.given(X_train, y_train).shared(), Dataset.given(X_test, y_test)
    classes = train.targets(CpuBackend(), classifies).classes
    truth = _truth(test, classes)
    generator, moments = check_random_state(random_state), _RunningMoments(truth.shape)

    def in_round(number: int, rows: np.ndarray, seed: int) -> Plan[None]:
        model = members.seeded(
            members.with_options(estimator, n_jobs=n_jobs), seed, only_unset=True
        )
        model_classes, output = yield from members.answering_after_fit(
            model, train.take(rows), method, test.host_view, n_jobs
        )
        moments.add(number, _channels(output, method, model_classes, classes))

    def plans() -> Iterator[Plan[None]]:
        for number in range(n_rounds):
            rows, seed = draw_rows(train.view.n_rows, generator), int(generator.randint(2**31))
            yield reporting(in_round(number, rows, seed), bar.update)

    with members.progress_bar("bias_variance", n_rounds, verbose) as bar:
        run(together(plans(), most_open_plans(train.view.n_rows + truth.size)))
    if counts_errors:
        shares, rows = moments.totals / n_rounds, np.arange(len(truth))
        main = shares.argmax(axis=1)
        right = (shares * truth).sum(axis=1), truth[rows, main], shares[rows, main]
        return BiasVariance(*(float(1 - share.mean()) for share in right))
    n_terms = len(truth) if classifies else truth.size
    bias = float(((moments.mean - truth) ** 2).sum() / n_terms)
    variance = float(moments.squares.sum() / n_rounds / n_terms)
    return BiasVariance(bias + variance, bias, variance)


class _RunningMoments:
    """The running mean and variance of the copies' predictions, by Welford's method.

    Rounds are added in order, so that batching changes no bit.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.totals, self.mean, self.squares = np.zeros((3, *shape))
        self._n_taken = 0
        self._early: dict[int, np.ndarray] = {}

    def add(self, number: int, channels: np.ndarray) -> None:
        self._early[number] = channels
        while self._n_taken in self._early:
            channels = self._early.pop(self._n_taken)
            self._n_taken += 1
            self.totals += channels
            distance = channels - self.mean
            self.mean += distance / self._n_taken
            self.squares += distance * (channels - self.mean)


def _truth(test: Dataset, classes: list[np.ndarray] | None) -> np.ndarray:
    """The test targets as [row, channel], with classes one-hot."""
    if classes is None:
        return test.targets(CpuBackend(), classifies=False).values.T
    if len(classes) > 1:
        raise ValueError("bias_variance needs a classifier's y to have one column.")
    (places,) = read_known_labels(CpuBackend(), test.labels.columns, classes).values
    if places.max() < 0:
        raise ValueError(f"No label in y_test is among those of y_train, {classes[0]}.")
    return members.one_hot(places, len(classes[0]))


def _channels(
    output: np.ndarray, method: str, model_classes: np.ndarray, classes: list[np.ndarray] | None
) -> np.ndarray:
    if classes is None:
        return output.reshape(len(output), -1)
    if method == "predict":
        return members.one_hot(places_among(output, classes[0]), len(classes[0]))
    return members.in_all_classes(output, method, model_classes, classes[0])
