import os

import pytest
from hypothesis import HealthCheck, settings

from gpuensemble.backends.choice import cuda_problem
from support.optional_packages import missing_package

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


def _fail_if_a_package_is_missing(report):
    if os.environ.get("GPUENSEMBLE_REQUIRE_PACKAGES") and report.skipped:
        reason = report.longrepr[-1] if isinstance(report.longrepr, tuple) else ""
        if package := missing_package(reason):
            report.outcome, report.longrepr = "failed", f"{package} is required. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_a_package_is_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_a_package_is_missing((yield))
