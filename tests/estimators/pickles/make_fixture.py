"""Write the fixture of a new format version. Run it once, and commit the file."""

import pickle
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

models = []
for name in gpuensemble.__all__:
    classifies, is_forest = name.endswith("Classifier"), not name.startswith("Decision")
    options = {"n_estimators": 3, "bootstrap": True, "oob_score": True} if is_forest else {}
    model = getattr(gpuensemble, name)(
        max_depth=3, categorical_features=[2], random_state=0, **options
    )
    model.fit(X, np.where(value > 0, "high", "low") if classifies else value, weights)
    expected = {
        "output": model.predict_proba(X) if classifies else model.predict(X),
        "leaves": model.apply(X),
        "importances": model.feature_importances_,
        "parameters": model.get_params(),
    }
    if is_forest:
        expected["samples"], expected["oob_score"] = model.estimators_samples_, model.oob_score_
        expected["impurity"] = model[1].tree_.impurity
    models.append((model, expected))

with Path(__file__).with_name(f"format-{FORMAT_VERSION}.pickle").open("xb") as file:
    pickle.dump({"X": X, "models": models}, file, protocol=4)
