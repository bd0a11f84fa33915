import base64
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import StratifiedKFold, cross_val_score

import gpuensemble
from gpuensemble.cli import files
from gpuensemble.cli.families import Family
from gpuensemble.model_selection import holdout_split
from support.commands import error_of, frame_of, json_of, run
from support.families import problem
from support.members import coarse_problem

pytest.importorskip("webencodings")
pytest.importorskip("pyarrow")
pytest.importorskip("matplotlib")

TRAIN = "train", "data.csv", "--target", "y", "--out", "model", "--model", "random-forest"
PREDICT = "predict", "model", "data.csv"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(task):
    X, y = problem(task)
    X = X.astype({"shop": int})
    X.assign(y=y).to_csv("data.csv", index=False)
    X.assign(y=y).set_axis(X.index * 2 % 201).to_parquet("data.parquet")
    return X, y


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
@pytest.mark.parametrize("task", ["three classes", "value"])
def test_train_then_predict_gives_what_python_gives(task, name, monkeypatch):
    X, y = written(task)
    kind = getattr(gpuensemble, "RandomForest" + ("Regressor" if task == "value" else "Classifier"))
    model = kind(7, max_features="sqrt", categorical_features=["shop"], random_state=3)
    settings = "--set", "n_estimators=7", "--set", "max_features=sqrt", "--categorical", "shop"
    usual = "r2" if task == "value" else "accuracy"
    found = json_of("train", name, *TRAIN[2:], *settings, "--seed", 3, "--scoring", usual)
    X_train, X_test, y_train, y_test = holdout_split(X, y, random_state=3)
    assert found["score"] == model.fit(X_train, y_train).score(X_test, y_test)
    assert found["task"] == ("regression" if task == "value" else "classification")
    monkeypatch.setattr(files, "_BATCH_CELLS", 100)
    for other in ("data.csv", "data.parquet"):
        assert_array_equal(frame_of(*PREDICT[:2], other)["prediction"], model.fit(X, y).predict(X))


@pytest.mark.parametrize("family", Family)
def test_every_family_ships(family):
    X, _ = written("two classes")
    assert "Task: classification" in run(*TRAIN, "--model", family).stderr
    pd.read_csv("data.csv", dtype=str).iloc[:, ::-1].to_csv("data.csv", index=False)
    found = frame_of(*PREDICT, "--probabilities", "--keep", "town")
    assert list(found) == ["town", "prediction", "probability_ash", "probability_elm"]
    assert_array_equal(found.iloc[:, 2:], gpuensemble.load("model").predict_proba(X))


def test_a_model_from_python_reads_its_own_kinds_from_text():
    X = pd.DataFrame({"code": ["01", "1", " x"], "flag": [True, False, True]}).loc[[0, 1, 2] * 5]
    model = gpuensemble.DecisionTreeRegressor().fit(X, [1, 2, 3] * 5)
    gpuensemble.save(model, "model")
    X[:3].to_csv("data.csv", index=False)
    assert json_of(*PREDICT) == [{"prediction": own} for own in (1, 2, 3)]
    gpuensemble.save(model.fit(X.to_numpy()[:, 1:], [1, 2, 1] * 5), "model")
    assert "only by their order" in error_of(*PREDICT)
    assert frame_of(*PREDICT, "--keep", "code")["prediction"].tolist() == [1, 2, 1]


def saved(X, y, model=None):
    model = (model or gpuensemble.DecisionTreeRegressor()).fit(X, y)
    gpuensemble.save(model, "model")
    return model


def predicted(name="data.csv"):
    return frame_of(*PREDICT[:2], name)["prediction"].tolist()


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("names", [["t"], ["T", "t"]])
def test_a_row_of_gaps_keeps_its_place(names, index):
    X = pd.DataFrame({"T": [0, np.nan, 0], "t": [1, np.nan, 2]})[names]
    saved(X, [1, 2, 3])
    X.to_csv("data.csv", index=index)
    assert predicted() == [1, 2, 3]


def test_one_column_does_not_stand_in_for_two():
    saved(pd.DataFrame({"T": [0, 1], "t": [1, 0]}), [1, 2])
    Path("data.csv").write_text("T\n1\n")
    assert "no column 't'" in error_of(*PREDICT)


def test_a_first_row_of_values_is_not_lost():
    saved(X := np.array([[1.5, 2], [3, 4]]), [1, 2])
    np.savetxt("data.csv", X, delimiter=",")
    assert "Add a row of column names" in error_of(*PREDICT)
    pd.DataFrame(X).to_csv("data.csv")
    assert predicted() == [1, 2]


def test_parquet_keeps_its_text_as_stored_if_asked():
    frame = pd.DataFrame({"text": ["", "a", "a ", None] * 5, "y": [0, 1, 2, 3] * 5})
    frame.to_parquet("data.parquet")
    run("train", "data.parquet", *TRAIN[2:], "--model", "decision-tree", "--keep-case")
    assert predicted("data.parquet") == frame["y"].tolist()
    assert frame_of(*PREDICT[:2], "data.parquet", "--na", "a ")["prediction"][2] == 3


def test_a_folder_is_read_in_order_and_no_sooner_than_it_is_needed():
    frame = pd.DataFrame({"x": range(60), "part": np.repeat(["a", "b", "c"], 20)})
    frame.to_parquet("folder", partition_cols=["part"], row_group_size=7)
    with files.opened(Path("folder"), files.Dialect(), []) as rows:
        assert [row for own in rows.tables for row in own.to_pylist()] == frame.to_dict("records")
    with files.opened(Path("folder"), files.Dialect(), []) as rows:
        next(rows.tables)
        (last,) = Path("folder/part=c").iterdir()
        pd.DataFrame({"x": [-1]}).to_parquet(last)
        assert [*rows.tables][-1].to_pydict() == {"x": [-1], "part": ["c"]}


