"""Fill the disk cache with the kernels that the GPU check needs, in a process for each core.

Kernels are compiled for the types that a fit gives them, so each task is a short fit at full size.
"""

import argparse
import multiprocessing
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import joblib

import checkout  # noqa: F401
import gpu_explaining
import gpu_small_fits
import gpu_table
import gpu_targets
from gpu_jobs import FEW_TREES, JOBS, raw_output
from step_runner import result

_MOST_PROCESSES = 16  # each holds a table and a CUDA context


def fit_job(name, device, tiny):
    problem = JOBS[name].problem(tiny)
    raw_output(JOBS[name].model(device, FEW_TREES).fit(problem.X, problem.y), problem.X_test)


def fit_table(family, device, path, tiny):
    problem = gpu_table.table(path, tiny)
    model = gpu_table.model(family, problem, device, FEW_TREES)
    raw_output(model.fit(problem.X, problem.y), problem.X_test)


def tasks(path, tiny):
    """Those that share the fewest kernels come first, so that the later ones find theirs cached."""
    first = ("gradient", "adaboost", "regression", "extra-trees", "depth-16")
    devices = ("cuda", "cpu")
    for name in first:
        for device in devices:
            yield f"{name} on {device}", fit_job, name, device, tiny
    for name in gpu_small_fits.FITS:
        yield f"small fit: {name}", gpu_small_fits.fit, name, tiny
    for device in devices:
        for name in JOBS:
            if name not in first:
                yield f"{name} on {device}", fit_job, name, device, tiny
        yield f"lanes on {device}", gpu_targets.lane_scores, device, tiny
        for task in ("Classifier",) if tiny else ("Classifier", "Regressor"):
            yield f"AutoEnsemble{task} on {device}", gpu_targets.small_auto, task, device, tiny
        for name in gpu_explaining.JOBS:
            yield f"{name} on {device}", gpu_explaining.small_fit, name, device, tiny
        for family in gpu_table.FAMILIES:
            yield f"{family} of flights on {device}", fit_table, family, device, path, tiny


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="FILE.parquet")
    parser.add_argument("--tiny", action="store_true", help="few rows")
    options = parser.parse_args()
    n_processes = min(joblib.cpu_count(), _MOST_PROCESSES)
    spawning = multiprocessing.get_context("spawn")  # a forked child cannot use CUDA
    with ProcessPoolExecutor(n_processes, spawning) as pool:
        names = {pool.submit(*call): name for name, *call in tasks(options.data, options.tiny)}
        for done in as_completed(names):
            print(f"{names[done]}: {'FAILED' if done.exception() else 'compiled'}", flush=True)
            if done.exception():
                traceback.print_exception(done.exception())
    failed = [name for done, name in names.items() if done.exception()]
    result(f"{len(names)} fits in {n_processes} processes; failed: {', '.join(failed) or 'none'}")
    return bool(failed)


if __name__ == "__main__":
    raise SystemExit(main())
