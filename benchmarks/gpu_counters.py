"""Nsight Compute's counters for the longest launch of each job's three costliest kernels.

A profile finds the launches. `ncu` cannot pick them by name, since all row passes share a symbol.
So this script runs again under `ncu`, and switches the profiler on for just those launches.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import checkout  # noqa: F401
import gpuensemble
from gpu_clock import is_simulated
from gpu_jobs import FEW_TREES, JOBS
from gpuensemble.core.recorder import KERNEL
from step_runner import SKIP_STATUS, result

N_KERNELS = 3
SECTIONS = (
    *("SpeedOfLight", "LaunchStats", "Occupancy", "ComputeWorkloadAnalysis"),
    *("MemoryWorkloadAnalysis", "SchedulerStats", "WarpStateStats", "InstructionStats"),
)


def profiled_fit(name, tiny):
    """In a profile no round is replayed as a graph, so each launch can be told apart."""
    problem = JOBS[name].problem(tiny)
    with gpuensemble.profile() as report:
        JOBS[name].model("cuda", FEW_TREES if tiny else None).fit(problem.X, problem.y)
    return report


def launches_of(report):
    """Each kernel's durations, in the order of its launches."""
    with tempfile.TemporaryDirectory() as folder:
        report.to_chrome_trace(Path(folder, "trace.json"))
        events = json.loads(Path(folder, "trace.json").read_text("utf-8"))["traceEvents"]
    durations = defaultdict(list)
    for event in events:
        if event.get("cat") == KERNEL:
            durations[event["name"]].append(event["dur"])
    return durations


def costliest(name, tiny):
    """The number of the longest launch, for each of the kernels that take longest in all."""
    profiled_fit(name, tiny)  # a kernel's first launch also loads it
    durations = launches_of(profiled_fit(name, tiny))
    totals = Counter({label: sum(times) for label, times in durations.items()})
    labels = [label for label, _ in totals.most_common(N_KERNELS)]
    return {label: durations[label].index(max(durations[label])) for label in labels}


def expose(name, chosen, tiny):
    """Fit again, with the profiler on for the chosen launches alone."""
    import cupy
    from cuda.bindings import driver

    from gpuensemble_kernels.cuda.toolchain import BoundKernel

    seen, prepare = Counter(), BoundKernel.prepare

    def prepare_to_expose(bound, *arguments):
        launch, label = prepare(bound, *arguments), bound._kernel.label
        seen[label] += 1
        if chosen.get(label) != seen[label] - 1:
            return launch

        def exposed_launch():
            print(f"{name}: {label}, launch {chosen[label]}", flush=True)
            cupy.cuda.nvtx.RangePush(f"{name}: {label}")  # ncu prints it above the counters
            driver.cuProfilerStart()
            launch()
            cupy.cuda.Device().synchronize()
            driver.cuProfilerStop()
            cupy.cuda.nvtx.RangePop()

        return exposed_launch

    with mock.patch.object(BoundKernel, "prepare", prepare_to_expose):
        profiled_fit(name, tiny)
    if unseen := [label for label, number in chosen.items() if seen[label] <= number]:
        raise SystemExit(f"{name}: the second fit did not make the chosen launch of {unseen}")


def run_ncu(chosen, tiny):
    options = ["--profile-from-start", "off", "--clock-control", "none", "--nvtx"]
    options += [word for section in SECTIONS for word in ("--section", section)]
    target = [sys.executable, __file__, "--expose", json.dumps(chosen), *["--tiny"] * tiny]
    n_measured = 0
    with subprocess.Popen(["ncu", *options, *target], stdout=subprocess.PIPE, text=True) as ncu:
        for line in ncu.stdout:
            print(line, end="", flush=True)
            n_measured += line.startswith("==PROF== Profiling")
    if ncu.returncode or not n_measured:  # ncu succeeds even if it measured nothing
        raise SystemExit(f"ncu measured {n_measured} launches, and ended with {ncu.returncode}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=["gradient"])
    parser.add_argument("--tiny", action="store_true", help="few rows and trees")
    parser.add_argument("--expose", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.expose:
        for name, launches in options.expose.items():
            expose(name, launches, options.tiny)
        return 0
    if not is_simulated() and not shutil.which("ncu"):
        result("ncu is not installed")
        return SKIP_STATUS
    for name in options.only:  # ncu prints when it ends, so a job's counters wait for no other's
        launches = costliest(name, options.tiny)
        if is_simulated():
            expose(name, launches, options.tiny)
        else:
            result(f"{JOBS[name].title}, costliest kernels: {', '.join(launches)}")
            run_ncu({name: launches}, options.tiny)
    if is_simulated():
        result("ncu needs a real GPU; the launches were chosen and run without it")
        return SKIP_STATUS
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
