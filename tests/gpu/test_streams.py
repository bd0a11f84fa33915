"""Streams that change between the steps of an iterator, and those of other libraries."""

import os

import pytest
from sklearn.base import clone

import gpuensemble
from gpuensemble import DecisionTreeRegressor
from gpuensemble.model_selection import cross_val_score
from support.equality import assert_same_bits, assert_same_model
from support.problems import awkward_table
from support.processes import run_python

pytestmark = pytest.mark.gpu

X, SIGNAL = awkward_table(300)
STAGED = [
    ("GradientBoostingClassifier", "staged_predict_proba"),
    ("GradientBoostingClassifier", "staged_decision_function"),
    ("GradientBoostingClassifier", "staged_predict"),
    ("GradientBoostingRegressor", "staged_predict"),
    ("AdaBoostClassifier", "staged_predict_proba"),
    ("AdaBoostClassifier", "staged_decision_function"),
    ("AdaBoostClassifier", "staged_predict"),
    ("AdaBoostRegressor", "staged_predict"),
]


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize(("name", "method"), STAGED)
def test_each_stage_may_be_taken_on_a_new_stream(cupy, monkeypatch, name, method, on_gpu):
    scratch = "gpuensemble.backends.cuda.backend.CudaBackend.scratch_bytes"
    monkeypatch.setattr(scratch, lambda _: X.nbytes)  # so that AdaBoost walks a tree in each step
    model = getattr(gpuensemble, name)(n_estimators=4, device="cpu", random_state=0)
    model.fit(X, SIGNAL > 1 if "Classifier" in name else SIGNAL)
    expected = list(getattr(model, method)(X))
    stages = getattr(model.set_params(device="cuda"), method)(cupy.asarray(X) if on_gpu else X)
    assert len(expected) == 4
    for own in expected:
        with cupy.cuda.Stream(non_blocking=True):
            assert_same_bits(cupy.asnumpy(next(stages)), own)
    assert next(stages, None) is None


def test_stages_that_are_left_unfinished_end_quietly():
    code = """
        import sys, gpuensemble
        sys.stderr = sys.stdout
        model = gpuensemble.GradientBoostingRegressor(device="cpu").fit([[0], [1]], [0, 1])
        stages = model.set_params(device="cuda").staged_predict([[0.0]])
        next(stages)
    """
    assert run_python(code) == ""


class Tensor:
    """As PyTorch's: its array interface names no stream, and DLPack waits for its own."""

    def __init__(self, cupy, values):
        import cupyx

        self._stream, self._array = cupy.cuda.Stream(non_blocking=True), cupy.zeros(values.shape)
        self._pinned = cupyx.empty_pinned(values.shape)
        self._pinned[...], self.shape = values, values.shape
        cupy.cuda.get_current_stream().synchronize()
        self._array.set(self._pinned, self._stream)

    def __len__(self):
        return self.shape[0]

    @property
    def __cuda_array_interface__(self):
        return self._array.__cuda_array_interface__ | {"stream": None}

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options):
        with self._stream:
            return self._array.__dlpack__(**options)


@pytest.fixture
def tensor(cupy, monkeypatch):
    """Under softgpu, whose `from_dlpack` skips the hand-over of the stream, this adds it."""

    def from_dlpack(array):
        array.__dlpack__(stream=cupy.cuda.get_current_stream().ptr or 1)
        return cupy.asarray(array)

    if os.environ.get("SOFTGPU"):
        monkeypatch.setattr(cupy, "from_dlpack", from_dlpack)
    return lambda values: Tensor(cupy, values)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_another_librarys_arrays_are_read_once_written(tensor, device):
    data, tree = (X, SIGNAL, 1 + SIGNAL**2), DecisionTreeRegressor(max_depth=3, random_state=0)
    expected = clone(tree).set_params(device="cpu").fit(*data)
    assert_same_model(tree.set_params(device=device).fit(*map(tensor, data)), expected)
    assert_same_bits(tree.predict(tensor(X)).get(), expected.predict(X))
    assert tree.score(*map(tensor, data)) == expected.score(*data)
    scores = cross_val_score(tree, tensor(X), tensor(SIGNAL), cv=2)
    assert_same_bits(scores, cross_val_score(expected, X, SIGNAL, cv=2))


def test_a_pytorch_tensor_from_a_side_stream():
    if os.environ.get("SOFTGPU"):
        pytest.skip("PyTorch needs a real GPU")
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch was built without CUDA")
    tree = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, SIGNAL)
    expected, values = tree.predict(X), torch.as_tensor(X, device="cuda")
    table = torch.zeros_like(values)
    tree.predict(table)  # so that no compilation gives the side stream time
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        assert_same_bits(tree.predict(table.copy_(values)).get(), expected)
