"""Small AutoEnsembles, on a table with every kind of derived feature."""

import functools

import numpy as np
import pandas as pd
from numpy.testing import assert_equal

import gpuensemble
from gpuensemble.estimators.storage.state import trees_to_plain
from support import families
from support.equality import assert_same_bits
from support.families import TASKS
from support.levels import EFFECTS, named
from support.members import NAMES
from support.problems import classes_of


def auto(task, effort="fast", **options):
    kind = "Regressor" if task == "value" else "Classifier"
    return getattr(gpuensemble, "AutoEnsemble" + kind)(effort, **{"random_state": 0} | options)


def problem(task, n_rows=600, seed=0):
    """Shops matter, and so do weekends, and a team together with a role. Another seed has more."""
    rng = np.random.default_rng(seed)
    shop, team, role = (rng.integers(0, n + seed, n_rows) for n in (40, 7, 6))
    day = pd.Timestamp("1968-01-01") + pd.to_timedelta(rng.integers(0, 40_000, n_rows), "h")
    X = pd.DataFrame({"shop": named("shop", shop), "price": rng.random(n_rows), "day": day})
    X = X.assign(team=named("team", team), role=pd.Categorical(role * 2))
    signal = EFFECTS[shop] + 2 * EFFECTS[100 + 20 * team + role] + 2 * (day.day_of_week > 4)
    signal += X["price"].to_numpy() + rng.normal(scale=0.3, size=n_rows)
    X = X.mask(rng.random(X.shape) < 0.02)
    if task == "value":
        return X, np.exp(signal / 4)
    return X, NAMES[classes_of(signal, TASKS.index(task) + 2)]


@functools.cache
def fitted(task, effort="fast"):
    return auto(task, effort).fit(*problem(task))


def on_mixed_frame(task):
    """A small one for the table of the other families, with a date and a pair of columns."""
    X, _ = families.problem(task)
    signal = EFFECTS[X.groupby(["shop", "town"], dropna=False, observed=True).ngroup()]
    y = np.exp(signal) if task == "value" else NAMES[classes_of(signal, TASKS.index(task) + 2)]
    return auto(task, cv=2).fit(X, y)


def assert_same_ensemble(actual, expected):
    """Everything but the times."""
    assert_equal(*(trees_to_plain(own._model) for own in (actual, expected)))
    assert_same_bits(actual.oof_prediction_, expected.oof_prediction_)
    assert actual.oof_score_ == expected.oof_score_
    for name in ("member", "oof_score", "weight"):
        assert_same_bits(actual.leaderboard_[name], expected.leaderboard_[name])
