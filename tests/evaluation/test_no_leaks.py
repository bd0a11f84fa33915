"""Labels are shuffled, and a category's 250 levels could carry them to a held-out row."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from gpuensemble import StackingClassifier
from gpuensemble.model_selection import bootstrap_score, cross_val_score
from support.members import ours

rng = np.random.default_rng(0)
X = pd.DataFrame({"level": pd.Categorical(np.arange(2000) % 250), "noise": rng.normal(size=2000)})
y = rng.permutation(np.arange(2000) % 2)
CHANCE = pytest.approx(0.5, abs=0.045)  # over three standard errors; a leak gives about 0.7


def model_of(family, **options):
    return ours(family, "Classifier", n_estimators=30, **options)


def test_the_levels_could_leak():
    assert (
        roc_auc_score(y, pd.Series(y).groupby(X["level"], observed=True).transform("mean")) > 0.67
    )


@pytest.mark.parametrize(
    "model",
    [
        model_of("RandomForest", max_depth=2),
        model_of("Bagging", bootstrap=False, max_samples=0.5),
        model_of("Bagging", estimator=ours("GradientBoosting", "Classifier")),
    ],
)
def test_out_of_bag_scores(model):
    model.set_params(oob_score=True).fit(X, y)
    assert (model.oob_score_, roc_auc_score(y, model.oob_decision_function_[:, 1])) == (CHANCE,) * 2


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "AdaBoost", "GradientBoosting"])
def test_fold_scores(family):
    assert cross_val_score(model_of(family), X, y, scoring="roc_auc").mean() == CHANCE
    assert bootstrap_score(model_of(family), X, y, n_splits=5, random_state=0).oob == CHANCE


class Judge(LogisticRegression):
    def fit(self, X, y):
        self.areas_ = [roc_auc_score(y, column) for column in X.T]
        return super().fit(X, y)


@pytest.mark.parametrize("options", [{}, {"cv": "oob"}, {"holdout": 0.5, "random_state": 0}])
def test_what_a_stack_learns_from(options):
    second = "Bagging" if options.get("cv") else "GradientBoosting"
    members = [(family, model_of(family)) for family in ("RandomForest", second)]
    stack = StackingClassifier(members, Judge(), **options)
    assert stack.fit(X, y).final_estimator_.areas_ == [CHANCE] * 2
    assert cross_val_score(stack, X, y, cv=3).mean() == CHANCE
