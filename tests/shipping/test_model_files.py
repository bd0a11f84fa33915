"""The files under `model_files/` never change: each must open in every later release."""

import datetime
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedKFold

import gpuensemble
from gpuensemble import load, save
from gpuensemble.estimators.storage.migrations import FORMAT_VERSION
from support.equality import assert_same_bits, every_output, raw_output
from support.families import FAMILIES, TASKS, fit, fitted, problem
from support.members import coarse_problem, ours
from support.processes import run_python

FOLDER = Path(__file__).parent / "model_files"
X = problem("value")[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpe"


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_comes_back_whole(path, family, task):
    model = fitted(family, task)
    save(model, path)
    opened, content = load(path), path.read_bytes()
    assert_same_bits(raw_output(opened, X), raw_output(model, X))
    assert_same_bits(opened.predict(X), model.predict(X))
    assert vars(opened).keys() == vars(model).keys()
    save(opened, path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_stored_files_open(version):
    pytest.importorskip("pyarrow")
    folder = FOLDER / f"format-{version}"
    rows, outputs = pd.read_parquet(folder / "rows.parquet"), np.load(folder / "outputs.npz")
    assert len(outputs) == (24 if version == 2 else 31)
    for name, expected in outputs.items():
        output = every_output(load(folder / f"{name}.gpe"), rows)
        if name.startswith("stack"):  # its last step is the platform's matrix product
            assert_allclose(output.astype(expected.dtype), expected, rtol=1e-12)
        else:
            assert_same_bits(output, expected)


@pytest.mark.gpu
def test_a_cuda_fit_opens_without_cupy_and_gives_the_same_bits(tmp_path):
    models = {family: fit(family, "three classes", device="cuda") for family in FAMILIES}
    for family, model in models.items():
        save(model, tmp_path / family)
    expected = {family: raw_output(model, X) for family, model in models.items()}
    (tmp_path / "expected").write_bytes(pickle.dumps((X, expected)))
    code = """
        import pickle, sys
        sys.modules["cupy"] = None
        import gpuensemble
        from support.equality import assert_same_bits, raw_output
        X, expected = pickle.load(open(sys.argv[1] + "/expected", "rb"))
        for family, output in expected.items():
            assert_same_bits(raw_output(gpuensemble.load(f"{sys.argv[1]}/{family}"), X), output)
    """
    run_python(code, tmp_path, GPUENSEMBLE_DEVICE="auto")


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([2**63 + 1, 5], np.uint64),
        np.array([b"a", b"\xff"], object),
        np.array(["2024-01-02", "2023-05-06"], "datetime64[D]"),
        np.array([datetime.date(2024, 1, 2), datetime.date(2023, 5, 6)]),
        np.array(["\ud800", "\0 é"], object),
    ],
    ids=range(6),
)
def test_labels_keep_their_type(path, labels):
    save(ours("DecisionTree", "Classifier").fit(np.eye(2), labels), path)
    assert_same_bits(load(path).predict(np.eye(2)), labels)


def test_parameters_come_back_and_training_can_go_on(path):
    X, y = coarse_problem("Classifier")
    options = {"class_weight": {"ash": 2, "elm": 1, "oak": 0.5}, "max_depth": np.int64(3)}
    model = ours("RandomForest", "Classifier", warm_start=True, **options)
    save(model.fit(X, y, np.arange(240) % 3 / 2), path)
    opened = load(path)
    assert opened.get_params() == model.get_params()
    assert_same_bits(opened.estimators_samples_, model.estimators_samples_)
    for own in (model, opened):
        own.set_params(n_estimators=6).fit(X, y)
    assert_same_bits(opened.predict_proba(X), model.predict_proba(X))
    save(fit("stack of forests", "value", cv=RepeatedKFold(n_splits=2, n_repeats=1)), path)
    assert load(path).cv.get_n_splits() == 2


def test_prefit_and_constant_members(path):
    y = np.r_[0, np.ones(30, int)]
    bag = ours("Bagging", "Classifier", estimator=ours("GradientBoosting", "Classifier"))
    bag.set_params(n_estimators=12).fit(y[:, None], y)
    assert "DummyClassifier" in {type(own).__name__ for own in bag}
    save(gpuensemble.VotingClassifier([("bag", bag)], voting="soft", prefit=True).fit([[0]]), path)
    assert_same_bits(load(path).predict_proba([[0], [1]]), bag.predict_proba([[0], [1]]))


class Mine(gpuensemble.DecisionTreeClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            gpuensemble.VotingClassifier([("lr", LogisticRegression())]),
            "Regression .the member 'lr'",
        ),
        (gpuensemble.BaggingClassifier(LogisticRegression(), 1), "BaggingClassifier.estimator"),
        (ours("RandomForest", "Classifier", n_estimators=40, oob_score=np.dot), "dot .*oob_score"),
        (ensemble.RandomForestClassifier(1), "sklearn.*RandomForestClassifier"),
        (Mine(), "Mine"),
    ],
)
def test_anything_else_is_refused_by_name(path, model, message):
    with pytest.raises(ValueError, match=f"{message}.*pickle"):
        save(model.fit(*coarse_problem("Classifier")), path)
    assert list(path.parent.iterdir()) == []


def test_an_unfitted_model_is_refused(path):
    with pytest.raises(NotFittedError):
        save(gpuensemble.RandomForestClassifier(), path)


def test_a_failed_write_keeps_the_earlier_file(path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save(fitted("tree", "value"), path)
    assert ([*path.parent.iterdir()], path.read_text()) == ([path], "earlier")


def test_the_file_is_json_and_arrays(path):
    save(fitted("stack of forests", "two classes"), path)
    with np.load(path, allow_pickle=False) as entries:
        assert json.loads(entries["model.json"])["version"] == FORMAT_VERSION
        assert all(entries[name].dtype != object for name in entries if name != "model.json")


def test_a_file_past_the_limit_is_not_unpacked(path, monkeypatch):
    save(fitted("forest", "value"), path)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(ValueError, match=r"too large.*limit is 1,000\b"):
        load(path, max_bytes=1000)
