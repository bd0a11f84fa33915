"""Write the fixture of a new format version. Run it once, and commit the file."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

import gpuensemble
from gpuensemble.estimators.storage.migrations import FORMAT_VERSION

rng = np.random.default_rng(0)
X = np.empty((60, 6), object)
X[:, 0] = np.where(rng.random(60) < 0.2, None, rng.normal(size=60))
X[:, 1] = rng.choice(["ash", "elm", "oak"], 60).tolist()
X[:, 2] = rng.integers(0, 5, 60).tolist()
X[:, 3] = pd.date_range("2024-01-01", periods=60).to_pydatetime()
value, weights = rng.normal(size=60), rng.integers(0, 4, 60)
weights[:3] = 20  # heavy rows, which bags hold out
X[:, 4] = [f"shop {rank // 3}" for rank in value.argsort().argsort()]  # for target statistics
X[:, 5] = [f"order {row}" for row in range(60)]

OPTIONS = {
    "DecisionTree": {"max_depth": 3},
    "RandomForest": {"n_estimators": 3, "max_depth": 3, "oob_score": True},
    "ExtraTrees": {"n_estimators": 3, "max_depth": 3, "bootstrap": True, "oob_score": True},
    "AdaBoost": {"n_estimators": 3},
    "GradientBoosting": {"n_estimators": 3, "subsample": 0.8, "n_iter_no_change": 5},
}
LABELS = np.array(["low", "mid", "top"])[np.digitize(value, [-0.4, 0.4])]
ATTRIBUTES = (
    *("feature_importances_", "oob_score_", "estimators_samples_", "estimator_weights_"),
    *("estimator_errors_", "train_score_", "validation_score_", "oob_improvement_"),
    "estimators_features_",
)


def unfitted(task):
    def make(family, *arguments, **options):
        return getattr(gpuensemble, family + task)(*arguments, **options)

    common = {"categorical_features": [2], "random_state": 0}
    own = {family: make(family, **common, **options) for family, options in OPTIONS.items()}
    yield from own.values()
    patches = {"max_features": 3, "max_samples": 0.7, "oob_score": True, "random_state": 0}
    yield make("Bagging", own["DecisionTree"], 3, bootstrap=False, **patches)
    yield make("Bagging", own["GradientBoosting"], 2, bootstrap_features=True, **patches)
    first = [("forest", own["RandomForest"]), ("gone", "drop"), ("boosted", own["AdaBoost"])]
    yield make("Voting", first, weights=[2, 1, 3])
    second = [("tree", make("DecisionTree", max_depth=2, random_state=0))]
    yield make("Stacking", [first, second], cv=2)


models = []
for task in ("Classifier", "Regressor"):
    for model in map(clone, unfitted(task)):
        model.fit(X, LABELS if task == "Classifier" else value, weights)
        found = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
        expected = {
            "output": getattr(model, "predict_proba", model.predict)(X),
            "parameters": {n: v for n, v in model.get_params().items() if np.isscalar(v)},
            "attributes": found,
        }
        if type(model).__name__.removesuffix(task) in OPTIONS:
            trees = np.ravel(np.array(getattr(model, "estimators_", [model]), object))
            expected["leaves"] = [tree.apply(X) for tree in trees]
            expected["impurity"] = trees[-1].tree_.impurity
        models.append((model, expected))

with Path(__file__).with_name(f"format-{FORMAT_VERSION}.pickle").open("xb") as file:
    pickle.dump({"X": X, "models": models}, file, protocol=4)
