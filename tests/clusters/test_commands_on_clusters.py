"""`train` and `compare` with --scheduler."""

import re
import signal
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import gpuensemble
from gpuensemble.cli import folder, reasons, trainers
from gpuensemble.cli.flags import Dialect, TrainingFlags
from gpuensemble.cli.problem import Request
from gpuensemble.distributed.cluster import connected
from gpuensemble.distributed.partitions import gathered
from support.clusters import assert_same_file, cluster_of, is_idle, wait_until
from support.commands import error_of, json_of, run

pytest.importorskip("webencodings")
pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")


@pytest.fixture(scope="module")
def client():
    with cluster_of(2) as client:
        yield client


@pytest.fixture
def on_cluster(client):
    yield "--scheduler", client.scheduler.address
    wait_until(lambda: is_idle(client))


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(folder, "_CELLS_PER_PIECE", 2000)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Files of uneven sizes, in folders that name a column. One has no rows, and one no targets."""
    path, generator, n_rows = tmp_path_factory.mktemp("data"), np.random.default_rng(0), 1500
    x, town = (
        generator.normal(size=n_rows),
        generator.choice(["Oslo", "Lima", "?", None, "Oslo", "OSLO "], n_rows),
    )
    amount = x + (town == "Lima") + generator.normal(0, 0.3, n_rows) + np.arange(n_rows) / 500
    table = pd.DataFrame({"x": np.where(x > 2, np.nan, x), "town": town, "amount": amount})
    table["code"], table["label"] = np.arange(n_rows) % 7, np.where(amount > 2, "high", "low")
    table["grade"] = np.digitize(amount, [1, 3]).astype(float)
    table.loc[[*range(30), 400, 1499], ["amount", "label", "grade"]] = None
    table = pa.Table.from_pandas(table)
    for number, (first, end) in enumerate(
        [(0, 30), (30, 30), (30, 1100), (1100, 1101), (1101, 1500)]
    ):
        (part := path / f"shop=00{number // 2}").mkdir(exist_ok=True)
        parquet.write_table(table[first:end], part / f"{number}.parquet", row_group_size=100)
    return path


def flags_for(target):
    dropped = [f"--drop={name}" for name in ("amount", "label", "grade") if name != target]
    return "--target", target, *dropped, "--categorical", "code", "--na", "?"


@pytest.mark.parametrize(
    ("family", "target"),
    [
        ("gradient-boosting", "amount"),
        ("gradient-boosting", "grade"),
        ("adaboost", "label"),
        ("random-forest", "label"),
        ("extra-trees", "amount"),
    ],
)
def test_train_saves_the_model_of_one_machine(data, on_cluster, tmp_path, family, target):
    line = "train", data, *flags_for(target), "--model", family, "--set", "n_estimators=15", "--out"
    alone, spread = run(*line, tmp_path / "alone"), run(*line, tmp_path / "spread", *on_cluster)
    assert_same_file(*(gpuensemble.load(tmp_path / name) for name in ("spread", "alone")))
    assert spread.stderr == alone.stderr
    assert "Leaving out 32 rows" in spread.stderr
    assert "taking 'OSLO ' as 'Oslo'" in spread.stderr
    assert re.search(
        rf"on 294 held-out rows: \d.*{family}[ .\d]+ 0\.\d+\n", spread.stdout, re.DOTALL
    )


@pytest.mark.parametrize("target", ["amount", "label"])
def test_a_folders_score_is_that_of_its_held_out_rows(data, client, target):
    dialect = Dialect("utf-8", None, None, ".", "", None, None)
    with connected(client) as cluster:
        trainer = trainers.ClusterTrainer(cluster)
        problem = trainer.read(Request(data, dialect, target, TrainingFlags(drop=["grade"])))
        train, test = trainer.split(problem, 0.3, 0)
        X, X_test = (
            pa.concat_tables(client.gather(client.compute(own.X.delayed))) for own in (train, test)
        )
        y, kind = gathered(cluster, train.y), {"amount": "Regressor", "label": "Classifier"}[target]
        model = getattr(gpuensemble, f"DecisionTree{kind}")(max_depth=2).fit(X, y[::-1])
        assert (trainer.predictions(model, test.X)["predict"] == model.predict(X_test)).all()
    if target == "amount":  # the label is among its features
        assert ((test.y > 2) == (np.asarray(X_test["label"]) == "high")).all()
    lengths = [len(own) for own in (train.X, test.X, train.y, test.y)]
    assert lengths == [len(X), len(X_test)] * 2 == [1027, 441] * 2
    assert not np.intersect1d(X["x"].drop_null(), X_test["x"].drop_null()).size


@pytest.mark.parametrize(
    ("target", "family", "flags"),
    [
        ("amount", "gradient-boosting", "--time x0 --weight code --set n_iter_no_change=2"),
        ("grade", "stacking", "--group code --weight x0 --set cv=2"),
        ("label", "voting", "--time x0 --set voting=hard"),
    ],
)
def test_weights_groups_and_times_as_on_one_machine(
    data, on_cluster, tmp_path, target, family, flags
):
    table = pd.read_parquet(data).drop(columns="shop")
    table["x0"] = np.arange(len(table)) * 7 % 50
    (parts := tmp_path / "parts").mkdir()
    for number, (first, end) in enumerate([(0, 30), (30, 700), (700, 1500)]):
        table[first:end].to_parquet(parts / f"{number}.parquet", row_group_size=300)
    dropped = [f"--drop={name}" for name in ("amount", "label", "grade") if name != target]
    given, flags = (parts, "--target", target, *dropped), flags.split()
    line = "train", *given, *flags, "--model", family, "--out", tmp_path / "model"
    alone, spread = json_of(*line), json_of(*line, *on_cluster)
    assert spread["metrics"] == alone["metrics"]
    assert spread["baseline"]["metrics"] == pytest.approx(alone["baseline"]["metrics"])
    line = "compare", *given, *flags[:-2], "--model", "decision-tree", "--folds", 2
    alone, spread = (json_of(*line, *own)["results"][0] for own in ((), on_cluster))
    assert (spread["metrics"], spread["error"]) == (alone["metrics"], None)


def test_a_single_file_is_sent_to_the_workers(data, on_cluster, tmp_path):
    pd.read_parquet(data).to_csv(file := tmp_path / "data.csv", index=False)
    line = "train", file, *flags_for("label"), "--out", tmp_path / "model"
    assert json_of(*line, *on_cluster)["score"] == json_of(*line)["score"]


def test_compare_gives_the_scores_of_one_machine(data, on_cluster, tmp_path):
    pytest.importorskip("matplotlib")
    line = "compare", data, *flags_for("label"), "--folds", 2, "--effort", "fast"
    spread = json_of(*line, *on_cluster, "--report", tmp_path / "report.html")
    scores = [{n["model"]: n["scores"] for n in own["results"]} for own in (spread, json_of(*line))]
    assert scores[0] == scores[1]
    assert (len(scores[0]), spread["rows"], spread["device"]) == (9, 1468, "dask")
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 8


def test_the_report_explains_the_rows_of_one_machine(data, on_cluster, tmp_path):
    pytest.importorskip("matplotlib")
    line = (
        "train",
        data,
        *flags_for("label"),
        "--model",
        "decision-tree",
        "--out",
        tmp_path / "model",
    )
    with mock.patch.object(reasons, "shap_values", wraps=reasons.shap_values) as explain:
        for flags in (on_cluster, ()):
            json_of(*line, *flags, "--report", tmp_path / "report.html")
    spread, alone = (call.args[1].to_pylist() for call in explain.call_args_list)
    assert (len(spread), repr(spread)) == (256, repr(alone))


def test_a_folder_that_workers_cannot_see_is_named(data, on_cluster, tmp_path, monkeypatch):
    gone = folder.RowGroups(str(tmp_path / "gone.parquet"), {}, [0], 5)
    monkeypatch.setattr(folder.ParquetFolder, "pieces", lambda *_: [gone])
    error = error_of("train", data, "--target", "label", "--out", tmp_path / "model", *on_cluster)
    assert "gone.parquet" in error
    assert error.endswith("Each needs the folder at that path.")


def test_a_damaged_file_is_named(on_cluster, tmp_path):
    pd.DataFrame({"x": range(9), "y": range(9)}).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-20])
    assert "b.parquet" in error_of("compare", tmp_path, "--target", "y", *on_cluster)


def test_ctrl_c_ends_the_command_and_frees_the_workers(data, client, on_cluster, tmp_path):
    line = [sys.executable, "-m", "gpuensemble", "train", data, *flags_for("label"), *on_cluster]
    line += ["--model=gradient-boosting", "--set=n_estimators=1000000", "--out", tmp_path / "model"]

    def is_boosting(dask_scheduler):
        return bool(dask_scheduler.extensions["queues"].queues)

    def heed_ctrl_c():  # a job in the background starts out ignoring it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as own:
        try:
            wait_until(lambda: client.run_on_scheduler(is_boosting))
            own.send_signal(signal.SIGINT)
            errors = own.communicate(timeout=60)[1]
        finally:
            own.kill()
    assert (own.returncode, "Traceback" in errors) == (130, False)
    assert not [*tmp_path.iterdir()]
