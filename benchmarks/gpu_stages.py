"""Where a fit on a GPU spends its time, and what other tier and block sizes would do.

Every fit must also give the CPU's model, bit for bit.
"""

import argparse
import inspect
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import cupy

import checkout  # noqa: F401
import gpuensemble
from gpuensemble.backends.cuda.backend import CudaBackend
from gpuensemble.backends.cuda.device import Device
from problems import generated

FOREST_SIZES = {
    "small_rows": [0, 16],
    "large_rows": [2048, 16384],
    "chunk_rows": [2048, 8192],
    "split_threads": [64, 128, 256],
    "histogram_bytes": [16 * 1024, 40 * 1024],
    "row_major_features": [0],
}
ROUND_SIZES = {
    "round_chunk_rows": [1024, 2048, 8192, 16384],
    "round_histogram_bytes": [18 * 1024],
    "threads": [128],
}
#: family, task, rows, parameters, the sizes to sweep
JOBS = {
    "depth-16": ("RandomForest", "Classifier", 1_000_000, {"max_depth": 16}, FOREST_SIZES),
    "full": ("RandomForest", "Classifier", 200_000, {}, FOREST_SIZES),
    "extra-trees": ("ExtraTrees", "Classifier", 200_000, {}, FOREST_SIZES),
    "regression": ("RandomForest", "Regressor", 200_000, {}, FOREST_SIZES),
    "gradient": ("GradientBoosting", "Classifier", 1_000_000, {"max_depth": 6}, ROUND_SIZES),
    "adaboost": ("AdaBoost", "Classifier", 1_000_000, {"n_estimators": 500}, ROUND_SIZES),
}


def name_of(kernel):
    """A kernel that wraps a shared step goes by the step's name."""
    return inspect.getclosurevars(kernel.py_func).nonlocals.get("step", kernel.py_func).__name__


@contextmanager
def kernel_times():
    """Yields milliseconds and launches by kernel, which are filled in on exit."""
    events, milliseconds, launches, bind = [], Counter(), Counter(), Device.bind

    def timed_bind(self, kernel, *arguments, **options):
        launch = bind(self, kernel, *arguments, **options)

        def timed_launch(*remaining):
            start, end = cupy.cuda.Event(), cupy.cuda.Event()
            start.record()
            launch(*remaining)
            end.record()
            events.append((kernel, start, end))

        return timed_launch

    with mock.patch.object(Device, "bind", timed_bind):
        yield milliseconds, launches
    cupy.cuda.Device().synchronize()
    for kernel, start, end in events:
        name = name_of(kernel)
        milliseconds[name] += cupy.cuda.get_elapsed_time(start, end)
        launches[name] += 1


def best_milliseconds(function, *arguments, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments)
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def same_trees(model, other):
    ours, theirs = (estimator._model.forest.arrays() for estimator in (model, other))
    return all(ours[name].tobytes() == theirs[name].tobytes() for name in ours)


def report(job, sweep, n_trees, scale):
    family, task, n_rows, own, sizes = JOBS[job]
    problem = generated(int(n_rows * scale), task)
    kind, data = getattr(gpuensemble, family + task), (problem.X, problem.y)
    options = {"n_estimators": n_trees, "random_state": 0} | own
    model, on_cpu = (kind(device=device, **options) for device in ("cuda", "cpu"))
    model.fit(*data).predict(problem.X_test)
    if not same_trees(model, on_cpu.fit(*data)):
        raise SystemExit(f"{job}: CUDA and the CPU grew different trees")
    print(f"\n{job}: {family}{task}, {problem.name}, {len(model._model.forest.nodes):,} nodes")
    from_gpu = best_milliseconds(model.fit, *map(cupy.asarray, data))
    print(f"  fit {best_milliseconds(model.fit, *data):.0f} ms; from CuPy arrays {from_gpu:.0f} ms")
    print(f"  predict 100,000 rows {best_milliseconds(model.predict, problem.X_test):.1f} ms")
    with kernel_times() as (milliseconds, launches):
        model.fit(*data)
    print(f"  kernels {milliseconds.total():.0f} ms:")
    for name, spent in milliseconds.most_common():
        print(f"    {name:20} {spent:7.1f} ms in {launches[name]}")
    for size, values in sizes.items() if sweep else ():
        cells = []
        for value in values:
            tuning = replace(CudaBackend.tuning, **{size: value})
            with mock.patch.object(CudaBackend, "tuning", tuning), kernel_times() as (spent, _):
                model.fit(*data)
            if not same_trees(model, on_cpu):
                raise SystemExit(f"{job}: {size}={value} changed the trees")
            cells.append(f"{value}: {spent.total():.0f}")
        print(f"  kernel ms by {size}, now {getattr(CudaBackend.tuning, size)}: {', '.join(cells)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--sweep", action="store_true", help="also try other sizes")
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every job's rows")
    options = parser.parse_args()
    for job in options.only:
        report(job, options.sweep, options.trees, options.scale)


if __name__ == "__main__":
    main()
