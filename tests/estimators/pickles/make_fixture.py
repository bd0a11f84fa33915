"""Write the fixture of a new format version. Run it once, and commit the file."""

import pickle
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import gpuensemble
from gpuensemble.estimators.state import FORMAT_VERSION

rng = np.random.default_rng(0)
X = np.empty((60, 4), object)
X[:, 0] = np.where(rng.random(60) < 0.2, None, rng.normal(size=60))
X[:, 1] = rng.choice(["ash", "elm", "oak"], 60).tolist()
X[:, 2] = rng.integers(0, 5, 60).tolist()
X[:, 3] = pd.date_range("2024-01-01", periods=60).to_pydatetime()
value, weights = rng.normal(size=60), rng.integers(0, 4, 60)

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
)

models = []
for (family, options), task in product(OPTIONS.items(), ("Classifier", "Regressor")):
    model = getattr(gpuensemble, family + task)(categorical_features=[2], random_state=0, **options)
    model.fit(X, LABELS if task == "Classifier" else value, weights)
    trees = np.ravel(np.array(getattr(model, "estimators_", [model]), object))
    expected = {
        "output": model.predict_proba(X) if task == "Classifier" else model.predict(X),
        "parameters": model.get_params(),
        "attributes": {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)},
        "leaves": [tree.apply(X) for tree in trees],
        "impurity": trees[-1].tree_.impurity,
    }
    models.append((model, expected))

with Path(__file__).with_name(f"format-{FORMAT_VERSION}.pickle").open("xb") as file:
    pickle.dump({"X": X, "models": models}, file, protocol=4)
