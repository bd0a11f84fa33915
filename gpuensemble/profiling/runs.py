"""A sweep's results as a file."""

import json
import math
from pathlib import Path
from typing import Any

from gpuensemble.profiling.sweep import Point

FORMAT = "gpuensemble-profile-1"
_MOST_BYTES = 2**24

Throughputs = dict[tuple[str, Point], float]


def point_of(measurement: dict[str, Any]) -> Point:
    return Point(*(int(measurement[name]) for name in Point._fields))


def throughputs(run: dict[str, Any]) -> Throughputs:
    entries = run["measurements"]
    return {(entry["stage"], point_of(entry)): float(entry["throughput"]) for entry in entries}


def write_run(run: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps({"format": FORMAT, **run}, indent=1) + "\n", encoding="utf-8")


def read_run(path: Path) -> dict[str, Any]:
    """Read and check a file that `write_run` wrote."""
    refusal = f"{path} is not a run saved by `gpuensemble profile --json`"
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise ValueError(f"{refusal}: it has over {_MOST_BYTES:,} bytes.")
    try:
        run = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{refusal}: it is not JSON ({error}).") from None
    if not isinstance(run, dict) or run.get("format") != FORMAT:
        raise ValueError(f"{refusal}: its format is not {FORMAT!r}.")
    try:
        rates, _ = throughputs(run).values(), (run["hardware"], run["simulated"])
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{refusal}: a field is missing or wrong ({error}).") from None
    if not all(0 < rate < math.inf for rate in rates):
        raise ValueError(f"{refusal}: a throughput is not a positive number.")
    return run
