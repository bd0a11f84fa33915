"""What `train` and `compare` score, and on which rows."""

import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import KFold, StratifiedKFold

import gpuensemble
from gpuensemble.cli import splits
from gpuensemble.cli.families import Family
from gpuensemble.estimators.stacking import Stack
from gpuensemble.model_selection import holdout_split
from support.commands import error_of, json_of, run

pytest.importorskip("webencodings")
pytest.importorskip("pyarrow")

DATA = "data.csv", "--target", "y"
TRAIN, COMPARE = ("train", *DATA, "--out", "model"), ("compare", *DATA)
TREE, FOREST = ("--model", "decision-tree"), ("--model", "random-forest")
OF_CLASSES = ["neg_log_loss", "roc_auc", "balanced_accuracy"]


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(n_classes=0, n_rows=240, **columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 6, (n_rows, 2)) * 5, columns=[*"ab"])
    y = (frame["a"] + rng.normal(0, 5, n_rows)).round(2)
    frame["y"] = pd.cut(y, n_classes, labels=[*"uvw"][:n_classes]).astype(str) if n_classes else y
    (frame := frame.assign(**columns)).to_csv("data.csv", index=False)
    return frame


def test_the_model_that_finds_a_rare_class_wins():
    """Stumps cannot see the diagonal on which it lies, and so have the better accuracy."""
    rng, rows = random.Random(3), []
    for _ in range(400):
        a, b = round(rng.random(), 3), round(rng.random(), 3)
        rows.append((a, b, "fraud" if abs(a - b) < 0.1 and rng.random() < 0.45 else "ok"))
    pd.DataFrame(rows, columns=[*"aby"]).to_csv("data.csv", index=False)

    def winner(*flags):
        return json_of(*COMPARE, "--model", "adaboost", *FOREST, *flags)["results"][0]["model"]

    assert winner("--scoring", "accuracy") == "adaboost"
    assert winner() == winner("--scoring", "roc_auc") == "random-forest"
    assert winner("--scoring", "balanced_accuracy") == "random-forest"


def test_a_constant_guess_is_shown_everywhere():
    pytest.importorskip("matplotlib")
    Path("data.csv").write_text("a,y\n" + ("0,fraud\n" + "1,ok\n" * 15) * 20)
    figures, flags = r"0\.9375 .*0\.2338 .*0\.5000 .*0\.5000", (*TREE, "--scoring", "accuracy")
    table = run(*COMPARE, *flags, "--report", "page.html").stdout
    page = re.sub("<.*?>", " ", Path("page.html").read_text("utf-8"))
    for text in (table, page, run(*TRAIN, *flags).stdout):
        assert re.search(f"constant baseline +{figures}", text)
        assert re.search("accuracy .*log loss +ROC AUC +balanced accuracy", text)
    found = json_of(*COMPARE, *flags)
    assert [(own["model"], own["mean"]) for own in found["results"]] == [("decision-tree", 1)]
    assert found["baseline"]["mean"] == json_of(*TRAIN, *flags)["baseline"]["score"] == 300 / 320


