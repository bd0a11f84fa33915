import os

import pytest
from hypothesis import HealthCheck, settings

from gpuensemble.backends.choice import cuda_problem

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def _device(request, monkeypatch):
    """Tests marked `gpu` train on CUDA unless they say otherwise, and the rest on the CPU."""
    needs_gpu = request.node.get_closest_marker("gpu") is not None
    monkeypatch.setenv("GPUENSEMBLE_DEVICE", "cuda" if needs_gpu else "cpu")
    if needs_gpu and (problem := cuda_problem()):
        if os.environ.get("SOFTGPU") or os.environ.get("GPUENSEMBLE_REQUIRE_GPU"):
            pytest.fail(f"A GPU is required: {problem}")
        pytest.skip("no usable GPU")
