"""`train`'s default model, its page, and the advice of `compare`."""

import re
import shlex
from pathlib import Path

import pytest

import gpuensemble
from support.auto import problem
from support.commands import error_of, json_of, run

pytest.importorskip("webencodings")
pytest.importorskip("pyarrow")
pytest.importorskip("matplotlib")

DATA = "my data.csv", "--target", "y"
TRAIN = "train", *DATA, "--out", "model"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(task):
    X, y = problem(task, 300)
    X.assign(y=y).to_csv(DATA[0], index=False)


def captions():
    return re.findall("<figcaption>(.*?)<", Path("page.html").read_text("utf-8"))


def test_the_default_is_auto_and_is_scored_on_its_folds():
    written("three classes")
    found, model = json_of(*TRAIN), gpuensemble.load("model")
    assert (type(model), model.effort) == (gpuensemble.AutoEnsembleClassifier, "balanced")
    assert found["score"] == pytest.approx(model.oof_score_)
    assert found["score"] > found["baseline"]["score"]
    assert found["leaderboard"]["member"] == model.leaderboard_["member"].tolist()


def test_effort_and_time_limit():
    written("value")
    assert len(json_of(*TRAIN, "--effort", "fast")["leaderboard"]["member"]) == 3
    assert json_of(*TRAIN, "--time-limit", 0)["leaderboard"]["weight"] == [1]
    assert "only to --model auto" in error_of(*TRAIN, "--model", "bagging", "--effort", "fast")
    assert "choose a family with --model" in error_of(*TRAIN, "--set", "max_depth=3")


@pytest.mark.parametrize("model", [("--effort", "fast"), ("--model", "gradient-boosting")])
@pytest.mark.parametrize("task", ["two classes", "value"])
def test_the_page_of_one_model(task, model):
    written(task)
    run(*TRAIN, *model, "--report", "page.html")
    of_classes = ["ROC", "Precision and recall", "Calibration", "Confusion"]
    expected = ["Predicted against true", "Residuals"] if task == "value" else of_classes
    shap = "SHAP values" + " towards elm" * (task != "value") + ", for 256 drawn rows"
    assert captions() == [*expected, "The most important features", shap]
    page = Path("page.html").read_text("utf-8")
    assert ("Leaderboard" in page, "baseline" in page) == ("--effort" in model, True)


def test_with_time_the_score_is_that_of_the_latest_rows():
    Path(DATA[0]).write_text("t,y\n" + "".join(f"{t},{t / 10}\n" for t in range(200)))
    found = json_of(*TRAIN, "--effort", "fast", "--time", "t", "--report", "page.html")
    assert found["baseline"]["score"] < found["score"] < 0
    assert "Scores are of the latest 40 rows" in Path("page.html").read_text("utf-8")


def test_the_page_takes_fewer_folds_if_there_are_few_groups():
    Path(DATA[0]).write_text("g,x,y\n" + "".join(f"g{x % 3},{x},{x / 7}\n" for x in range(60)))
    run(*TRAIN, "--model", "decision-tree", "--group", "g", "--report", "page.html")
    assert "Residuals" in captions()


def test_the_page_does_not_replace_the_model():
    written("value")
    assert "the same file" in error_of(*TRAIN, "--report", "model")


def test_compare_names_the_best_model_and_a_command_that_trains_it():
    written("value")
    flags = "--model", "decision-tree", "--model", "auto", "--effort", "fast", "--drop", "price"
    *_, advice, command = run("compare", *DATA, *flags, "--folds", 2).stdout.splitlines()
    assert advice.startswith("Take auto")
    run(*shlex.split(command)[1:])
    model = gpuensemble.load("model.gpe")
    assert (model.effort, "price" in model.feature_names_in_) == ("fast", False)
