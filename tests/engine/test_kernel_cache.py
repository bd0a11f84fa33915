"""Compiled kernels on disk."""

from support.processes import run_python

COMPILE = """
    import sys, time
    from concurrent.futures import ThreadPoolExecutor

    from numba.core.caching import IndexDataCacheFile

    from gpuensemble_kernels.cpu.structure import find_depths

    open_for_write = IndexDataCacheFile._open_for_write

    def open_late(files, path):
        time.sleep(0.2)  # the other writers meanwhile choose their files
        return open_for_write(files, path)

    IndexDataCacheFile._open_for_write = open_late
    files = find_depths._cache._cache_file
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: files.save(key, key), range(4)))
    print([files.load(key) for key in range(4)])
"""
FIT = """
    import numba.core.event as event, numpy as np

    import gpuensemble

    X = np.random.default_rng(0).normal(size=(50, 2))
    with event.install_recorder("numba:run_pass") as seen:
        gpuensemble.GradientBoostingRegressor(n_estimators=2).fit(X, X[:, 0]).predict(X)
    print(len(seen.buffer))
"""


def test_signatures_that_are_saved_at_once_each_keep_their_own_code(tmp_path):
    assert run_python(COMPILE, NUMBA_CACHE_DIR=str(tmp_path)).strip() == "[0, 1, 2, 3]"


def test_a_second_process_compiles_nothing():
    run_python(FIT)
    assert run_python(FIT).strip() == "0"


DEPTHS = """
    import builtins, sys
    import numpy as np

    def refusing(path, mode="r", *more, plain=open, **options):
        if "w" in mode:
            raise PermissionError(path)
        return plain(path, mode, *more, **options)

    if "read-only" in sys.argv:
        builtins.open = refusing
    sys.stderr = sys.stdout
    sys.stdout.isatty = lambda: "terminal" in sys.argv
    from gpuensemble_kernels.cpu.structure import find_depths

    for kind in (np.int32, np.int64):
        find_depths(np.array([[2**32 - 1, 0]], np.uint32), np.zeros(1, kind))
    print(len(find_depths.stats.cache_misses))
"""


def test_a_terminal_is_told_once_and_a_moved_read_only_cache_serves(tmp_path):
    first, second, moved = (str(tmp_path / name) for name in "abc")
    assert run_python(DEPTHS, NUMBA_CACHE_DIR=first) == "2\n"
    notice, n_compiled = run_python(DEPTHS, "terminal", NUMBA_CACHE_DIR=second).splitlines()
    assert ("only once" in notice, n_compiled) == (True, "2")
    (tmp_path / "b").rename(moved)
    assert run_python(DEPTHS, "terminal", "read-only", NUMBA_CACHE_DIR=moved) == "0\n"


def test_the_fits_of_compile_load_every_kernel_that_other_fits_need():
    code = """
        import numpy as np
        from gpuensemble import GradientBoostingClassifier
        from gpuensemble.cli import compile_fits
        from gpuensemble_kernels import caching
        from support import auto, families, levels, sparse_problems

        for fit in sum(compile_fits.all_fits(), []):
            compile_fits.run(fit, "cpu")
        load = caching._FilesPerSignature.load
        caching._FilesPerSignature.load = lambda self, key: print(self._name) or load(self, key)
        for task in families.TASKS:
            auto.fitted(task).predict(auto.problem(task)[0])
            kind = "Regressor" if task == "value" else "Classifier"
            for family in families.FAMILIES:
                for X, y in (families.problem(task), levels.problem(task)):
                    model = families.unfitted(kind)[family].fit(X, y)
                    model.predict(X), model.predict(X[:1])
        for setting in (sparse_problems.FOREST_SETTINGS[4], "squared with limits"):
            model, _, X, others = sparse_problems.sparse_problem(setting, 0, 200, 20)
            with sparse_problems.always_sparse():
                model.fit(X, *others).predict(X), model.predict(X[:1])
        X = np.random.default_rng(0).normal(size=(30_000, 50))
        GradientBoostingClassifier(n_estimators=2, n_jobs=2).fit(X, X[:, 0] > 1).predict(X)
    """
    assert run_python(code) == ""


def test_ctrl_c_is_heard_while_llvm_works(tmp_path):
    code = """
        import os, signal, threading
        import numpy as np, pytest
        from numba.core.codegen import CPUCodeLibrary
        from gpuensemble_kernels.cpu.structure import find_depths

        def never_returning(library):
            assert threading.current_thread() is not threading.main_thread()
            os.kill(os.getpid(), signal.SIGINT)
            threading.Event().wait()

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        CPUCodeLibrary._optimize_final_module = never_returning
        with pytest.raises(KeyboardInterrupt):
            find_depths(np.array([[2**32 - 1, 0]], np.uint32), np.zeros(1, np.int8))
    """
    run_python(code, timeout=120, NUMBA_CACHE_DIR=str(tmp_path))
