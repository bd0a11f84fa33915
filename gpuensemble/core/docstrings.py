"""The text of parameters and attributes that several public functions and classes share.

estimator : estimator
    Any scikit-learn-compatible estimator. It is cloned, and stays as it is.
model : estimator
    A fitted estimator of gpuensemble.
X : array, sparse matrix or data frame of shape (n_samples, n_features)
    The features, on the host or on a GPU.
y : array-like of shape (n_samples,) or (n_samples, n_outputs)
    The labels or target values, with no missing ones.
groups : array-like of shape (n_samples,), default=None
    Each row's group, for splitters such as `GroupKFold` that keep a group on one side.
scoring : str, callable, list or dict, default=None
    The name of a scorer, such as "roc_auc", or a function `scorer(estimator, X, y)`. Higher is
    better. A list of names, or a dict of names and scorers, gives several metrics. None uses the
    estimator's `score`.
cv : int, splitter or iterable, default=None
    The number of folds, a splitter such as `KFold`, or pairs of training and test row numbers.
    None is 5 folds. Folds given as a number are not shuffled, and a classifier's are stratified.
n_jobs : int, default=None
    The number of CPU threads for estimators of gpuensemble that leave their `n_jobs` at None, where
    None is all cores. For other estimators, the number of joblib workers. -1 is all cores.
verbose : int, default=0
    1 or more shows progress.
params : dict, default=None
    Arguments for the estimator's `fit`, such as `sample_weight`. Those with a value for each row
    are divided along with the rows.
pre_dispatch : int or str, default="2*n_jobs"
    How many fits joblib queues at once. It has no effect on the estimators of gpuensemble.
error_score : "raise" or float, default=np.nan
    The score of a fit that fails, which also gives a warning. "raise" raises its error instead.
return_train_score : bool, default=False
    Whether to score each fit on its training rows too.
refit : bool, str or callable, default=True
    Whether to fit the best candidate on all rows, so that the search can predict. With several
    metrics, the name of the one that decides. A function gets `cv_results_`, and returns the index
    of the candidate to take.
cv_results_ : dict of arrays
    The parameters, scores, ranks and times, with an entry for each candidate in every array.
    `pandas.DataFrame` makes a table of it.
best_estimator_ : estimator
    The best candidate, fitted on all rows. Only with `refit`.
best_params_ : dict
    The parameters of the best candidate. With several metrics, only with `refit`.
best_score_ : float
    The best candidate's mean score on the test folds. Absent if `refit` is a function.
best_index_ : int
    The best candidate's index in the arrays of `cv_results_`.
scorer_ : callable or dict
    The scorer that was used, or one for each metric.
multimetric_ : bool
    Whether there are several metrics.
n_splits_ : int
    The number of folds.
refit_time_ : float
    The seconds that the fit on all rows took. Only with `refit`.
classes_ : ndarray of shape (n_classes,)
    The labels, if `best_estimator_` is a classifier.
n_features_in_ : int
    The number of columns that `best_estimator_` was fitted on.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of those columns, if they were all text.
tree : int, default=0
    The tree's index in `estimators_`. Gradient boosting's trees are counted round by round.
feature_names : sequence of str, default=None
    Names for the columns. None takes those that the model was fitted with.
decimals : int, default=None
    The number of decimal places. None shows thresholds to 12 significant digits, and values to 6.
result : Bunch
    From `gpuensemble.inspection.shap_values`, without interactions.
output : int, default=None
    The position of the class or output to show, if there are several. None is the second of two.
ax : matplotlib.axes.Axes, default=None
    The axes to draw on. None makes a new figure.
"""

import re
import textwrap
from typing import TypeVar

Documented = TypeVar("Documented")
_ENTRY = re.compile(r"^(\w+) : .*\n(?: .*\n)+", re.M)
_SHARED = {entry[1]: entry[0] for entry in _ENTRY.finditer(__doc__ or "")}


def with_shared_text(documented: Documented) -> Documented:
    """A decorator that expands each docstring line such as `$X $y` into those entries above."""

    def entries(line: re.Match[str]) -> str:
        return textwrap.indent("".join(_SHARED[name[1:]] for name in line[2].split()), line[1])

    documented.__doc__ = re.sub(r"^( *)(\$.*)\n", entries, documented.__doc__ or "", flags=re.M)
    return documented
