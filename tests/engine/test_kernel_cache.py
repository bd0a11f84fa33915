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