def test_codes_that_members_take_in_different_ways_or_do_not_know():
    members = [("codes", gpuensemble.DecisionTreeRegressor(categorical_features=["zip"]))]
    X, y = pd.DataFrame({"zip": [90210, 10001, np.nan] * 5}), [1, 2, 3] * 5
    Path("data.csv").write_text("zip\n10001\nA7\n90210\n")
    saved(X, y, gpuensemble.VotingRegressor(members))
    assert predicted() == [2, 3, 1]
    Path("data.csv").write_text("zip\n10001\n90210\n")
    saved(X, y, gpuensemble.VotingRegressor([*members, ("n", gpuensemble.DecisionTreeRegressor())]))
    assert predicted() == [2, 1]


def test_a_failure_half_way_keeps_the_earlier_results(monkeypatch):
    written("value")
    run(*TRAIN, "--model", "adaboost", "--set", "estimator__max_depth=1")
    assert json_of(*PREDICT, "--out", "out.csv") == {"rows": 200, "out": "out.csv"}
    earlier = Path("out.csv").read_text()
    monkeypatch.setattr(files, "_BATCH_CELLS", 100)
    with Path("data.csv").open("a") as file:
        file.write("big,1,1,10,town 1,2024-01-01,1\n")
    assert "'size' holds 'big'" in error_of(*PREDICT, "--out", "out.csv")
    assert Path("out.csv").read_text() == earlier


def test_the_ranking_is_that_of_cross_validation():
    X, y = coarse_problem("Classifier")
    pd.DataFrame(X, columns=[*"abcde"]).assign(y=y).to_csv("data.csv", index=False)
    results = json_of("compare", *TRAIN[1:4], "--folds", 2, "--effort", "fast")["results"]
    by_name, means = {own["model"]: own for own in results}, [own["mean"] for own in results]
    assert (set(by_name), means) == (set(Family), sorted(means, reverse=True))
    cv = StratifiedKFold(2, shuffle=True, random_state=0)
    model = gpuensemble.ExtraTreesClassifier(random_state=0)
    expected = cross_val_score(model, X, y, cv=cv, scoring="neg_log_loss")
    assert by_name["extra-trees"]["scores"] == expected.tolist()
    assert by_name["extra-trees"]["std"] == expected.std()


def test_one_failing_family_does_not_lose_the_comparison():
    Path("data.csv").write_text("a,y\n" + "1,no\n1,yes\n" * 10)
    output = run("compare", *TRAIN[1:4], "--model", "adaboost", "--model", "bagging").stdout
    assert re.search(r"1 +bagging +0.69\d\d +[.\d]+ +0.5000 +0.5000", output)
    assert "adaboost failed: The first learner is no better than chance" in output


def test_names_and_labels_stay_text():
    name, labels = "<script>$a^$\x1b[2J", ["=1+1", "<b>[red]@\x07"]
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: ["-x", "\tz"] * 40, "n": rng.random(80), "<i>y": labels * 40})
    frame.to_csv("data.csv", index=False)
    target = "data.csv", "--target", "<i>y"
    result = run("compare", *target, "--model", "bagging", "--report", "page.html")
    assert "\x1b" not in result.output
    page = Path("page.html").read_text(encoding="utf-8")
    assert ("<script" in page, "<i>" in page, "&lt;i&gt;y" in page) == (False, False, True)
    sources = re.findall(r'(?:src|href)="([^,"]*),?([^"]*)"', page)
    assert [kind for kind, _ in sources] == ["data:image/svg+xml;base64"] * 8
    drawing = ElementTree.fromstring(base64.b64decode(sources[2][1]))
    assert r"<script>$a^$\x1b[2J" in set(drawing.itertext())
    run("train", *target, "--out", "model")
    rows = frame_of(*PREDICT, "--keep", name)[:2].to_numpy().tolist()
    assert rows == [["'-x", "'=1+1"], ["'\tz", labels[1]]]
    assert json_of(*PREDICT)[0] == {"prediction": "=1+1"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (["--set", "n_trees=5"], "Did you mean"),
        (["--set", "max_depth=deep"], "'max_depth' parameter"),
        (["--target", "why"], "no column 'why'"),
        (["--target", "town", "--task", "regression"], "which is not a number"),
        (["--out", "data.csv"], "will not be overwritten"),
        (["--out", "absent/model"], "its folder does not exist"),
        (["--encoding", "klingon"], "--encoding"),
    ],
)
def test_mistakes_are_one_line(line, cause):
    written("value")
    assert cause in error_of(*TRAIN, *line)
    assert not Path("model").exists()


def test_a_wrong_flag_is_one_line_from_the_real_program():
    line = [sys.executable, "-m", "gpuensemble", *TRAIN, "--modle", "bagging"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


@pytest.mark.parametrize(
    ("package", "extra", "line"),
    [
        ("pyarrow", "cli", TRAIN),
        ("matplotlib", "plot", ["compare", *TRAIN[1:4], "--report", "page.html"]),
    ],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, package, extra, line):
    monkeypatch.setitem(sys.modules, package, None)
    assert f'pip install "gpuensemble[{extra}]"' in error_of(*line)
