import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import get_scorer, log_loss, roc_auc_score, root_mean_squared_error

from gpuensemble.model_selection import select_ensemble

Y = np.random.default_rng(0).normal(size=200)
LABELS = np.where(Y > 0, "yes", "no")
CHANCES = [1 / (1 + np.exp(-Y - own)) for own in np.random.default_rng(1).normal(size=(3, 200))]


def naive_weights(predictions, score):
    chosen, steps = [], []
    for _ in range(30):
        means = [
            np.mean([predictions[k] for k in [*chosen, n]], 0) for n in range(len(predictions))
        ]
        chosen.append(int(np.argmax(scores := list(map(score, means)))))
        steps.append((max(scores), np.bincount(chosen, minlength=len(predictions)) / len(chosen)))
    return max(steps, key=lambda step: step[0])[1]


@given(st.integers(0, 2**32 - 1), st.integers(1, 5))
def test_it_is_greedy_and_never_worse_than_the_best_model(seed, n_models):
    rng = np.random.default_rng(seed)
    predictions = list(Y + rng.normal(size=(n_models, 200)) * rng.exponential(size=(n_models, 1)))

    def score(predicted):
        return -np.sqrt(np.mean((predicted - Y) ** 2))

    weights = select_ensemble(predictions, Y)
    assert weights == pytest.approx(naive_weights(predictions, score))
    assert score(weights @ predictions) >= max(map(score, predictions)) - 1e-12


@pytest.mark.parametrize(
    ("scoring", "score"),
    [
        (None, lambda chances: -log_loss(LABELS, chances)),
        ("roc_auc", lambda chances: roc_auc_score(LABELS, chances)),
        (get_scorer("accuracy"), lambda chances: np.mean((chances > 0.5) == (Y > 0))),
    ],
)
def test_probabilities_as_vectors_or_columns(scoring, score):
    expected = pytest.approx(naive_weights(CHANCES, score))
    columns = [pd.DataFrame({"no": 1 - own, "yes": own}) for own in CHANCES]
    assert select_ensemble(columns, LABELS, scoring) == expected
    assert select_ensemble([columns[0], *CHANCES[1:]], LABELS, scoring) == expected
    assert select_ensemble(CHANCES, (Y > 0) * 1, scoring) == expected


def test_rows_without_a_prediction_or_a_weight_take_no_part():
    first, second = Y + 1, np.r_[Y[:100] + 90, Y[100:] - 1]
    assert_array_equal(select_ensemble([first, second], Y), [1, 0])
    is_late = np.arange(200) >= 100
    assert_array_equal(select_ensemble([first, second], Y, sample_weight=is_late), [0.5, 0.5])
    assert_array_equal(select_ensemble([np.where(is_late, first, np.nan), second], Y), [0.5, 0.5])


def test_a_model_that_the_metric_refuses_gets_no_weight():
    y = np.exp(Y)
    assert_array_equal(select_ensemble([y - 99, y], y, "neg_mean_gamma_deviance"), [0, 1])
    with pytest.raises(ValueError, match="strictly positive"):
        select_ensemble([y - 99], y, "neg_mean_gamma_deviance")


def test_values_as_objects():
    assert_array_equal(select_ensemble([Y + 1, Y], Y.astype(object)), [0, 1])


def test_a_function_as_scoring():
    def scorer(model, rows, y):
        return -root_mean_squared_error(y + 3, model.predict(rows))

    assert_array_equal(select_ensemble([Y, Y + 3], Y, scorer), [0, 1])


@pytest.mark.parametrize(
    ("predictions", "y", "cause"),
    [
        ([], Y, "must be a list"),
        ([Y, Y[1:]], Y, r"predictions\[1\] has the shape"),
        ([Y], Y[1:], "inconsistent numbers of samples"),
        ([LABELS], LABELS, "and not labels"),
        ([CHANCES[0], Y], LABELS, r"predictions\[1\] must hold probabilities"),
        ([np.full((200, 3), 1 / 3)], LABELS, "y has 2 labels"),
        ([Y * np.inf], Y, "infinity"),
        ([Y * np.nan], Y, "No row has a prediction"),
    ],
)
def test_mistakes_are_named(predictions, y, cause):
    with pytest.raises(ValueError, match=cause):
        select_ensemble(predictions, y)
