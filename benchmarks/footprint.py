"""What a CPU fit costs besides its time: growth with the rows, peak memory, and start-up.

Memory and start-up are measured in fresh processes, with the Python and the imports included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

import checkout  # noqa: F401
import gpuensemble
from problems import generated

CHILD = """
import sys, time, importlib, numpy as np
X, y = (np.load(f"{sys.argv[1]}/{name}.npy")[: int(sys.argv[3])] for name in "Xy")
start = time.perf_counter()
forest = importlib.import_module(sys.argv[2]).RandomForestClassifier(n_jobs=-1)
imported = time.perf_counter()
forest.fit(X, y)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(imported - start, time.perf_counter() - imported, int(peak.split()[1]) / 1024)
"""


def fit_in_child(folder, module, n_rows):
    """Seconds to import, seconds to fit, and peak resident MiB."""
    environment = {**os.environ, "GPUENSEMBLE_DEVICE": "cpu", "NUMBA_CACHE_DIR": f"{folder}/cache"}
    command = [sys.executable, "-c", CHILD, folder, module, str(n_rows)]
    return map(float, subprocess.check_output(command, env=environment).split())


def report_processes(problem):
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X"), problem.X)
        np.save(Path(folder, "y"), problem.y)
        for which in ("first", "later"):
            importing, fitting, _ = fit_in_child(folder, "gpuensemble", 1000)
            print(f"{which} process, 1,000 rows: import {importing:.1f} s, fit {fitting:.1f} s")
        for module in ("gpuensemble", "sklearn.ensemble"):
            *_, peak = fit_in_child(folder, module, len(problem.X))
            print(f"peak memory of {module}, 100 trees on {problem.name}: {peak:.0f} MiB")


def report_growth(n_rows, n_trees):
    problem, sizes = generated(10 * n_rows, n_test=1), (n_rows // 10, n_rows, 10 * n_rows)
    forest = gpuensemble.RandomForestClassifier(n_trees, device="cpu")
    best = dict.fromkeys(sizes, np.inf)
    for size in 3 * sizes:
        start = time.perf_counter()
        forest.fit(problem.X[:size], problem.y[:size])
        best[size] = min(best[size], time.perf_counter() - start)
    for few, many in pairwise(sizes):
        times = f"{best[few]:.2f} s to {best[many]:.2f} s"
        print(f"{n_trees} trees, {few:,} to {many:,} rows: {times}, x{best[many] / best[few]:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--trees", type=int, default=100, help="for growth with the rows")
    parser.add_argument("--only", choices=["growth", "processes"])
    options = parser.parse_args()
    if options.only != "processes":
        report_growth(options.rows, options.trees)
    if options.only != "growth":
        report_processes(generated(options.rows))


if __name__ == "__main__":
    main()
