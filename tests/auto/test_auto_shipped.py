"""AutoEnsemble in files, in ONNX and inside other ensembles."""

import pickle

import pytest

import gpuensemble
from support.auto import assert_same_ensemble, auto, fitted, problem
from support.equality import assert_same_bits, raw_output
from support.exports import check_onnx
from support.families import TASKS

NEW_ROWS = problem("value", 300, seed=2)[0]


@pytest.mark.parametrize("task", TASKS)
def test_files_and_pickles_give_back_the_whole_model(task, tmp_path):
    model = fitted(task, "balanced")
    gpuensemble.save(model, tmp_path / "model")
    for copy in (gpuensemble.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_same_ensemble(copy, model)
        assert_same_bits(raw_output(copy, NEW_ROWS), raw_output(model, NEW_ROWS))
        assert str(copy) == str(model)


@pytest.mark.parametrize("task", TASKS)
def test_onnx_has_dates_and_pairs(task):
    model = fitted(task, "balanced")
    assert ("team", "role") in [(*NEW_ROWS.columns[[*s.columns]],) for s in model._model.statistics]
    check_onnx(model, NEW_ROWS)


def test_as_a_member(tmp_path):
    (X, y), tree = problem("value"), gpuensemble.DecisionTreeRegressor(random_state=0)
    vote = gpuensemble.VotingRegressor([("auto", auto("value")), ("tree", tree)]).fit(X, y)
    assert_same_ensemble(vote.estimators_[0], fitted("value"))
    bag = gpuensemble.BaggingRegressor(auto("value"), 2, max_features=4, random_state=0).fit(X, y)
    for model in (vote, bag):
        gpuensemble.save(model, tmp_path / "model")
        check_onnx(gpuensemble.load(tmp_path / "model"), NEW_ROWS)
        assert model.score(X, y) > 0.5


def test_treelite_refuses_it_by_name():
    with pytest.raises(ValueError, match="AutoEnsembleRegressor"):
        gpuensemble.to_treelite(fitted("value"))
