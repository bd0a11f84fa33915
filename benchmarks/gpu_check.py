"""Check gpuensemble on this machine's GPU, in under ten minutes, and write one report.

It runs from a checkout, with no install and no network. It needs the package's dependencies,
CuPy, numba-cuda, pytest, Hypothesis and pandas. A step that fails does not stop the others.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from checkout import ROOT

VERSIONS = """
import platform, importlib.metadata as metadata
from gpuensemble.backends.choice import cuda_problem
print("Python", platform.python_version())
wanted = ("numpy ", "numba", "cupy", "cuda-core", "scikit-learn", "cuml", "xgboost")
found = sorted(f"{package.name} {package.version}" for package in metadata.distributions())
print(*(package for package in found if package.startswith(wanted)), sep=", ")
raise SystemExit(cuda_problem())
"""
SMALL_FITS = """
import numpy as np, gpuensemble
X = np.random.default_rng(0).normal(size=(20_000, 6))
X[:, 4], X[::9, 1] = np.round(3 * X[:, 4]), np.nan
options = dict(n_estimators=2, max_depth=12, categorical_features=[4], device="cuda")
gpuensemble.RandomForestClassifier(**options).fit(X, np.round(X[:, 0] + X[:, 2]) % 3).predict(X)
gpuensemble.ExtraTreesRegressor(max_features=2, **options).fit(X, X[:, 0] * X[:, 2]).apply(X)
options["max_depth"] = 4
gpuensemble.GradientBoostingClassifier(subsample=0.7, **options).fit(X, np.round(X[:, 0]) % 3)
gpuensemble.GradientBoostingRegressor(max_leaf_nodes=6, **options).fit(X, X[:, 0] * X[:, 2])
gpuensemble.AdaBoostClassifier(n_estimators=2, device="cuda").fit(X, X[:, 0] > X[:, 2]).predict(X)
"""


def steps():
    """Name, command and time limit in seconds. The tests come first, and leave kernels compiled."""
    python, forests = sys.executable, [sys.executable, "benchmarks/forests.py", "--device", "cuda"]
    yield "card", ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv"], 20
    yield "versions", [python, "-c", VERSIONS], 60
    yield "tests", [python, "-m", "pytest", "-m", "gpu", "-q", "--tb=short", "-rs"], 300
    for tool in ("memcheck", "racecheck"):
        # Numba and CuPy probe the driver with calls that are meant to fail.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        yield tool, ["compute-sanitizer", *options, python, "-c", SMALL_FITS], 60
    yield "stages", [python, "benchmarks/gpu_stages.py", "--sweep"], 200
    yield "throughput", [python, "-m", "gpuensemble", "profile", "--device", "cuda"], 60
    yield "full trees", [*forests, "--only", "forest", "extra-trees"], 90
    yield "depth 16", [*forests, "--only", "forest", "--rows", "1000000", "--depth", "16"], 150
    boosting = [python, "benchmarks/boosting.py", "--device", "cuda", "--peers", "XGBoost"]
    yield "boosting", [*boosting, "--only", "gradient", "--depth", "6"], 60
    many = [python, "benchmarks/many_models.py", "--device", "cuda", "--repeats", "1"]
    yield "60 lanes (target 10x)", [*many, "--only", "lanes", "search"], 90


def run(command, limit):
    """The step's verdict and output."""
    if shutil.which(command[0]) is None:
        return "skipped", f"{command[0]} is not installed"
    if limit < 5:
        return "skipped", "no time was left"
    environment = {**os.environ, "GPUENSEMBLE_REQUIRE_GPU": "1", "PYTHONUNBUFFERED": "1"}
    capture = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        done = subprocess.run(command, cwd=ROOT, env=environment, timeout=limit, **capture)
    except subprocess.TimeoutExpired as stopped:
        return "timed out", (stopped.output or b"").decode(errors="replace")
    return "failed" if done.returncode else "passed", done.stdout.decode(errors="replace")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder for report.md")
    parser.add_argument("--skip", nargs="+", default=[], choices=[step[0] for step in steps()])
    parser.add_argument("--seconds", type=float, default=570, help="the limit for all steps")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    report, deadline = options.out / "report.md", time.monotonic() + options.seconds
    sections, verdicts = ["# gpuensemble GPU check"], []
    if os.environ.get("SOFTGPU"):
        sections.append("**This ran on a simulator. Its times mean nothing.**")
    for name, command, limit in steps():
        if name not in options.skip:
            start = time.monotonic()
            verdict, output = run(command, min(limit, deadline - start))
            heading = f"{name}: {verdict} in {time.monotonic() - start:.0f} s"
            print(heading, flush=True)
            verdicts.append(verdict)
            sections.append(f"## {heading}\n\n```\n{output.strip()}\n```")
            report.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    print(f"Report: {report}")
    return int("failed" in verdicts or "timed out" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
