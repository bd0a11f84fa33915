"""Every CUDA kernel runs under Numba's simulator, and compiles for the oldest and a recent GPU."""

import importlib
import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import gpuensemble_kernels.cuda
from support.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="numba-cuda has no macOS build")

SOURCE = "".join(
    path.read_text() for path in Path(gpuensemble_kernels.cuda.__path__[0]).rglob("*.py")
)
KERNELS = sorted(re.findall(r"(?:@kernel\ndef |return kernel\(\s*)(\w+)", SOURCE))
#: A fused multiply-add, or a multiply that the assembler may fuse.
FUSABLE = re.compile(r"\b(?:(?:fma|mad)\.\S*f(?:32|64)|mul(?:\.ftz)?\.f(?:32|64))\b")


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulator") / "results"
    code = "import sys; from support.simulated_fits import main; main(sys.argv[1])"
    run_python(code, path, NUMBA_ENABLE_CUDASIM="1", GPUENSEMBLE_DEVICE="cpu")
    failures, launched = pickle.loads(path.read_bytes())
    return SimpleNamespace(failures=failures, launched=launched)


@pytest.fixture
def to_ptx(monkeypatch):
    from gpuensemble_kernels.cuda.toolchain import cuda

    def compile_for(capability, function, types):
        device = SimpleNamespace(compute_capability=capability)
        monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
        return cuda.compile_ptx(function, types, cc=capability)[0]

    return compile_for


def test_simulated_fits_equal_the_cpus(simulation):
    assert len(simulation.failures) == 10
    for name, failure in simulation.failures.items():
        assert failure is None, f"{name}:\n{failure}"


def test_the_simulated_fits_launch_every_kernel(simulation):
    assert sorted({name for _, name, _, _ in simulation.launched}) == KERNELS


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_compiles_with_no_fused_multiply_add(simulation, to_ptx, name):
    from gpuensemble_kernels.cuda.toolchain import numba_type

    launches = [launch for launch in simulation.launched if launch[1] == name]
    assert launches
    for module, _, variant, types in launches:
        kernel = getattr(importlib.import_module(module), name)
        function = (kernel(*variant) if variant else kernel).py_func
        for capability in ((7, 5), (9, 0)):
            ptx = to_ptx(capability, function, tuple(map(numba_type, types)))
            assert ".target sm_{}{}".format(*capability) in ptx
            assert FUSABLE.findall(ptx) == []


def test_a_plain_product_would_be_caught(to_ptx):
    from numba import float64

    def plain(values):
        values[0] = values[1] * values[2] + values[3]

    assert FUSABLE.search(to_ptx((7, 5), plain, (float64[::1],)))
