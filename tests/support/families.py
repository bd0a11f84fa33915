"""A small fitted model of every family and of every way to combine them."""

import functools
import warnings

import numpy as np
import pandas as pd
from sklearn import tree
from sklearn.model_selection import KFold

import gpuensemble
from support.members import NAMES, ours
from support.problems import awkward_table, classes_of

TASKS = ("two classes", "three classes", "value")


def mixed_frame(n_rows=200, seed=0):
    """Numbers with gaps, text with gaps, numbered categories and dates; and a signal."""
    X, signal = awkward_table(n_rows, seed)
    frame = pd.DataFrame(X[:, :3], columns=["size", "count", "gappy"])
    frame["shop"] = pd.Categorical(X[:, 4].astype(int) * 10)
    frame["town"] = [None if code != code else f"town {code + seed:.0f}" for code in X[:, 5]]
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.round(9 * X[:, 6]), "D")
    return frame, signal + X[:, 6] + np.isnan(X[:, 2])


def unfitted(task):
    def make(family, *arguments, **options):
        return getattr(gpuensemble, family + task)(*arguments, **options)

    forest = ours("RandomForest", task, max_depth=4, oob_score=True)
    boosted, adaboost = ours("GradientBoosting", task), ours("AdaBoost", task)
    bagging = ours("Bagging", task, max_features=4, bootstrap=False, max_samples=0.6)
    soft = {"voting": "soft"} if task == "Classifier" else {}
    forests, mixed = [("a", forest), ("b", bagging)], [("a", forest), ("b", "drop"), ("c", boosted)]
    template = getattr(tree, "DecisionTree" + task)(max_depth=2)
    return {
        "tree": ours("DecisionTree", task),
        "forest": forest,
        "extra-trees": ours("ExtraTrees", task),
        "bagging": bagging,
        "adaboost": ours("AdaBoost", task, estimator=template),
        "boosting": boosted,
        "bagged boosting": ours("Bagging", task, estimator=boosted, n_estimators=2, max_features=4),
        "boosted forests": ours("AdaBoost", task, estimator=forest, n_estimators=2),
        "vote of forests": make("Voting", forests, weights=[1, 2.5], **soft),
        "vote": make("Voting", [*mixed, ("d", adaboost)], weights=np.array([1, 9, 1.5, 1])),
        "stack of forests": make("Stacking", forests, cv=KFold(2, shuffle=True, random_state=0)),
        "layers": make(
            "Stacking",
            [mixed, [("d", adaboost)]],
            boosted,
            holdout=0.6,
            passthrough=True,
            random_state=np.random.RandomState(0),
        ),
    }


FAMILIES = list(unfitted("Regressor"))


def problem(task, numeric=False):
    X, signal = mixed_frame()
    y = signal if task == "value" else NAMES[classes_of(signal, TASKS.index(task) + 2)]
    return X.drop(columns=["shop", "town"] * numeric), y


def fit(family, task, numeric=False, **options):
    model = unfitted("Regressor" if task == "value" else "Classifier")[family]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB")
        return model.set_params(**options).fit(*problem(task, numeric))


fitted = functools.cache(fit)


def refusal(family, task):
    """Why the model is no sum of trees, if it is not."""
    if task == "value":
        weighted_median = family in ("adaboost", "boosted forests", "vote")
        return "weighted median" if weighted_median else {"layers": "layers"}.get(family)
    return {
        "bagged boosting": "sigmoid|softmax",
        "boosted forests": "AdaBoostClassifier",
        "vote": "voting='hard'",
        "layers": "layers",
    }.get(family)