def by_hand(n_classes, train, test):
    """scikit-learn's weighted scores of a weighted forest, and the first of them for a constant."""
    kind = gpuensemble.RandomForestClassifier if n_classes else gpuensemble.RandomForestRegressor
    model, X, y = kind(random_state=0).fit(train[[*"ab"]], train.y, train.w), test[[*"ab"]], test.y
    weighted, answers = {"sample_weight": test.w}, model.predict(X)
    if not n_classes:
        return [
            metrics.r2_score(y, answers, **weighted),
            -metrics.root_mean_squared_error(y, answers, **weighted),
            -metrics.mean_absolute_error(y, answers, **weighted),
            metrics.r2_score(y, [np.average(train.y, weights=train.w)] * len(y), **weighted),
        ]
    shares, prior = model.predict_proba(X), train.groupby("y").w.sum() / train.w.sum()
    ranks = shares if n_classes > 2 else shares[:, 1]
    return [
        -metrics.log_loss(y, shares, **weighted),
        metrics.roc_auc_score(y, ranks, multi_class="ovr", **weighted),
        metrics.balanced_accuracy_score(y, answers, **weighted),
        -metrics.log_loss(y, [prior] * len(y), **weighted),
    ]


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_weights_count_in_fits_and_in_scores(n_classes):
    frame = written(n_classes, w=np.arange(240) % 5 * 1.5)
    found = json_of(*TRAIN, *FOREST, "--weight", "w")
    assert (found["features"], found["metric"]) == ([*"ab"], OF_CLASSES[0] if n_classes else "r2")
    expected = by_hand(n_classes, *holdout_split(frame, frame.y, random_state=0)[:2])
    assert [*found["metrics"].values(), found["baseline"]["score"]] == pytest.approx(expected)
    assert found["score"] == pytest.approx(expected[0])
    saved, X = gpuensemble.load("model"), frame[[*"ab"]]
    assert (saved.predict(X) == saved.fit(X, frame.y, frame.w).predict(X)).all()

    found = json_of(*COMPARE, *FOREST, "--folds", 2, "--weight", "w")
    cv = (StratifiedKFold if n_classes else KFold)(2, shuffle=True, random_state=0)
    folds = [by_hand(n_classes, *map(frame.take, own)) for own in cv.split(frame, frame.y)]
    (own,) = found["results"]
    assert own["scores"] == pytest.approx([fold[0] for fold in folds])
    assert [*own["metrics"].values(), found["baseline"]["mean"]] == pytest.approx(np.mean(folds, 0))


def test_a_group_cannot_give_its_targets_away():
    ids = np.arange(240) % 40
    written(a=ids, id=[f"p{n}" for n in ids], y=np.random.default_rng(1).normal(size=40)[ids])
    assert json_of(*TRAIN, *TREE)["score"] > 0.9
    found = json_of(*TRAIN, *TREE, "--group", "id")
    assert (found["score"] < 0.2, found["features"]) == (True, [*"ab"])
    assert max(json_of(*COMPARE, *TREE, "--group", "id")["results"][0]["scores"]) < 0.2


def test_the_future_cannot_be_interpolated():
    days = np.random.default_rng(1).permutation(240) // 4
    written(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), y=days + 0.5)
    assert json_of(*TRAIN, *TREE)["score"] > 0.9
    found = json_of(*TRAIN, *TREE, "--time", "day")
    assert found["features"] == ["a", "b", "day"]
    assert found["metrics"]["neg_mean_absolute_error"] == -6.5  # the last 12 days, from the 48th
    found = json_of(*COMPARE, *TREE, "--time", "day", "--scoring", "neg_mean_absolute_error")
    assert found["results"][0]["scores"] == [-5.5] * 5


def assert_apart(train, test, roles):
    assert len(train["group"])
    assert len(test["group"])
    if "group" in roles:
        assert set(train["group"]).isdisjoint(test["group"])
    if "time" in roles:
        assert min(test["time"]) > max(train["time"])


