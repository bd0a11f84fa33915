"""`gpuensemble compile`."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Annotated

from tqdm import tqdm

from gpuensemble.backends.choice import training_backend
from gpuensemble.backends.threads import thread_count
from gpuensemble.cli.compile_fits import all_fits, run
from gpuensemble.cli.flags import option
from gpuensemble.cli.terminal import say
from gpuensemble_kernels.caching import cache_folders, filled_folders

_MOST_PROCESSES = 16  # each needs about a gigabyte


def _silence() -> None:
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (it stays open for the process)


def compile(
    device: Annotated[
        str, option("auto, cpu or cuda. The CPU's kernels are always built.")
    ] = "auto",
) -> None:
    """Compile the kernels of every family now, on all cores, so that no later fit has to."""
    devices = {"cpu", device if training_backend(device, 1).name == "cuda" else "cpu"}
    stages, n_processes = all_fits(), min(thread_count(None), _MOST_PROCESSES)
    spawning = multiprocessing.get_context("spawn")  # a forked child cannot use CUDA
    with (
        ProcessPoolExecutor(n_processes, spawning, _silence) as pool,
        tqdm(total=len(devices) * sum(map(len, stages)), unit="fit", disable=None) as bar,
    ):
        try:
            for fits in stages:
                started = [pool.submit(run, fit, each) for fit in fits for each in devices]
                for done in as_completed(started):
                    done.result()
                    bar.update()
        finally:
            pool.shutdown(cancel_futures=True)
    if not (filled := filled_folders()):
        raise ValueError(f"{cache_folders()[0]} cannot be written to. Set NUMBA_CACHE_DIR.")
    say(f"The kernels for {' and '.join(sorted(devices))} are in {' and '.join(map(str, filled))}")
