"""Naming a GPU, and arrays that lie on another one."""

import os

import pandas as pd
import pytest
from sklearn.base import clone

import gpuensemble
from gpuensemble import DecisionTreeRegressor, VotingRegressor
from gpuensemble.backends import choice
from gpuensemble.model_selection import GridSearchCV, cross_val_predict
from support.commands import run
from support.equality import assert_same_bits, assert_same_model
from support.problems import awkward_table

pytestmark = pytest.mark.gpu

X, SIGNAL = awkward_table(300)


def tree_on(device):
    return DecisionTreeRegressor(max_depth=3, random_state=0, device=device)


@pytest.fixture
def expected():
    return tree_on("cpu").fit(X, SIGNAL)


def add_a_gpu(cupy, monkeypatch):
    """Make softgpu's one device two, of which neither computes with the other's memory."""
    from gpuensemble_kernels.cuda import toolchain

    stack, runtime = [0], cupy.cuda.runtime
    properties, malloc, load = runtime.getDeviceProperties, cupy.cuda.alloc, toolchain.load
    flatten, ufunc = toolchain.flatten, cupy.ufunc.__call__

    def alloc(size):
        pointer = malloc(size)
        pointer.mem.device_id = stack[-1]
        return pointer

    def check(*values):
        for own in values:
            assert not isinstance(own, cupy.ndarray) or own.device.id == stack[-1]

    def loaded(kernel, signature, gpu, shared_limit):
        assert gpu == stack[-1]
        return load(kernel, signature, 0, shared_limit)

    loaded.cache_info = load.cache_info
    for owner, name, value in (
        (runtime, "getDeviceCount", lambda: 2),
        (runtime, "getDevice", lambda: stack[-1]),
        (runtime, "setDevice", lambda gpu: None),
        (runtime, "getDeviceProperties", lambda gpu: properties(0)),
        (cupy.cuda.Device, "__enter__", lambda own: stack.append(own.id)),
        (cupy.cuda.Device, "__exit__", lambda *_: stack.pop() and None),
        (cupy.cuda.memory, "alloc", alloc),
        (cupy.ndarray, "device", property(lambda own: cupy.cuda.Device(own.data.mem.device_id))),
        (cupy.ufunc, "__call__", lambda *given, **more: check(*given) or ufunc(*given, **more)),
        (toolchain, "flatten", lambda argument: check(argument) or flatten(argument)),
        (toolchain, "load", loaded),
    ):
        monkeypatch.setattr(owner, name, value)


@pytest.fixture
def used(cupy, monkeypatch):
    """There are two GPUs, and this set gets those on which kernels are launched."""
    from gpuensemble.backends.cuda.device import Device

    if os.environ.get("SOFTGPU"):
        add_a_gpu(cupy, monkeypatch)
    elif cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    gpus, bind = set(), Device.bind
    monkeypatch.setattr(Device, "bind", lambda own, *a, **k: gpus.add(own.id) or bind(own, *a, **k))
    choice._probe_gpu.cache_clear()
    yield gpus
    choice._probe_gpu.cache_clear()
    assert cupy.cuda.get_device_id() == 0


def on(cupy, gpu, array):
    with cupy.cuda.Device(gpu):
        return cupy.asarray(array)


@pytest.mark.parametrize("device", ["gpu", "cuda:0", "gpu:0"])
def test_other_names_of_the_first_gpu(expected, device):
    tree = tree_on(device)
    assert_same_model(tree.fit(X, SIGNAL), expected)
    assert tree._prediction_backend().name == "cuda"


def test_a_gpu_that_is_not_there_is_refused_but_a_stored_model_predicts(expected, tmp_path):
    with pytest.raises(RuntimeError, match="'cuda:99' cannot be used: there is no GPU 99"):
        tree_on("cuda:99").fit(X, SIGNAL)
    predictions = expected.predict(X)
    gpuensemble.save(expected.set_params(device="cuda:99"), tmp_path / "model.gpe")
    assert_same_bits(gpuensemble.load(tmp_path / "model.gpe").predict(X), predictions)