def in_groups_and_times(n_classes):
    times = np.random.default_rng(1).permutation(240) // 4
    return written(n_classes, group=(times + np.arange(240) % 3) // 2, time=times)


@pytest.mark.parametrize("roles", [["group"], ["time"], ["group", "time"]])
def test_no_split_mixes_them(roles, monkeypatch):
    """Not in a stack, in early stopping or in the report either."""
    pytest.importorskip("matplotlib")
    frame, seen = in_groups_and_times(2).assign(a=range(240)), []
    frame.to_csv("data.csv", index=False)
    flags, fit = [f"--{role}={role}" for role in roles], Stack._fit

    def rows_in(X):
        return frame.take(np.asarray(X["a"]))

    def checked_stack(stack, data, **options):
        if isinstance(stack.cv, list):  # and not the fit that compiles kernels
            seen.extend(map(rows_in(data.view.X).take, fold) for fold in stack.cv)
        return fit(stack, data, **options)

    def checked_boosting(model, X, y, weights, **options):
        seen.append((rows_in(X), rows_in(options["X_val"])))
        return boost(model, X, y, weights, **options)

    def checked_pictures(_found, _make, split, *_):
        seen.append((rows_in(split[0]), rows_in(split[2])))
        return []

    monkeypatch.setattr(Stack, "_fit", checked_stack)
    monkeypatch.setattr("gpuensemble.cli.report._pictures", checked_pictures)
    run(*COMPARE, "--model", "stacking", "--folds", 2, *flags, "--report", "page.html")
    run(*TRAIN, "--model", "stacking", "--set", "cv=2", "--holdout", 0, *flags)
    assert gpuensemble.load("model").cv == 2
    boost = gpuensemble.GradientBoostingClassifier.fit
    monkeypatch.setattr(gpuensemble.GradientBoostingClassifier, "fit", checked_boosting)
    run(*TRAIN, "--model", "gradient-boosting", "--set", "n_iter_no_change=2", *flags)
    assert len(seen) == 2 * 5 + 1 + 2 + 2
    for train, test in seen:
        assert_apart(train, test, roles)


def test_many_groups_are_split_without_strata(monkeypatch):
    monkeypatch.setattr(splits, "_MOST_STRATIFIED_GROUPS", 5)
    monkeypatch.delattr(splits, "StratifiedGroupKFold")
    in_groups_and_times(2)
    assert json_of(*COMPARE, *TREE, "--group", "group")["folds"] == 5


def test_classes_that_a_side_lacks():
    """The first fold trains on one class, and the second is tested on one that it never saw."""
    written(n_rows=120, t=range(120), y=["u"] * 30 + [*"uv"] * 15 + ["w"] * 30 + [*"uvw"] * 10)
    found = json_of(*COMPARE, "--time", "t", "--folds", 3)
    assert len(found["results"]) == len(Family)
    for own in (*found["results"], found["baseline"]):
        assert (own["error"], [*own["metrics"]]) == (None, OF_CLASSES)
        assert np.isfinite([*own["scores"], *own["metrics"].values()]).all()
        assert own["scores"][1] == pytest.approx(np.log(np.finfo(float).eps))
    found = json_of(*COMPARE, *TREE, "--time", "t", "--folds", 3, "--scoring", "roc_auc")
    assert (found["baseline"]["scores"], found["baseline"]["mean"]) == ([0.5, None, 0.5], 0.5)


def test_a_model_with_no_probabilities():
    written(3)
    line = *TRAIN, "--model", "voting", "--set", "voting=hard"
    found = json_of(*line)
    assert (found["metric"], found["score"] > 0.5) == ("accuracy", True)
    assert [found["metrics"][name] is None for name in OF_CLASSES] == [True, True, False]
    assert re.search(r"voting +0\.\d+ +- +- +0\.\d+", run(*line).stdout)
    assert "gives no probabilities" in error_of(*line, "--scoring", "roc_auc")


def test_no_holdout_gives_no_score():
    written()
    found = json_of(*TRAIN, *TREE, "--holdout", 0)
    assert (found["metric"], found["score"], found["baseline"]) == ("r2", None, None)


@pytest.mark.parametrize("command", [TRAIN, COMPARE], ids=["train", "compare"])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--scoring best", "is none of"),
        ("--scoring neg_log_loss", "--scoring neg_log_loss cannot be used"),
        ("--scoring neg_max_error --weight a", "sample_weight"),
        ("--weight zero", "--weight of zero"),
        ("--weight minus", "egative"),
        ("--weight gappy", "'gappy'"),
        ("--group zero", "values of --group"),
        ("--time zero", "values of --time"),
        ("--time a --group pair", "no row is left"),
    ],
)
def test_mistakes_name_their_cause(command, flags, cause):
    written(zero=0, minus=[-1, 2] * 120, gappy=[1, None] * 120, pair=[0, 1] * 120)
    assert cause in error_of(*command, *TREE, *flags.split())
