"""Where a fit on a GPU spends its time, and what other tier and block sizes would do.

Every fit must also give the CPU's model, bit for bit.
"""

import argparse
from dataclasses import replace
from unittest import mock

import cupy

import checkout  # noqa: F401
import gpuensemble
from gpu_clock import best_seconds, is_simulated, milliseconds
from gpu_jobs import FEW_TREES, JOBS, SIZES, require_same
from gpuensemble.backends.cuda.backend import CudaBackend
from step_runner import result


def profiled(function, *arguments):
    with gpuensemble.profile() as report:
        function(*arguments)
    return report


def try_size(model, problem, on_cpu, **size):
    """The time of a fit, and a line about it."""
    data = problem.X, problem.y
    with mock.patch.object(CudaBackend, "tuning", replace(CudaBackend.tuning, **size)):
        seconds = best_seconds(model.fit, *data, repeats=2)
        require_same(model, on_cpu, problem.X_test[:1000])
        kernels = [] if is_simulated() else profiled(model.fit, *data).to_dict()["kernels"][:3]
    slowest = (f"{kernel['name']} {milliseconds(kernel['seconds'])}" for kernel in kernels)
    return seconds, "; ".join([f"fit {milliseconds(seconds)}", *slowest])


def sweep(name, fitted, tiny):
    usual, times = try_size(*fitted)[0], {}
    for field, values in SIZES[JOBS[name].sizes].items():
        for value in values[:1] if tiny else values:
            size = f"{field}={value}"
            times[size], line = try_size(*fitted, **{field: value})
            print(f"{size} in place of {getattr(CudaBackend.tuning, field)}: {line}", flush=True)
    outcome = f"{JOBS[name].title}: {len(times)} other sizes give the CPU's model"
    if not is_simulated():
        best = min(times, key=times.get)
        outcome += f"; the best, {best}, takes {milliseconds(times[best])}"
        outcome += f" against {milliseconds(usual)}"
    result(outcome)


def report(name, n_trees, tiny):
    """Returns what a sweep needs."""
    job = JOBS[name]
    problem = job.problem(tiny)
    data = problem.X, problem.y
    model, on_cpu = (job.model(device, n_trees).fit(*data) for device in ("cuda", "cpu"))
    require_same(model, on_cpu, problem.X_test)
    n_nodes = len(model._model.forest.nodes)
    print(f"\n{name}: {job.title}, {problem.name}, {model.n_estimators} trees, {n_nodes:,} nodes")
    from_gpu = milliseconds(best_seconds(model.fit, *map(cupy.asarray, data)))
    print(f"fit {milliseconds(best_seconds(model.fit, *data))}; from CuPy arrays {from_gpu}")
    predicting = milliseconds(best_seconds(model.predict, problem.X_test))
    print(f"predict {len(problem.X_test):,} rows {predicting}")
    if not is_simulated():
        print(profiled(lambda: model.fit(*data).predict(problem.X_test)), flush=True)
    return model, problem, on_cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--sweep", action="store_true", help="also try other sizes")
    parser.add_argument("--trees", type=int, help="in place of each job's own number")
    parser.add_argument("--tiny", action="store_true", help="few rows, trees and sizes")
    options = parser.parse_args()
    n_trees = options.trees or (FEW_TREES if options.tiny else None)
    for name in options.only:
        fitted = report(name, n_trees, options.tiny)
        if options.sweep:
            sweep(name, fitted, options.tiny)


if __name__ == "__main__":
    main()
