"""How much faster fits get on the CPU with more threads, up to the machine's cores."""

import argparse
import os

import joblib

import checkout  # noqa: F401
from contest import timed
from gpu_jobs import FEW_TREES, JOBS
from step_runner import result

ROWS, TREES = 200_000, 32


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="few rows and trees")
    tiny, n_cores = parser.parse_args().tiny, joblib.cpu_count()
    counts = sorted({min(2**power, n_cores) for power in range(n_cores.bit_length() + 1)})
    for job in (JOBS[name]._replace(n_rows=ROWS) for name in ("gradient", "adaboost", "depth-16")):
        problem = job.problem(tiny)
        job.model("cpu", FEW_TREES).fit(problem.X, problem.y)  # loads the kernels
        model = job.model("cpu", FEW_TREES if tiny else TREES)
        times = [timed(model.set_params(n_jobs=n).fit, problem.X, problem.y)[1] for n in counts]
        gains = (f"{n} threads x{times[0] / t:.2f}" for n, t in zip(counts, times, strict=True))
        outcome = f"{times[0]:.2f} s; " + ", ".join(gains)
        outcome = "not timed" if os.environ.get("SOFTGPU") else outcome
        result(f"{job.title} on the CPU, {problem.name}: {outcome}")


if __name__ == "__main__":
    main()
