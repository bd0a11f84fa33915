import sys
from pathlib import Path

import pytest

from support.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs numba-cuda and flock")

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
SAVE_THEN_LOAD = """
    import importlib, sys, time
    from concurrent.futures import ThreadPoolExecutor

    sys.path.append(sys.argv[1])
    import cache_lock

    cache_lock.lock_caches()
    for module in ("numba.core.caching", "numba.cuda.core.caching"):
        class Slow(importlib.import_module(module).IndexDataCacheFile):
            def _save_index(self, overloads):
                time.sleep(0.05)  # others would meanwhile read the old index
                super()._save_index(overloads)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda key: Slow(sys.argv[2], module, 0).save(key, key), range(4)))
        print([Slow(sys.argv[2], module, 0).load(key) for key in range(4)])
"""


def test_writers_of_one_index_keep_every_signature_with_its_own_code(tmp_path):
    """Each writer opens the lock for itself, so threads exclude one another as processes do."""
    assert run_python(SAVE_THEN_LOAD, BENCHMARKS, tmp_path).splitlines() == ["[0, 1, 2, 3]"] * 2
