"""Name the GPU and the packages' versions, and fail if CUDA cannot be used."""

import platform
import shutil
import subprocess
from importlib import metadata

import joblib

import checkout  # noqa: F401
from gpu_clock import is_simulated
from gpuensemble.backends.choice import cuda_problem, cuda_versions
from step_runner import result

PACKAGES = ("numpy ", "numba", "cupy", "cuda-core", "scikit-learn", "torch ", "xgboost")


def main():
    found = sorted(f"{package.name} {package.version}" for package in metadata.distributions())
    print(f"Python {platform.python_version()}, {joblib.cpu_count()} cores")
    print(*(package for package in found if package.startswith(PACKAGES)), sep=", ")
    if problem := cuda_problem():
        result(f"CUDA cannot be used: {problem}")
        return 1
    import cupy

    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.get_device_id())["name"].decode()
    result(f"{name}, {cuda_versions()}")
    if not is_simulated() and shutil.which("nvidia-smi"):
        query = "--query-gpu=name,driver_version,memory.total,memory.used"
        subprocess.run(["nvidia-smi", query, "--format=csv"], check=False)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