@pytest.mark.parametrize(
    ("device", "default", "home", "gpu"),
    [
        ("cuda:1", "cpu", None, 1),
        ("auto", "cuda:1", None, 1),
        ("cuda", "cuda:0", 1, 1),
        ("auto", "", 1, 1),
        ("cuda:0", "cuda:1", 1, 0),
        ("cuda:1", "", 0, 1),
        ("cpu", "", 1, None),
    ],
)
def test_the_gpu_is_the_one_named_or_the_tables(
    cupy, monkeypatch, used, expected, device, default, home, gpu
):
    monkeypatch.setenv("GPUENSEMBLE_DEVICE", default)
    table = X if home is None else on(cupy, home, X.repeat(2, axis=1))[:, ::2]
    tree = tree_on(device).fit(table, on(cupy, 0, SIGNAL))
    assert_same_model(tree, expected)
    predictions = tree.predict(table)
    assert_same_bits(cupy.asnumpy(predictions), expected.predict(X))
    assert home is None or predictions.device.id == home
    assert used == {gpu} - {None}


def test_one_model_predicts_on_each_gpu_in_turn(cupy, used, expected):
    tree = tree_on("cuda").fit(X, SIGNAL)
    for gpu in (0, 1, 0):
        used.clear()
        assert_same_bits(tree.predict(on(cupy, gpu, X)).get(), expected.predict(X))
        assert used == {gpu}


def test_stages_leave_the_current_gpu_alone(cupy, used):
    model = gpuensemble.GradientBoostingRegressor(n_estimators=3, device="cpu").fit(X, SIGNAL)
    wanted = list(model.staged_predict(X))
    stages = model.set_params(device="cuda:1").staged_predict(on(cupy, 0, X))
    for stage, own in zip(stages, wanted, strict=True):
        assert cupy.cuda.get_device_id() == stage.device.id == 0
        assert_same_bits(stage.get(), own)
    assert used == {1}


def test_members_folds_and_searches_follow(cupy, used):
    vote, table = (
        VotingRegressor([("a", tree_on("cuda:1")), ("b", tree_on("auto"))]),
        on(cupy, 0, X),
    )
    on_cpu = clone(vote).set_params(device="cpu", a__device="cpu")
    assert_same_bits(vote.fit(table, SIGNAL).predict(table).get(), on_cpu.fit(X, SIGNAL).predict(X))
    assert_same_bits(
        cross_val_predict(vote, table, SIGNAL, cv=2).get(),
        cross_val_predict(on_cpu, X, SIGNAL, cv=2),
    )
    GridSearchCV(tree_on("cuda:1"), {"max_depth": [1, 2]}, cv=2).fit(table, SIGNAL)
    gpuensemble.inspection.permutation_importance(vote, table, SIGNAL, n_repeats=1)
    assert used == {1}


def test_one_fit_cannot_name_two_gpus(used):
    vote = VotingRegressor([("a", tree_on("cuda:0")), ("b", tree_on("cuda:1"))])
    with pytest.raises(ValueError, match=r"one GPU.*cuda:0.*'cuda:1'"):
        vote.fit(X, SIGNAL)


def test_a_workers_task_takes_the_gpu_named(used, expected):
    from gpuensemble.distributed.binning import codes_of

    bins = expected._model.bins
    assert_same_bits(codes_of(X, bins, "cuda:1"), codes_of(X, bins, "cpu"))
    assert used == {1}


def test_the_doctor_examines_the_gpu_named(used, monkeypatch):
    monkeypatch.setenv("GPUENSEMBLE_DEVICE", "cuda:1")
    assert "a forest on cuda:1 equals" in run("doctor").output
    assert used == {1}


def test_the_command_line_takes_a_gpus_number(used, tmp_path):
    pytest.importorskip("webencodings")
    data, model = tmp_path / "data.csv", tmp_path / "model.gpe"
    pd.DataFrame({"x": X[:, 0], "y": SIGNAL}).to_csv(data, index=False)
    options = "--target", "y", "--model", "decision-tree", "--out", model
    run("train", data, *options, "--device", "cuda:1")
    assert len(run("predict", model, data, "--device", "gpu:1").stdout.splitlines()) == len(X) + 1
    assert used == {1}
