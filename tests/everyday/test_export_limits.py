"""A model too large for protobuf is refused before it is built."""

import numpy as np
import pandas as pd
import pytest

import gpuensemble
from gpuensemble.export import onnx_graph
from support import levels
from support.families import fitted
from support.members import ours

pytest.importorskip("onnx")


def noise(family, n_classes=0, n_columns=5, **options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((1500, n_columns))).rename(columns=str)
    X["town"] = rng.choice([*"abcdefgh"], len(X))
    y = rng.integers(0, n_classes, len(X)) if n_classes else rng.random(len(X))
    return ours(family, "Classifier" if n_classes else "Regressor", **options).fit(X, y)


MODELS = {
    "many nodes": lambda: noise("RandomForest", n_estimators=30),
    "many columns": lambda: noise("ExtraTrees", n_columns=400),
    "pure leaves": lambda: noise("RandomForest", 7),
    "mixed leaves": lambda: noise("RandomForest", 7, min_samples_leaf=4),
    "boosting": lambda: noise("GradientBoosting", 3, n_estimators=30),
    "statistics": lambda: ours("RandomForest", "Regressor").fit(*levels.problem("value")),
    "several members": lambda: fitted("layers", "three classes"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_estimate_is_within_three_percent(name, monkeypatch):
    model = MODELS[name]()
    size = len(gpuensemble.to_onnx(model).SerializeToString())
    monkeypatch.setattr(onnx_graph, "_MOST_BYTES", 1.03 * size)
    assert gpuensemble.to_onnx(model).ByteSize() == size
    monkeypatch.setattr(onnx_graph, "_MOST_BYTES", 0.97 * size)
    monkeypatch.delattr(onnx_graph, "_attributes")  # so that no tree can be built
    with pytest.raises(ValueError, match=r"about .* GB, and protobuf limits"):
        gpuensemble.to_onnx(model)
