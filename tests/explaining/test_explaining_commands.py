import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuensemble
from gpuensemble.cli import reasons
from gpuensemble.inspection import shap_values
from support.commands import error_of, frame_of, json_of, run
from support.families import fitted, problem
from support.members import ours

pytest.importorskip("webencodings")
pytest.importorskip("pyarrow")

PREDICT = "predict", "model", "rows.parquet"
X, Y = problem("value")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.to_parquet("rows.parquet")


def saved(model):
    gpuensemble.save(model, "model")
    return model


@pytest.mark.parametrize(
    ("family", "task"),
    [("forest", "value"), ("forest", "three classes"), ("boosting", "two classes")],
)
def test_reasons_are_the_largest_values_towards_the_prediction(family, task, monkeypatch):
    model = saved(fitted(family, task))
    monkeypatch.setattr(reasons, "_MOST_VALUES", 700)
    found, values = frame_of(*PREDICT, "--explain", 2), shap_values(model, X).values
    if task == "three classes":
        values = values[range(len(X)), :, model.predict_proba(X).argmax(axis=1)]
    elif task == "two classes":
        values *= np.sign(model.decision_function(X))[:, None]
    assert list(found)[1:] == ["reason_1", "contribution_1", "reason_2", "contribution_2"]
    for rank, columns in enumerate(np.argsort(-abs(values), kind="stable").T[:2], 1):
        assert_array_equal(found[f"reason_{rank}"], X.columns[columns])
        assert_array_equal(found[f"contribution_{rank}"], values[range(len(X)), columns])


def test_each_output_has_its_reasons_and_a_name_stays_text():
    named = X[["size"]].rename(columns={"size": "=1+1"})
    named.to_parquet("rows.parquet")
    saved(ours("DecisionTree", "Regressor").fit(named, np.c_[Y, -Y]))
    found = frame_of(*PREDICT, "--explain", 9)
    assert list(found)[2:] == ["reason_0_1", "contribution_0_1", "reason_1_1", "contribution_1_1"]
    assert {*found["reason_1_1"]} == {"'=1+1"}
    assert_allclose(found["contribution_1_1"], found["prediction_1"] + Y.mean())


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_each_labels_reasons_count_towards_its_prediction(family):
    one = X[["size"]]
    saved(ours(family, "Classifier").fit(one, np.c_[one > 0, one < 0.3].astype(int)))
    found = frame_of(*PREDICT, "--explain", 1)
    assert list(found)[2:] == ["reason_0_1", "contribution_0_1", "reason_1_1", "contribution_1_1"]
    assert (found.filter(like="contribution")[(X["size"] - 0.15).abs() > 0.5] > 0).all(axis=None)


def test_intervals_and_outlier_scores():
    model = saved(gpuensemble.QuantileForestRegressor(20).fit(X, Y))
    found = frame_of(*PREDICT, "--interval", 0.8)
    assert_array_equal(found[["lower", "upper"]], model.predict_interval(X, 0.8))
    assert "Too few rows" in error_of(*PREDICT, "--interval", 0.9999, "--out", "out.csv")
    assert not Path("out.csv").exists()
    assert "between 0 and 1" in error_of(*PREDICT, "--interval", 90)
    assert "cannot explain a quantile" in error_of(*PREDICT, "--explain", 1)
    model = saved(gpuensemble.IsolationForest(n_estimators=9).fit(X))
    first = json_of(*PREDICT, "--explain", 1)[0]
    assert (first["prediction"], first["score"]) == (model.predict(X)[0], model.score_samples(X)[0])
    assert "this IsolationForest has none" in error_of(*PREDICT, "--interval", 0.9)
    assert "at least 1" in error_of(*PREDICT, "--explain", 0)
    saved(gpuensemble.RandomTreesEmbedding(1).fit(X))
    assert "does not predict" in error_of(*PREDICT)


def test_the_report_has_a_summary_if_the_model_has_shap_values():
    pytest.importorskip("matplotlib")

    def captions(family, y):
        X.assign(y=y).to_parquet("rows.parquet")
        flags = "--model", family, "--set", "n_estimators=3", "--report", "page.html"
        run("train", "rows.parquet", "--target", "y", "--out", "model", *flags)
        return re.findall("<figcaption>(SHAP.*?)<", Path("page.html").read_text("utf-8"))

    assert captions("gradient-boosting", np.where(Y > 0, "y<s", "no")) == [
        "SHAP values towards y&lt;s"
    ]
    assert captions("adaboost", Y) == []
