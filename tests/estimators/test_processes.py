"""Devices, threads, forks and interrupts."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpuensemble import GradientBoostingRegressor, RandomForestRegressor
from gpuensemble.backends import choice, threads
from support.equality import assert_same_bits, assert_same_model
from support.problems import awkward_table
from support.processes import run_python

X, Y = awkward_table(300)
on_both = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")


def test_importing_compiles_nothing_and_leaves_cuda_alone():
    run_python("""
        import sys
        from numba.core import event
        with event.install_recorder("numba:compile") as compiles:
            import gpuensemble
        assert not compiles.buffer
        assert not {"cupy", "numba.cuda", "cuda.bindings"} & set(sys.modules)
    """)


def test_a_later_process_compiles_nothing():
    code = """
        from numba.core import event
        import numpy as np, gpuensemble
        X = np.arange(600.0)[:, None]
        with event.install_recorder("numba:compile") as compiles:
            gpuensemble.RandomForestClassifier(2).fit(X, X[:, 0] % 2).predict(X)
            gpuensemble.GradientBoostingClassifier().fit(X, X[:, 0] % 2).predict_proba(X)
            gpuensemble.AdaBoostClassifier().fit(X, X[:, 0] % 7 > 4).predict_proba(X)
        print(len(compiles.buffer))
    """
    run_python(code)
    assert run_python(code) == "0\n"


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    code = """
        import numpy as np
        from gpuensemble_kernels.cpu.structure import find_depths
        depth, leaf = np.zeros(3, np.int64), [2**32 - 1, 0]
        find_depths(np.array([[0, 2], leaf, leaf], np.uint32), depth)
        assert depth.tolist() == [0, 1, 1] and find_depths.stats.cache_misses
    """
    (file := tmp_path / "file").touch()
    run_python(code, NUMBA_CACHE_DIR=str(file))


def test_cuda_is_refused_where_there_is_no_gpu_and_auto_is_silent():
    code = """
        import os, warnings, pytest, gpuensemble
        warnings.simplefilter("error", RuntimeWarning)
        model = gpuensemble.DecisionTreeRegressor().fit([[0], [1]], [3, 4])
        with pytest.raises(RuntimeError, match="'cuda' cannot be used.*cuda12.*device='cpu'"):
            model.set_params(device="cuda").fit([[0], [1]], [5, 6])
        assert model.predict([[1]]) == 4
        os.environ["GPUENSEMBLE_DEVICE"] = "cuda"
        with pytest.raises(RuntimeError, match="cannot be used"):
            model.set_params(device="auto").fit([[0], [1]], [5, 6])
    """
    run_python(code, CUDA_VISIBLE_DEVICES="", GPUENSEMBLE_DEVICE="")


def test_auto_warns_once_of_a_gpu_that_it_cannot_use(monkeypatch):
    monkeypatch.setenv("GPUENSEMBLE_DEVICE", "auto")
    monkeypatch.setattr(choice, "cuda_problem", lambda: "the driver is too old")
    monkeypatch.setattr(choice, "driver_sees_gpu", lambda: True)
    with pytest.warns(RuntimeWarning, match="the driver is too old") as caught:
        RandomForestRegressor(2).fit(X, Y).fit(X, Y).predict(X)
    assert len(caught) == 1


def test_a_misspelt_default_device_is_named(monkeypatch):
    monkeypatch.setenv("GPUENSEMBLE_DEVICE", "gpu0")
    with pytest.raises(ValueError, match=r"GPUENSEMBLE_DEVICE must be .* 'gpu0'"):
        RandomForestRegressor().fit(X, Y)


def test_thread_counts(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [threads.thread_count(n) for n in (None, 3, -1, -3, -20)] == [8, 3, 8, 6, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [threads.thread_count(n) for n in (None, 3)] == [2, 3]
    with pytest.raises(ValueError, match="n_jobs=0"):
        threads.thread_count(0)


@on_both
@pytest.mark.parametrize("kind", [RandomForestRegressor, GradientBoostingRegressor])
def test_several_threads_may_fit_and_predict_at_once(device, kind):
    def fit(seed):
        return kind(n_estimators=3, max_depth=6, random_state=seed, device=device).fit(X, Y)

    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(fit, range(4)))
        predictions = list(pool.map(models[0].predict, [X] * 8))
    for seed, model in enumerate(models):
        assert_same_model(model, fit(seed))
    for predicted in predictions:
        assert_same_bits(predicted, fit(0).predict(X))


@linux_only
@on_both
@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_a_forked_child_predicts_and_fits_the_same(device, family):
    code = f"""
        import multiprocessing, signal, numpy as np, gpuensemble
        gpuensemble.backends.cpu.thread_pool.WORTH_A_THREAD = 100
        X = np.random.default_rng(0).normal(size=(500, 4))
        model = gpuensemble.{family}Regressor(n_estimators=4, n_jobs=2, random_state=0)
        expected = model.fit(X, X[:, 0]).predict(X)
        def child():
            signal.alarm(300)
            assert (model.predict(X) == expected).all()
            assert (model.fit(X, X[:, 0]).predict(X) == expected).all()
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
    """
    run_python(code, GPUENSEMBLE_DEVICE="auto" if device == "cuda" else "cpu")


@linux_only
def test_ctrl_c_stops_the_kernels_in_the_middle_of_a_tree():
    run_python("""
        import os, signal, threading, numpy as np, pytest, gpuensemble
        from gpuensemble_kernels.cpu.forest import grow
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        X = np.random.default_rng(0).normal(size=(300_000, 8))
        model = gpuensemble.DecisionTreeRegressor().fit(X[:500], X[:500, 0])
        before, grow_tree, grown = model.predict(X[:50]), grow.grow_tree, []
        def interrupted(*arguments):
            threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()
            grown.append(grow_tree(*arguments))
            return grown[0]
        grow.grow_tree = interrupted
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, X[:, 0] + X[:, 1])
        for thread in threading.enumerate()[1:]:
            thread.join()
        assert grown[0][0] < 290_000  # the whole tree has a leaf for almost every row
        assert (model.predict(X[:50]) == before).all()
    """)


def test_kernels_return_only_numbers_so_that_ctrl_c_cannot_crash_them():
    run_python("""
        import gc, numba, numpy as np, gpuensemble
        X = np.random.default_rng(0).integers(0, 5, (3000, 4))
        for name in ("RandomForest", "ExtraTrees", "GradientBoosting", "AdaBoost"):
            model = getattr(gpuensemble, name + "Classifier")(n_estimators=10)
            model.fit(X, X.sum(axis=1) % 3).predict(X)
        gpuensemble.DecisionTreeRegressor().cost_complexity_pruning_path(X, X[:, 0])
        kernels = [own for own in gc.get_objects() if type(own).__name__ == "CPUDispatcher"]
        # Compiling on a cold cache also makes helpers, which have no entry for Python to call.
        kernels = [own for own in kernels if not own.targetoptions.get("no_cpython_wrapper")]
        returned = {own.return_type for kernel in kernels for own in kernel.nopython_signatures}
        assert len(returned) > 3
        unsafe = numba.types.BaseNamedTuple, numba.types.Array
        for kind in returned:
            assert not any(isinstance(own, unsafe) for own in (kind, *getattr(kind, "types", ())))
    """)


@linux_only
@pytest.mark.parametrize("family", ["AdaBoost", "GradientBoosting"])
def test_ctrl_c_ends_endless_boosting_and_leaves_no_thread(family):
    run_python(f"""
        import os, signal, threading, numpy as np, pytest, gpuensemble
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(100_000, 8))
        y = X[:, 0] + X[:, 1] > 0
        model = gpuensemble.{family}Classifier(n_estimators=2, n_jobs=2).fit(X, y)
        before = model.predict_proba(X[:50])
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            model.set_params(n_estimators=10**7).fit(X, y)
        for thread in threading.enumerate()[1:]:
            thread.daemon or thread.join()
        assert (model.predict_proba(X[:50]) == before).all()
    """)


@linux_only
@pytest.mark.parametrize("family", ["RandomForest", "AdaBoost", "GradientBoosting"])
def test_ctrl_c_ends_lanes_on_threads(family):
    run_python(f"""
        import os, signal, threading, numpy as np, pytest, gpuensemble
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(50_000, 8))
        y = X[:, 0] + X[:, 1] > 0
        model = gpuensemble.{family}Classifier(n_estimators=2, n_jobs=2).fit(X, y)
        model.n_estimators, model.max_depth = 10**6, 1
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            gpuensemble.model_selection.cross_val_score(model, X, y)
        for thread in threading.enumerate()[1:]:
            thread.daemon or thread.join()
    """)
