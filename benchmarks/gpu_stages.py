"""Where a fit on a GPU spends its time, and what other tier and block sizes would do.

Every fit must also give the CPU's model, bit for bit.
"""

import argparse
import time
from dataclasses import replace
from unittest import mock

import cupy

import checkout  # noqa: F401
import gpuensemble
from gpuensemble.backends.cuda.backend import CudaBackend
from problems import generated

FOREST_SIZES = {
    "small_rows": [0, 16],
    "large_rows": [2048, 16384],
    "chunk_rows": [2048, 16384],
    "split_threads": [96, 128, 256],
    "histogram_bytes": [16 * 1024, 40 * 1024],
    "wide_loads": [False],
    "row_major_features": [0],
}
ROOT_SIZES = {
    "chunk_rows": [8192, 16384, 65536],
    "histogram_bytes": [52 * 1024, 100 * 1024],
    "wide_loads": [False],
}
ROUND_SIZES = {
    "replays": [False],
    "round_chunk_rows": [1024, 2048, 8192],
    "round_histogram_bytes": [18 * 1024],
    "threads": [128],
    "upload_bytes": [2**20, 2**24, 2**40],
}
_ROOT = {"max_depth": 1, "max_features": None}
#: family, task, rows, parameters, the sizes to sweep
JOBS = {
    "depth-16": ("RandomForest", "Classifier", 1_000_000, {"max_depth": 16}, FOREST_SIZES),
    "gradient": ("GradientBoosting", "Classifier", 1_000_000, {"max_depth": 6}, ROUND_SIZES),
    "adaboost": ("AdaBoost", "Classifier", 1_000_000, {"n_estimators": 500}, ROUND_SIZES),
    "root": ("RandomForest", "Classifier", 1_000_000, _ROOT, ROOT_SIZES),
    "full": ("RandomForest", "Classifier", 200_000, {}, FOREST_SIZES),
    "extra-trees": ("ExtraTrees", "Classifier", 200_000, {}, FOREST_SIZES),
    "regression": ("RandomForest", "Regressor", 200_000, {}, FOREST_SIZES),
}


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


def profiled(function, *arguments):
    with gpuensemble.profile() as report:
        function(*arguments)
    return report


def try_size(model, data, on_cpu, **size):
    with mock.patch.object(CudaBackend, "tuning", replace(CudaBackend.tuning, **size)):
        fit = best_milliseconds(model.fit, *data, repeats=2)
        if not same_trees(model, on_cpu):
            raise SystemExit(f"{size} changed the trees")
        kernels = profiled(model.fit, *data).to_dict()["kernels"][:3]
    slowest = ", ".join(f"{own['name']} {1000 * own['seconds']:.1f}" for own in kernels)
    return f"fit {fit:.0f} ms; {slowest}"


def report(job, sweep, n_trees, scale):
    family, task, n_rows, own, sizes = JOBS[job]
    problem = generated(int(n_rows * scale), task, int(100_000 * scale))
    kind, data = getattr(gpuensemble, family + task), (problem.X, problem.y)
    options = {"n_estimators": n_trees, "random_state": 0} | own
    model, on_cpu = (kind(device=device, **options) for device in ("cuda", "cpu"))
    model.fit(*data).predict(problem.X_test)
    if not same_trees(model, on_cpu.fit(*data)):
        raise SystemExit(f"{job}: CUDA and the CPU grew different trees")
    print(f"\n{job}: {family}{task}, {problem.name}, {len(model._model.forest.nodes):,} nodes")
    from_gpu = best_milliseconds(model.fit, *map(cupy.asarray, data))
    print(f"fit {best_milliseconds(model.fit, *data):.0f} ms; from CuPy arrays {from_gpu:.0f} ms")
    predicting = best_milliseconds(model.predict, problem.X_test)
    print(f"predict {len(problem.X_test):,} rows {predicting:.1f} ms")
    print(profiled(lambda: model.fit(*data).predict(problem.X_test)), flush=True)
    for name, values in sizes.items() if sweep else ():
        for value in values:
            outcome = try_size(model, data, on_cpu, **{name: value})
            print(f"{name}={value} in place of {getattr(CudaBackend.tuning, name)}: {outcome}")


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
