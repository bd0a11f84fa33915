"""The steps of the GPU check, in order, and the time that each may take."""

import os
import shutil
import sys
from typing import NamedTuple

BUDGET_SECONDS = 570
_MOST_STRETCH = 3  # so that a step that hangs does not take all that the others have saved
_MOST_WORKERS = 12
_SWEPT_TREES = 32  # a sweep makes about a hundred fits
_TINY_TESTS = ["tests/gpu/test_upload.py", "-k", "not many_pieces"]


class Step(NamedTuple):
    name: str
    seconds: float
    command: list[str]
    prepares: bool = False  # every call runs it, since the machine may be a fresh one
    needs_card: bool = False

    def reason_to_skip(self):
        if self.needs_card and os.environ.get("SOFTGPU"):
            return f"{self.command[0]} needs a real GPU"
        return None if shutil.which(self.command[0]) else f"{self.command[0]} is not installed"


def steps(data=None, tiny=False):
    """What has been proven least comes first."""

    def script(name, *arguments):
        return [sys.executable, f"benchmarks/gpu_{name}.py", *arguments, *["--tiny"] * tiny]

    def sanitizer(tool):
        # Numba and CuPy probe the driver with calls that are meant to fail.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        return Step(
            tool, 30, ["compute-sanitizer", *options, *script("small_fits")], needs_card=True
        )

    table = ["--data", str(data)] if data else []
    n_workers = max(2, min(os.cpu_count() or 1, _MOST_WORKERS))
    tests = [sys.executable, "-m", "pytest", "-m", "gpu", "-q", "--tb=short", "-rfEs"]
    tests += ["-n", str(n_workers), "--dist", "worksteal"]
    forests = "regression", "extra-trees", "full", "depth-16"
    counted = ["gradient"] if tiny else ["gradient", "leaves", "regression"]
    boosted = ["gradient"] if tiny else ["gradient", "leaves", "adaboost"]
    grown = ["depth-16", "root"] if tiny else ["depth-16", "root", "regression"]
    sweep = ["stages", "--sweep", *([] if tiny else ["--trees", str(_SWEPT_TREES)]), "--only"]
    return [
        Step("machine", 25, [sys.executable, "benchmarks/gpu_machine.py"], prepares=True),
        Step("compile", 110, script("compile", *table), prepares=True),
        Step("gradient", 20, script("targets", "gradient")),
        Step("leaves", 20, script("targets", "leaves")),
        Step("adaboost", 15, script("targets", "adaboost")),
        Step("lanes", 20, script("targets", "lanes")),
        Step("auto", 25, script("targets", "auto")),
        Step("forests", 25, script("targets", *forests)),
        Step("flights", 20, script("table", *table)),
        Step("explaining", 15, script("explaining")),
        Step("tests", 130, [*tests, *_TINY_TESTS * tiny]),
        sanitizer("memcheck"),
        sanitizer("racecheck"),
        Step("counters", 30, script("counters", "--only", *counted)),
        Step("sweep-boosting", 20, script(*sweep, *boosted)),
        Step("sweep-forests", 20, script(*sweep, *grown)),
        Step("threads", 15, [sys.executable, "benchmarks/cpu_scaling.py", *["--tiny"] * tiny]),
    ]


def allowance(step, later, seconds_left):
    """A step's own limit, and time that earlier steps saved and later ones have no claim to."""
    unclaimed = seconds_left - sum(other.seconds for other in later)
    return min(seconds_left, max(step.seconds, min(unclaimed, _MOST_STRETCH * step.seconds)))
