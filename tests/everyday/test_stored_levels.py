"""Equal tables of levels are stored once, and older formats are migrated."""

import io
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuensemble
from gpuensemble import load, save
from gpuensemble.estimators.storage import migrations
from gpuensemble.io import archive, level_tables
from support.members import ours

N_ROWS = 2000
X = pd.DataFrame({"x": np.arange(N_ROWS) % 7, "order": [f"order-{n:030d}" for n in range(N_ROWS)]})
Y = X["x"] ** 2


def by_file(model, path):
    save(model, path)
    with zipfile.ZipFile(path) as entries:
        return load(path), b"".join(map(entries.read, entries.namelist()))


def by_pickle(model, path):
    return pickle.loads(content := pickle.dumps(model)), content


def by_joblib(model, path):
    joblib.dump(model, content := io.BytesIO())
    return joblib.load(io.BytesIO(content.getvalue())), content.getvalue()


def bag_of(family):
    return ours("Bagging", "Regressor", estimator=ours(family, "Regressor")).fit(X, Y)


def fitted_apart():
    members = [(name, ours(name, "Regressor").fit(X, Y)) for name in ("RandomForest", "AdaBoost")]
    return gpuensemble.VotingRegressor(members, prefit=True).fit(X)


@pytest.mark.parametrize("stored", [by_file, by_pickle, by_joblib])
@pytest.mark.parametrize("members", ["GradientBoosting", "RandomForest", "fitted apart"])
def test_members_store_their_names_once_and_share_them_afterwards(members, stored, tmp_path):
    model = fitted_apart() if members == "fitted apart" else bag_of(members)
    opened, content = stored(model, tmp_path / "model")
    assert content.count(X["order"][7].encode()) == 1
    assert len({id(member._model.bins.levels[1]) for member in opened.estimators_}) == 1
    assert_array_equal(opened.predict(X), model.predict(X))


def test_names_do_not_count_against_the_limit_on_json(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_DOCUMENT_BYTES", 2 * N_ROWS)
    for table in (X, X.assign(order=pd.Categorical(10**12 + np.arange(N_ROWS)))):
        model = ours("RandomForest", "Regressor").fit(table, Y)
        assert_array_equal(
            by_file(model, tmp_path / "model")[0].predict(table), model.predict(table)
        )


@pytest.mark.parametrize(
    "names", [[], [-(2**70), -1, 0.1, 1e-300, float("inf"), "", "-1", "\0", "\ud800", "é\n"]]
)
def test_names_keep_their_type_and_order(names):
    levels = {name: code for code, name in enumerate(names)}
    assert repr(level_tables.from_arrays(*level_tables.to_arrays(levels))) == repr(levels)


def test_tables_that_differ_are_not_shared():
    trees = [
        ours("DecisionTree", "Regressor", categorical_features=[0]).fit([[code], [5]], [0, 1])
        for code in (-1, -2)
    ]
    opened = pickle.loads(pickle.dumps(trees))
    assert [list(own._model.bins.levels[0]) for own in opened] == [[-1, 5], [-2, 5]]


def test_pickles_and_files_take_each_step_once(tmp_path, monkeypatch):
    taken, tests = [], Path(__file__).parents[1]
    for version, step in migrations._STEP_FROM.items():

        def noted(*arguments, version=version, step=step):
            taken.append(version)
            step(*arguments)

        monkeypatch.setitem(migrations._STEP_FROM, version, noted)
    tree = load(tests / "shipping/model_files/format-2/tree-value.gpe")
    assert taken == list(range(2, migrations.FORMAT_VERSION))
    assert vars(by_file(tree, tmp_path / "model")[0]).keys() == vars(tree).keys()
    taken.clear()
    pickle.loads((tests / "estimators/pickles/format-1.pickle").read_bytes())
    n_estimators = 12  # ten models, and the two trees that AdaBoost copies
    assert taken == list(range(1, migrations.FORMAT_VERSION)) * n_estimators


def test_an_old_model_that_told_a_number_from_its_text_still_does():
    cells = pd.DataFrame({"code": pd.Series([12, "12"], dtype=object)})
    tree = ours("DecisionTree", "Regressor").fit(pd.DataFrame({"code": ["a", "b"]}), [3, 4])
    state = tree.__getstate__()
    state["model"]["bins"]["levels"] = {0: {12: 0, "12": 1}}
    tree.__setstate__(state)
    assert_array_equal(tree.predict(cells), [3, 4])
