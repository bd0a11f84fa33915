"""Bagging, voting, stacking and evaluation on CUDA equal the CPU's, in one batch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import gpuensemble
from gpuensemble import inspection, model_selection
from support.equality import assert_same_bits, raw_output
from support.members import ours, own_members
from support.problems import awkward_table, classes_of

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")]
X, SIGNAL = awkward_table(150)
TARGETS = {"Classifier": classes_of(SIGNAL, 3), "Regressor": SIGNAL}
LABELS = TARGETS["Classifier"]
SHARED = {"categorical_features": [4, 5], "oob_score": True}
BOOSTED, FOREST = (ours(name, "Classifier") for name in ("GradientBoosting", "RandomForest"))
MODELS = {
    "pasting": ours("Bagging", "Classifier", bootstrap=False, max_samples=0.7, **SHARED),
    "patches": ours("Bagging", "Regressor", max_features=4, bootstrap_features=True, **SHARED),
    "boosting": ours("Bagging", "Classifier", estimator=BOOSTED, max_features=4, **SHARED),
    "adaboost": ours(
        "Bagging", "Regressor", estimator=ours("AdaBoost", "Regressor"), max_features=4
    ),
    "soft": gpuensemble.VotingClassifier(own_members("Classifier"), voting="soft"),
    "majority": gpuensemble.VotingClassifier(
        own_members("Classifier"), voting="majority", reject_label=-1
    ),
    "average": gpuensemble.VotingRegressor(own_members("Regressor"), weights=[0.3, 1, 2]),
    "stack": gpuensemble.StackingClassifier(own_members("Classifier"), cv=2),
    "out of bag": gpuensemble.StackingClassifier([("forest", FOREST)], BOOSTED, cv="oob"),
    "blend": gpuensemble.StackingClassifier(
        [[("first", FOREST)], [("second", BOOSTED)]],
        BOOSTED,
        holdout=0.6,
        passthrough=True,
        random_state=0,
    ),
}


def on_cpu(model):
    return clone(model).set_params(device="cpu")


@pytest.mark.parametrize("name", MODELS)
def test_models_equal_the_cpus_and_answer_cupy_with_cupy(cupy, name):
    model = clone(MODELS[name])
    y = TARGETS["Classifier" if "Classifier" in type(model).__name__ else "Regressor"]
    expected = on_cpu(model).fit(X, y)
    model.fit(cupy.asarray(X), cupy.asarray(y))
    assert_same_bits(raw_output(model, cupy.asarray(X)).get(), raw_output(expected, X))
    assert_same_bits(model.predict(X), expected.predict(X))
    assert_same_bits(*(getattr(own, "oob_score_", 0) for own in (model, expected)))


def test_subspaces_reach_large_nodes(tune):
    tune(large_rows=40, chunk_rows=32)
    model = clone(MODELS["patches"])
    assert_same_bits(*(own.fit(X, SIGNAL).predict(X) for own in (model, on_cpu(model))))


@pytest.mark.parametrize("cv", [3, model_selection.Bootstrap(2, random_state=0)])
@pytest.mark.parametrize("family", ["RandomForest", "AdaBoost", "GradientBoosting"])
def test_searches_equal_the_cpus(cupy, family, cv):
    model, grid = ours(family, "Classifier", categorical_features=[4]), {"n_estimators": [2, 6]}
    if family == "GradientBoosting":
        grid |= {"n_iter_no_change": [None, 1], "learning_rate": [1.0], "max_depth": [1, 3]}
    on_gpu = cupy.asarray(X), cupy.asarray(LABELS)
    found, expected = (
        model_selection.GridSearchCV(own, grid, cv=cv, scoring="neg_log_loss", error_score="raise")
        .fit(*data)
        .cv_results_["mean_test_score"]
        for own, data in ((model, on_gpu), (on_cpu(model), (X, LABELS)))
    )
    assert_same_bits(found, expected)


def test_the_functions_take_cupy_arrays(cupy):
    on_gpu, seeded = (cupy.asarray(X), cupy.asarray(LABELS)), {"random_state": 0}
    parts = [model_selection.holdout_split(*own, **seeded) for own in (on_gpu, (X, LABELS))]
    for part, expected in zip(*parts, strict=True):
        assert_same_bits(part.get(), expected)
    chances = model_selection.cross_val_predict(FOREST, *on_gpu, cv=2, method="predict_proba")
    assert_same_bits(
        chances.get(),
        model_selection.cross_val_predict(on_cpu(FOREST), X, LABELS, cv=2, method="predict_proba"),
    )

    def results(model, X, y):
        yield model_selection.bootstrap_score(model, X, y, n_splits=2, **seeded).point632
        yield inspection.bias_variance(model, X, y, X, y, n_rounds=2, **seeded)
        yield inspection.oob_curve(model.fit(X, y), X, y)
        yield inspection.diversity(model, X, y).kappa
        for oob in (False, True):
            options = {"oob": oob, "n_repeats": 1, **seeded}
            yield inspection.permutation_importance(model, X, y, **options).importances

    for pair in zip(
        results(clone(FOREST), *on_gpu), results(on_cpu(FOREST), X, LABELS), strict=True
    ):
        assert_same_bits(*pair)


def test_other_estimators_get_host_arrays(cupy):
    data, linear = (np.nan_to_num(X[:, :3]), LABELS), LogisticRegression()
    on_gpu = [cupy.asarray(own) for own in data]
    assert_allclose(*(model_selection.cross_val_score(linear, *own) for own in (on_gpu, data)))
    bag = gpuensemble.BaggingClassifier(linear, 2, max_features=2, random_state=0)
    expected = on_cpu(bag).fit(*data).predict_proba(data[0])
    assert_allclose(bag.fit(*on_gpu).predict_proba(on_gpu[0]).get(), expected)


def test_sixty_fits_upload_the_table_once_and_launch_like_one(counters):
    table = np.random.default_rng(0).integers(0, 8, (600, 8)).astype(float)
    y, wider = table[:, 0] + table[:, 1] * table[:, 2] > 14, np.pad(table, [(0, 0), (0, 16)])
    grid = {"n_estimators": [25, 50, 100], "max_depth": [2, 3], "learning_rate": [0.05, 0.1]}
    largest = ours("GradientBoosting", "Classifier", n_estimators=100, max_depth=3)
    search = model_selection.GridSearchCV(largest, grid, refit=False, error_score="raise")

    def costs(model, table):
        """Kernels run, launches of kernels and graphs from the host, and bytes sent."""
        counters.reset()
        model.fit(table, y)
        host, kernels = (counters.snapshot()[name] for name in ("host", "kernels"))
        n_run = sum(own["launches"] for own in kernels.values())
        return np.array(
            [n_run, host["kernel_launches"] + host["graph_launches"], host["h2d_bytes"]]
        )

    alone, together = costs(largest, table), costs(search, table)
    assert (together[:2] <= 2 * alone[:2]).all()
    more_bytes = costs(search, wider)[2] - together[2]  # the trees that are sent stay the same
    assert more_bytes == pytest.approx(wider.nbytes - table.nbytes, rel=0.1)
