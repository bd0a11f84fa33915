"""A scorer or a monitor gets the right model, at a cost that does not grow with the rounds."""

import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone

import gpuensemble
from gpuensemble import GradientBoostingClassifier, GradientBoostingRegressor
from gpuensemble.backends.cpu.backend import CpuBackend
from support.equality import assert_same_bits, assert_same_model
from support.members import counting
from support.problems import CATEGORY_COLUMNS, awkward_table, classes_of

RNG = np.random.default_rng(0)
X, X_OTHER = RNG.normal(size=(1000, 5)), RNG.normal(size=(200, 5))
Y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + RNG.normal(scale=2, size=1000)
hooks = pytest.mark.parametrize("hook", ["monitor", "scoring"])


def fit_calling(hook, look, model, X, y):
    """`look` gets the model after each round, and the fit keeps all rounds."""

    def scorer(so_far, X_val, _):
        look(so_far, X_val)
        return len(so_far)

    if hook == "scoring":
        return model.set_params(scoring=scorer, n_iter_no_change=5).fit(X, y)
    return model.fit(X, y, monitor=lambda _, so_far, __: look(so_far, X))


@hooks
def test_a_late_round_copies_no_more_than_an_early_one(hook):
    rises, level = [], [0]

    def note(so_far, _):
        assert len(so_far.train_score_) == so_far.n_estimators_
        now, peak = tracemalloc.get_traced_memory()
        rises.append(peak - level[0])
        level[0] = now
        tracemalloc.reset_peak()

    model = GradientBoostingRegressor(max_depth=8, learning_rate=0.01, n_estimators=2).fit(X, Y)
    tracemalloc.start()
    try:
        fit_calling(hook, note, model.set_params(n_estimators=200), X, Y)
    finally:
        tracemalloc.stop()
    assert len(rises) == 200
    assert np.median(rises[-30:]) < 1.5 * np.median(rises[10:40])


@hooks
def test_predicting_in_every_round_walks_each_tree_once_for_each_table(hook):
    def predict(so_far, X_val):
        so_far.predict(X_val.copy())
        so_far.score(X_OTHER, X_OTHER[:, 0])

    with counting(CpuBackend, "add_predictions") as adding:
        fit_calling(hook, predict, GradientBoostingRegressor(n_estimators=30), X, Y)
    assert sum(len(call.args[2]) for call in adding.call_args_list) == 2 * 30


@hooks
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_predictions_are_right_for_any_table_and_at_any_later_time(hook, device):
    table, signal = awkward_table(200)
    y, changing, seen = classes_of(signal, 3), table[:50].copy(), []

    def look(so_far, _):
        changing[:, 0] *= -1 if len(so_far) % 3 == 0 else 1
        seen.append((so_far, changing.copy(), so_far.predict_proba(changing)))

    options = {"categorical_features": CATEGORY_COLUMNS, "warm_start": True, "device": device}
    model = GradientBoostingClassifier(n_estimators=2, random_state=0, **options).fit(table, y)
    fit_calling(hook, look, model.set_params(n_estimators=7, learning_rate=0.4), table, y)
    assert [len(own[0]) for own in seen[-5:]] == [3, 4, 5, 6, 7]
    for so_far, rows, shares in reversed(seen):
        assert_same_bits(shares, list(model.staged_predict_proba(rows))[len(so_far) - 1])
        assert_same_bits(so_far.predict_proba(rows), shares)


def test_a_checkpoint_is_the_model_of_that_many_rounds(tmp_path):
    model = GradientBoostingClassifier(n_estimators=6, subsample=0.7, random_state=0)
    y, seen = classes_of(Y, 3), []
    fit_calling("monitor", lambda so_far, _: seen.append(so_far), model, X, y)
    for so_far in (seen[3], seen[0], seen[5]):
        plain = clone(model).set_params(n_estimators=len(so_far)).fit(X, y)
        gpuensemble.save(so_far, tmp_path / "model.gpe")
        copies = gpuensemble.load(tmp_path / "model.gpe"), pickle.loads(pickle.dumps(so_far))
        for own in (so_far, *copies):
            assert_same_model(own, plain)
            assert_same_bits(own.feature_importances_, plain.feature_importances_)
            assert_same_bits(own.apply(X), plain.apply(X))
    assert_same_model(seen[2].set_params(warm_start=True).fit(X, y), model)
