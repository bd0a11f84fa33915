import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from gpuensemble import RandomForestClassifier
from support.equality import assert_same_bits, assert_same_model
from support.problems import SETTINGS, awkward_table, make_problem, setting_name
from support.processes import run_python

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")]


@pytest.mark.parametrize("device", ["cuda", "cpu"])
@pytest.mark.parametrize("setting", [SETTINGS[i] for i in (1, 4, 7, 11, 19)], ids=setting_name)
def test_cupy_in_cupy_out(cupy, setting, device):
    estimator, data = make_problem(setting, n_rows=300, n_trees=3)
    expected = clone(estimator).set_params(device="cpu").fit(*data)
    X, y, weights = (None if array is None else cupy.asarray(array) for array in data)
    assert_same_model(estimator.set_params(device=device).fit(X, y, weights), expected)
    for method in ("predict", "apply"):
        result = getattr(estimator, method)(X)
        assert isinstance(result, cupy.ndarray)
        assert_same_bits(result.get(), getattr(expected, method)(data[0]))
    assert (estimator.decision_path(X)[0] != expected.decision_path(data[0])[0]).nnz == 0
    if setting[1] != "two labels":
        assert estimator.score(X, y) == expected.score(*data[:2])


def test_text_labels_come_back_on_the_host(cupy):
    X, y = cupy.arange(4.0)[:, None], np.array(["a", "a", "b", "b"])
    forest = RandomForestClassifier(2, bootstrap=False).fit(X, y)
    assert isinstance(forest.predict_proba(X), cupy.ndarray)
    assert_same_bits(forest.predict(X), y)


FORMS = {
    "strided": lambda X, cupy: cupy.asarray(X[::-1].repeat(2, axis=1))[::-1, ::2],
    "column-major": lambda X, cupy: cupy.asarray(X, order="F"),
    "integers": lambda X, cupy: cupy.asarray(X.astype(np.int16)),
    "sparse": lambda X, cupy: sparse.csr_array(X),
    "frame": lambda X, cupy: pd.DataFrame(X).astype({4: "category", 1: "Int64"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_is_binned_alike(cupy, form):
    X, signal = awkward_table(900)
    X = np.round(np.nan_to_num(X) * 300) + 0.0
    forest = RandomForestClassifier(2, max_depth=5, categorical_features=[4], random_state=0)
    expected = clone(forest).set_params(device="cpu").fit(X, signal > 1)
    table = FORMS[form](X, cupy)
    assert_same_model(forest.fit(table, signal > 1), expected)
    assert_same_bits(cupy.asnumpy(forest.predict_proba(table)), expected.predict_proba(X))


def test_work_follows_the_callers_stream(cupy):
    estimator, (X, y, _) = make_problem(SETTINGS[0], n_rows=300, n_trees=3)
    expected = clone(estimator).fit(X, y)
    with cupy.cuda.Stream(non_blocking=True):
        probabilities = estimator.fit(cupy.asarray(X) * 1, y).predict_proba(cupy.asarray(X)).get()
    assert_same_model(estimator, expected)
    assert_same_bits(probabilities, expected.predict_proba(X))


@pytest.mark.parametrize("hide", ["", "sys.modules['cupy'] = None"], ids=["no GPU", "no CuPy"])
def test_a_cuda_model_predicts_the_same_without_a_gpu(cupy, hide, tmp_path):
    estimator, data = make_problem(SETTINGS[1], n_rows=200, n_trees=3, device="cuda")
    estimator.fit(*map(cupy.asarray, data))
    (tmp_path / "model").write_bytes(
        pickle.dumps((estimator, data[0], estimator.predict_proba(data[0])))
    )
    code = f"""
        import pickle, sys
        {hide}
        model, X, expected = pickle.load(open(sys.argv[1], "rb"))
        assert (model.predict_proba(X) == expected).all() and len(model.estimators_samples_) == 3
    """
    run_python(code, tmp_path / "model", CUDA_VISIBLE_DEVICES="")
