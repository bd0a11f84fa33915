"""A pickle from any release opens, whole, in this one. The files under `pickles/` never change."""

import copy
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pytest

from gpuensemble import GradientBoostingClassifier, RandomForestClassifier
from gpuensemble.estimators.storage.migrations import FORMAT_VERSION
from support.equality import assert_same_bits, assert_same_model, raw_output
from support.problems import SETTINGS, make_problem

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
FOLDER = Path(__file__).parent / "pickles"


@pytest.fixture
def forest_and_table():
    estimator, data = make_problem(SETTINGS[1], n_rows=200, n_trees=4)
    return estimator.fit(*data), data[0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_models_open_whole(version):
    stored = pickle.loads((FOLDER / f"format-{version}.pickle").read_bytes())
    assert len(stored["models"]) == (10 if version == 1 else 18)
    for model, expected in stored["models"]:
        assert_same_bits(raw_output(model, stored["X"]), expected["output"])
        assert model.get_params().items() >= expected["parameters"].items()
        for name, value in expected["attributes"].items():
            np.testing.assert_allclose(getattr(model, name), value, rtol=1e-12, err_msg=name)
        if "leaves" not in expected:
            continue
        trees = np.ravel(np.array(getattr(model, "estimators_", [model]), object))
        assert_same_bits([tree.apply(stored["X"]) for tree in trees], expected["leaves"])
        np.testing.assert_allclose(trees[-1].tree_.impurity, expected["impurity"])


def test_a_pickle_names_no_private_class_and_holds_no_cache(forest_and_table):
    forest, X = forest_and_table
    before = pickle.dumps(forest)
    forest.set_params(voting="hard").predict(X)
    assert forest.set_params(voting="soft").estimators_[0].tree_.node_count > 1
    assert len(pickle.dumps(forest)) <= len(before) + 16
    texts = {text for _, text, _ in pickletools.genops(before) if isinstance(text, str)}
    assert {text for text in texts if "gpuensemble" in text} == {RandomForestClassifier.__module__}


def test_copies_and_memory_maps_predict_the_same(forest_and_table, tmp_path):
    forest, X = forest_and_table
    joblib.dump(forest, tmp_path / "forest")
    for other in (copy.deepcopy(forest), joblib.load(tmp_path / "forest", mmap_mode="r")):
        assert_same_model(other, forest)
        assert_same_bits(other.predict_proba(X), forest.predict_proba(X))
    member = pickle.loads(pickle.dumps(forest[2]))
    assert_same_bits(member.predict_proba(X), forest[2].predict_proba(X))


@pytest.mark.parametrize(("scoring", "factor"), [("loss", 2), ("neg_log_loss", 1)])
def test_format_2_held_twice_the_log_loss_of_two_classes(scoring, factor):
    X, y = [[0], [1], [2], [3]] * 5, [0, 1, 1, 1] * 5
    model = GradientBoostingClassifier(n_estimators=3, scoring=scoring).fit(X, y, X_val=X, y_val=y)
    state, opened = model.__getstate__() | {"format": 2}, GradientBoostingClassifier()
    state["attributes"]["validation_score_"] = factor * model.validation_score_
    opened.__setstate__(state)
    assert_same_bits(opened.validation_score_, model.validation_score_)


def test_a_newer_format_is_refused(forest_and_table):
    state = forest_and_table[0].__getstate__() | {"format": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="Upgrade gpuensemble"):
        RandomForestClassifier().__setstate__(state)


class Labelled(RandomForestClassifier):
    def __init__(self, label, n_estimators=2):
        super().__init__(n_estimators)
        self.label = label


def test_a_users_subclass_opens():
    assert pickle.loads(pickle.dumps(Labelled("mine").fit([[0], [1]], [0, 1]))).label == "mine"


def test_a_parameter_newer_than_the_stored_model_takes_its_default(forest_and_table):
    state, opened = forest_and_table[0].__getstate__(), object.__new__(RandomForestClassifier)
    del state["attributes"]["voting"]
    opened.__setstate__(state)
    assert opened.voting == "soft"
