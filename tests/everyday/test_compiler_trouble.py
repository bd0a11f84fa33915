"""A damaged kernel cache, a full disk and `NUMBA_DISABLE_JIT`."""

import errno
import os

import numba
import pytest

from gpuensemble_kernels.cpu.compile import kernel
from support.processes import run_python


def successor(number):
    return number + 1


def compilations_of_a_new_kernel():
    """A new dispatcher knows only what is on disk, as in a new process."""
    fresh = kernel(successor)
    assert fresh(41) == 42
    return sum(fresh.stats.cache_misses.values())


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def with_machine_code_zeroed(content):
    start = len(content) // 8
    return content[:start] + bytes(64) + content[start + 64 :]


DAMAGE = {
    "emptied": lambda content: b"",
    "halved": lambda content: content[: len(content) // 2],
    "zeroed in part": with_machine_code_zeroed,
    "overwritten": lambda content: content[::-1],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_file_is_compiled_again_and_replaced(cache, damage):
    assert [compilations_of_a_new_kernel() for _ in range(2)] == [1, 0]
    for path in filter(os.path.isfile, cache.rglob("*")):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [compilations_of_a_new_kernel() for _ in range(2)] == [1, 0]


def test_a_full_disk_costs_only_another_compilation(cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert [compilations_of_a_new_kernel() for _ in range(2)] == [1, 1]


def test_disabled_jit_holds_for_the_users_functions_alone():
    code = """
        import numba

        import gpuensemble
        from gpuensemble_kernels.common.arithmetic import choose
        from gpuensemble_kernels.cpu.compile import kernel

        model = gpuensemble.DecisionTreeClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1])
        assert model.predict([[0], [3]]).tolist() == [0, 1]
        uncached = kernel(lambda number: choose(number > 0, 1, 2))
        assert uncached(5) == 1 and uncached.signatures
        assert numba.njit(own := lambda: 1) is own
    """
    run_python(code, NUMBA_DISABLE_JIT="1")
