from dataclasses import replace

import pytest


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def tune(monkeypatch):
    """Change the CUDA back end's sizes for one test."""
    from gpuensemble.backends.cuda.backend import CudaBackend

    return lambda **sizes: monkeypatch.setattr(
        CudaBackend, "tuning", replace(CudaBackend.tuning, **sizes)
    )


@pytest.fixture
def counters():
    """softgpu's counts of launches, syncs and copies."""
    return pytest.importorskip("softgpu.report", reason="only softgpu counts these")
