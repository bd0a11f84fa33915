"""Out-of-bag results cover the rows that their weight would put in every bag."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import gpuensemble as ge
from gpuensemble.estimators.storage.tree_checks import check_draws
from gpuensemble.inspection import oob_curve
from gpuensemble.model_selection import cross_validate
from support.equality import assert_same_bits, assert_same_model

X = np.random.default_rng(0).normal(size=(4000, 5))
RARE = np.arange(4000) % 200 == 0
WEIGHTS = np.where(RARE, 199.0, 1.0)
SCORED = {"n_estimators": 30, "oob_score": balanced_accuracy_score, "random_state": 0}
MODELS = {
    "forest": (ge.RandomForestClassifier(class_weight="balanced", **SCORED), None),
    "extra": (ge.ExtraTreesClassifier(class_weight="balanced", bootstrap=True, **SCORED), None),
    "listed": (ge.RandomForestClassifier(class_weight={True: 50}, **SCORED), None),
    "weighted": (ge.RandomForestClassifier(**SCORED), WEIGHTS / 7),
    "bagged trees": (ge.BaggingClassifier(**SCORED), WEIGHTS),
    "bagged others": (ge.BaggingClassifier(LogisticRegression(), **SCORED), WEIGHTS),
}


def counts_of(model):
    return np.array([np.bincount(rows, minlength=len(X)) for rows in model.estimators_samples_])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("model", "weights"), MODELS.values(), ids=MODELS)
def test_labels_of_noise_score_as_chance(model, weights):
    model = clone(model).fit(X, RARE, weights)
    assert 0.35 < model.oob_score_ < 0.65
    left_out = counts_of(model) == 0
    shares = np.array([own.predict_proba(X)[:, 1] for own in model.estimators_])
    expected = (shares * left_out).sum(axis=0) / left_out.sum(axis=0)
    assert_allclose(model.oob_decision_function_[:, 1], expected, atol=1e-12, equal_nan=False)
    wrong = model.oob_decision_function_.argmax(axis=1) != RARE
    assert oob_curve(model, X, RARE)[-1] == wrong.mean()


def test_the_score_is_that_of_new_rows():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(24_000, 5))
    y = X[:, 0] + rng.normal(size=len(X)) > 2.9
    forest = clone(MODELS["forest"][0]).set_params(min_samples_leaf=30).fit(X[:6000], y[:6000])
    on_new_rows = roc_auc_score(y[6000:], forest.predict_proba(X[6000:])[:, 1])
    assert on_new_rows > 0.85
    out_of_bag = roc_auc_score(y[:6000], forest.oob_decision_function_[:, 1])
    assert out_of_bag == pytest.approx(on_new_rows, abs=0.03)


def test_heavy_rows_keep_their_share_and_miss_a_third_of_the_bags():
    weights = WEIGHTS * (np.arange(4000) % 7 > 0) * np.where(np.arange(4000) < 2000, 1, 1.5)
    forest = ge.RandomForestRegressor(240, max_depth=1, random_state=0).fit(X, X[:, 0], weights)
    counts, heavy = counts_of(forest), RARE & (weights > 0)
    assert set(counts.sum(axis=1)) == {np.count_nonzero(weights)}
    assert not counts[:, weights == 0].any()
    assert_allclose((counts[:, heavy] == 0).mean(axis=0), 1 / 3, atol=0.1)
    assert_allclose(counts.sum(0)[heavy] / counts.sum(), weights[heavy] / weights.sum(), rtol=0.15)
    assert counts[:, heavy].sum() / counts.sum() == pytest.approx(
        weights[heavy].sum() / weights.sum(), abs=0.01
    )


def test_light_rows_miss_bags_in_the_same_proportion():
    """The classes' numbers of distinct rows decide how many leaves of a deep tree each gets."""
    plain = 1 - np.exp(-0.5)  # if half of the draws fell on them, and no row were held out
    in_bag = counts_of(clone(MODELS["forest"][0]).fit(X, RARE)) > 0
    assert in_bag[:, ~RARE].mean() / in_bag[:, RARE].mean() == pytest.approx(plain, abs=0.02)


def test_a_regressor_is_scored_on_its_heavy_rows():
    y = X[:, 0] + 30 * RARE  # no feature tells the rare rows apart
    forest = ge.RandomForestRegressor(30, max_depth=3, oob_score=True, random_state=0)
    assert np.abs(forest.fit(X, y, WEIGHTS).oob_prediction_ - y)[RARE].min() > 1


def test_a_stack_learns_the_rare_class_out_of_bag():
    members = [("forest", clone(MODELS["forest"][0]))]
    stack = ge.StackingClassifier(members, cv="oob").fit(X, RARE)
    assert stack.final_estimator_.classes_.tolist() == [0, 1]


def test_bags_depend_on_neither_scoring_nor_batches_nor_storage(tmp_path):
    whole = clone(MODELS["forest"][0]).fit(X, RARE)
    grown = clone(whole).set_params(n_estimators=7, oob_score=False, warm_start=True, n_jobs=1)
    grown.fit(X, RARE).set_params(n_estimators=30, oob_score=True).fit(X, RARE)
    assert_same_bits(grown.oob_decision_function_, whole.oob_decision_function_)
    ge.save(grown, tmp_path / "model.gpe")
    for stored in (ge.load(tmp_path / "model.gpe"), pickle.loads(pickle.dumps(grown))):
        assert_array_equal(counts_of(stored), counts_of(whole))


def test_a_fold_draws_as_it_would_alone():
    forest = clone(MODELS["forest"][0]).set_params(n_estimators=4, oob_score=False)
    found = cross_validate(forest, X, RARE, cv=2, return_estimator=True, return_indices=True)
    for fused, rows in zip(found["estimator"], found["indices"]["train"], strict=True):
        assert_array_equal(counts_of(fused), counts_of(forest.fit(X[rows], RARE[rows])))


def test_no_score_is_given_without_the_heavy_rows(monkeypatch):
    """As in a stored model whose trees hold no rows out."""
    monkeypatch.setattr(
        "gpuensemble.training.forest.prepared_lane.heavy_places", lambda *_: np.empty(0, np.int32)
    )
    with pytest.warns(UserWarning, match="class_weight"):
        forest = clone(MODELS["forest"][0]).fit(X, RARE)
    assert np.isnan(forest.oob_score_)
    assert np.isnan(oob_curve(forest, X, RARE)).all()


@pytest.mark.parametrize("heavy", [[4000], [-1], range(4000)])
def test_stored_heavy_rows_are_checked(heavy):
    ((sampler, seeds),) = ge.RandomForestClassifier(1).fit(X, RARE, WEIGHTS)._model.draws
    with pytest.raises(ValueError, match="heavy"):
        check_draws([(replace(sampler, heavy=np.array(heavy, np.int32)), seeds)], 1)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_same_bits_on_cuda():
    weights = (WEIGHTS * (np.arange(4000) % 7 > 0))[:1500] / 7
    forest = ge.RandomForestClassifier(6, max_depth=3, oob_score=True, random_state=0)
    on_cuda, on_cpu = (
        clone(forest).set_params(device=device).fit(X[:1500], RARE[:1500], weights)
        for device in ("cuda", "cpu")
    )
    assert_same_model(on_cuda, on_cpu)
