"""Workers with a GPU, alone or among others, give the model of one CPU."""

import numpy as np
import pytest
from sklearn.base import clone

from gpuensemble import distributed
from support.clusters import assert_same_file, cluster_of, in_partitions
from support.equality import assert_same_bits
from support.members import ours
from support.problems import awkward_table, classes_of

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")]

X, SIGNAL = awkward_table(300)
TARGETS = {"Classifier": classes_of(SIGNAL, 3), "Regressor": SIGNAL}
WEIGHTS = np.random.default_rng(0).choice([0, 0.5, 2], len(X))


@pytest.fixture(scope="module")
def client():
    with cluster_of(3, devices=("cuda", "cuda", "cpu")) as client:
        yield client


@pytest.mark.parametrize(
    ("family", "task", "options"),
    [
        ("RandomForest", "Classifier", {"oob_score": True}),
        ("ExtraTrees", "Regressor", {}),
        ("Bagging", "Classifier", {"estimator": ours("GradientBoosting", "Classifier")}),
        ("AdaBoost", "Classifier", {}),
        ("GradientBoosting", "Classifier", {"subsample": 0.7}),
        ("GradientBoosting", "Regressor", {"max_leaf_nodes": 6, "max_depth": None}),
        ("GradientBoosting", "Regressor", {"loss": "quantile", "alpha": [0.2, 0.7]}),
        ("GradientBoosting", "Regressor", {"loss": "huber", "n_iter_no_change": 2}),
    ],
)
def test_the_model_is_the_cpus(client, monkeypatch, family, task, options):
    monkeypatch.setenv("GPUENSEMBLE_DEVICE", "cpu")
    model, y = ours(family, task, categorical_features=[4, 5], **options), TARGETS[task]
    shared = distributed.fit(clone(model), in_partitions(X), y, WEIGHTS, client=client)
    assert_same_file(shared, model.fit(X, y, WEIGHTS))
    predicted = client.compute(distributed.predict(shared, in_partitions(X))).result()
    assert_same_bits(predicted, model.predict(X))


def test_whole_weights_on_shards_give_the_cpus_model(client, monkeypatch):
    monkeypatch.setenv("GPUENSEMBLE_DEVICE", "cpu")
    model = ours("GradientBoosting", "Regressor", loss="poisson")
    y, weights = SIGNAL.clip(0), 2 * WEIGHTS  # nodes of zeros are pure but for rounding
    shared = distributed.fit(clone(model), in_partitions(X), y, weights, client=client)
    assert_same_file(shared, model.fit(X, y, weights))


def test_workers_train_on_their_own_devices(client, counters):
    def n_launches():
        from softgpu import report

        return report.snapshot()["host"]["kernel_launches"]

    model = ours("GradientBoosting", "Regressor")
    client.run(lambda: __import__("softgpu.report").report.reset())
    distributed.fit(model, in_partitions(X), SIGNAL, client=client)
    on_the_cpu, *on_cuda = sorted(client.run(n_launches).values())
    assert on_the_cpu == 0
    assert min(on_cuda) > 3 * model.n_estimators
