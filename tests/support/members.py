"""Small tables and estimators for tests of many models at once."""

from unittest import mock

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gpuensemble
from gpuensemble.backends.cpu.backend import CpuBackend
from support.problems import classes_of

NAMES = np.array(["ash", "elm", "oak"])


def coarse_problem(task, n_rows=240, n_classes=3):
    """Every fold holds every value, so that its bins are those of the whole table."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 5, (n_rows, 5)).astype(float)
    signal = X[:, 0] - X[:, 1] + 0.4 * X[:, 2] * (X[:, 4] % 2) + rng.normal(size=n_rows)
    return X, NAMES[classes_of(signal, n_classes)] if task == "Classifier" else signal


def foreign_members(task):
    if task == "Regressor":
        tree = DecisionTreeRegressor(max_depth=3, random_state=0)
        return [("linear", Ridge()), ("tree", tree), ("near", KNeighborsRegressor())]
    tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    return [("linear", LogisticRegression()), ("tree", tree), ("bayes", GaussianNB())]


def ours(family, task, **options):
    options = {"random_state": 0} | options
    if family != "DecisionTree":
        options = {"n_estimators": 4} | options
    return getattr(gpuensemble, family + task)(**options)


def own_members(task):
    return [(name, ours(name, task)) for name in ("RandomForest", "GradientBoosting", "AdaBoost")]


def lanes_in_one_batch():
    """Makes the CPU merge lanes, as a GPU does."""
    return mock.patch.object(CpuBackend, "in_lanes", lambda self, work, n, _: work(self, 0, n))


def counting(owner, name):
    """Patches a function to count its calls."""
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))
