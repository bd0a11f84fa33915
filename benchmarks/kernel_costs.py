"""What each CUDA kernel costs for a unit of its work, in the softgpu simulator's counts.

Run it under `softgpu/run --profile`. It counts and does not time: these are not GPU measurements.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from unittest import mock

from softgpu import report as simulator

import checkout  # noqa: F401
import gpuensemble
from gpuensemble.backends.cuda.backend import CudaBackend
from gpuensemble_kernels.cuda.toolchain import BoundKernel
from problems import from_folder, generated

HEADER = (
    "| kernel | per | warp instructions | global transactions | global atomics | shared atomics "
    "| bank conflicts |\n| --- | --- | ---: | ---: | ---: | ---: | ---: |"
)
ROUND_HEADER = (
    "| tree | warp instructions | root passes | graph launches | host waits |\n"
    "| --- | ---: | ---: | ---: | ---: |"
)
TREES = {
    "depth 6": {"max_depth": 6},
    "31 leaves": {"max_depth": None, "max_leaf_nodes": 31},
    "255 leaves": {"max_depth": None, "max_leaf_nodes": 255},
}
CAPPED_KERNELS = ("build_histograms", "evaluate_splits")


def counted(function, *arguments):
    """The profile's kernels, and the simulator's counters under the profile's names."""
    counters, prepare = defaultdict(Counter), BoundKernel.prepare

    def prepare_to_count(bound, *launch_arguments):
        launch = prepare(bound, *launch_arguments)

        def launch_and_count():
            simulator.reset()
            launch()
            (counts,) = simulator.snapshot()["kernels"].values()
            counters[bound._kernel.label].update(counts)

        return launch_and_count

    with mock.patch.object(BoundKernel, "prepare", prepare_to_count), gpuensemble.profile() as seen:
        function(*arguments)
    return seen.to_dict()["kernels"], counters


def costs_of(counts):
    passes = counts["shared_passes"] + counts["shared_atomic_passes"]
    return (
        counts["warp_instructions"],
        counts["global_load_sectors"] + counts["global_store_sectors"],
        counts["global_atomics"],
        counts["shared_atomics_native"] + counts["shared_atomics_emulated"],
        passes - counts["shared_requests"] - counts["shared_atomic_requests"],
    )


def print_costs(problem):
    options, lines = {"device": "cuda", "random_state": 0}, {}
    for model in (
        gpuensemble.RandomForestClassifier(4, **options),
        gpuensemble.GradientBoostingClassifier(n_estimators=2, max_depth=6, **options),
        gpuensemble.AdaBoostClassifier(n_estimators=2, **options),
    ):
        kernels, counters = counted(
            lambda estimator: estimator.fit(problem.X, problem.y).predict(problem.X), model
        )
        for kernel in sorted(kernels, key=lambda entry: entry["name"]):
            name, unit = kernel["name"], kernel["unit"]
            if unit and kernel["bytes"]:
                costs = (cost / kernel[unit] for cost in costs_of(counters[name]))
                figures = " | ".join(f"{n:,.0f}" if n >= 100 else f"{n:.2f}" for n in costs)
                lines.setdefault(name, f"| `{name}` | {unit[:-1]} | {figures} |")
    print(f"Simulated counts, {problem.name}\n\n{HEADER}", *lines.values(), sep="\n")


def per_round(problem, n_rounds, **limits):
    """Counts for a round after the first, by kernel and on the host; and the kernels' totals."""
    counts = []
    for n_estimators in (1, 1 + n_rounds):
        simulator.reset()
        gpuensemble.GradientBoostingClassifier(
            n_estimators=n_estimators, device="cuda", random_state=0, **limits
        ).fit(problem.X, problem.y)
        counts.append(simulator.snapshot())

    def more(first, last):
        return {name: (count - first.get(name, 0)) / n_rounds for name, count in last.items()}

    first, last = (count["kernels"] for count in counts)
    kernels = {name: more(first.get(name, {}), last[name]) for name in last}
    return kernels, more(counts[0]["host"], counts[1]["host"]), last


def print_rounds(problem, n_rounds):
    """A root pass is the histogram work of a stump: its shared atomics, which count updates."""
    stump = per_round(problem, 1, max_depth=1)[0]["build_histograms"]["shared_atomics_native"]
    print(f"\nOne round of gradient boosting, the mean of {n_rounds}\n\n{ROUND_HEADER}")
    for title, limits in TREES.items():
        kernels, host, totals = per_round(problem, n_rounds, **limits)
        instructions = sum(counts["warp_instructions"] for counts in kernels.values())
        passes = kernels["build_histograms"]["shared_atomics_native"] / stump
        print(
            f"| {title} | {instructions / 1e6:.1f}M | {passes:.2f} | {host['graph_launches']:.2f} "
            f"| {host['host_syncs']:.2f} |",
            flush=True,
        )
    registers = (f"`{name}` {totals[name]['registers']}" for name in CAPPED_KERNELS)
    print("\nRegisters:", ", ".join(registers))


def print_warp_tier(problem):
    forest = gpuensemble.RandomForestClassifier(20, device="cuda", random_state=0)
    totals = []
    for small_rows in (0, CudaBackend.tuning.small_rows):
        tuning = replace(CudaBackend.tuning, small_rows=small_rows)
        with mock.patch.object(CudaBackend, "tuning", tuning):
            _, counters = counted(forest.fit, problem.X, problem.y)
        totals.append(sum(counts["warp_instructions"] for counts in counters.values()))
    print(
        f"{problem.name}, 20 full trees: {totals[0]:,} warp instructions without the warp tier, "
        f"{totals[1]:,} with it: x{totals[1] / totals[0]:.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="a folder of Parquet files, for the warp tier")
    parser.add_argument("--only", nargs="+", default=["letter"], help="data sets")
    parser.add_argument("--rows", type=int, default=50_000, help="of generated data")
    parser.add_argument("--rounds", type=int, default=20, help="of boosting, to average over")
    options = parser.parse_args()
    if not options.data:
        print_costs(generated(options.rows, n_test=1))
        print_rounds(generated(options.rows, n_test=1), options.rounds)
    for problem in from_folder(options.data, options.only) if options.data else ():
        print_warp_tier(problem)


if __name__ == "__main__":
    main()
