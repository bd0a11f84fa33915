import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import gpuensemble
from gpuensemble.inspection import shap_values
from support import auto, families
from support.equality import assert_same_bits, assert_same_model
from support.problems import awkward_table

pytestmark = pytest.mark.gpu


def on_both(model, *data):
    return [clone(model).set_params(device=device).fit(*data) for device in ("cpu", "cuda")]


@pytest.mark.parametrize(
    ("make", "task"),
    [
        (lambda task: families.fit("extra-trees", task), "three classes"),
        (lambda task: families.fit("boosting", task), "value"),
        (auto.on_mixed_frame, "two classes"),
    ],
)
def test_shap_values_equal_the_cpus(make, task, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GPUENSEMBLE_DEVICE", "cpu")
        model, X = make(task), families.mixed_frame(35, seed=1)[0]
    for rows, interactions in ((X, False), (X[:3], True)):
        found = [
            shap_values(model.set_params(device=d), rows, interactions) for d in ("cuda", "cpu")
        ]
        for name in ("values", "base_values"):
            assert_same_bits(*(result[name] for result in found))


def test_a_deep_trees_values_stay_on_the_gpu(cupy):
    X = np.eye(40)
    model = gpuensemble.DecisionTreeRegressor(device="cpu").fit(X, 1.5 ** np.arange(40))
    assert model.get_depth() > 32, "so that it takes several passes"
    expected, found = (
        shap_values(model, X),
        shap_values(model.set_params(device="cuda"), cupy.array(X)),
    )
    for name in ("values", "base_values", "data"):
        assert_same_bits(found[name].get(), expected[name])


@pytest.mark.parametrize("weights", [None, np.arange(120) % 3 * 0.7])
def test_quantiles_and_intervals_equal_the_cpus(cupy, weights):
    X, y = awkward_table(120)
    model = gpuensemble.QuantileForestRegressor(20, max_depth=3, oob_score=True, random_state=0)
    on_cpu, on_cuda = on_both(model, X, y, weights)
    assert_same_bits(on_cuda.oob_prediction_, on_cpu.oob_prediction_)
    for method, argument in (("predict", [0.9, 0.2]), ("predict_interval", 0.8)):
        found = getattr(on_cuda, method)(cupy.array(X), argument)
        assert_same_bits(found.get(), getattr(on_cpu, method)(X, argument))


@pytest.mark.parametrize("kind", ["cupy", "frame", "sparse"])
def test_isolation_forests_equal_the_cpus(cupy, kind):
    X = {
        "cupy": cupy.array(awkward_table(300)[0][:, :3]),
        "frame": families.mixed_frame()[0],
        "sparse": sparse.random_array((100, 80), density=0.04, format="csr", rng=0),
    }[kind]
    model = gpuensemble.IsolationForest(n_estimators=20, contamination=0.1, random_state=0)
    on_cpu, on_cuda = on_both(
        model, X, None, np.arange(X.shape[0]) % 3 if kind == "frame" else None
    )
    assert_same_model(on_cuda, on_cpu)
    found = on_cuda.decision_function(X)
    assert isinstance(found, cupy.ndarray) == (kind == "cupy")
    assert_same_bits(cupy.asnumpy(found), cupy.asnumpy(on_cpu.decision_function(X)))


@pytest.mark.parametrize(
    "name", ["RandomTreesEmbedding", "ExtraTreeClassifier", "ExtraTreeRegressor"]
)
def test_random_trees_equal_the_cpus(name):
    X, y = awkward_table(120)
    model = getattr(gpuensemble, name)(max_depth=4, random_state=0)
    on_cpu, on_cuda = on_both(
        model.set_params(**{"n_estimators": 3} if "Emb" in name else {}), X, y > 0
    )
    assert_same_model(on_cuda, on_cpu)
    assert_same_bits(on_cuda.apply(X), on_cpu.apply(X))
