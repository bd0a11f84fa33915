"""How long the command line takes to read a clean CSV file, and how that grows with its rows."""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path
from time import perf_counter
from unittest import mock

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import checkout  # noqa: F401
from gpuensemble.cli import trainers
from gpuensemble.cli.main import app


def write(path, n_rows):
    """Six columns of fractions, two of whole numbers, a date, two categories and a label."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 6)).round(5), columns=list("abcdef"))
    frame["units"], frame["age"] = rng.integers(0, 5000, n_rows), rng.integers(18, 90, n_rows)
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, n_rows), "D")
    frame["city"], frame["shop"] = (rng.integers(0, n, n_rows).astype(str) for n in (8, 200))
    frame["city"], frame["shop"] = "city " + frame["city"], "shop " + frame["shop"]
    frame.assign(y=np.where(frame["a"] > 0, "yes", "no")).to_csv(path, index=False)


def seconds(*line):
    start = perf_counter()
    result = CliRunner().invoke(app, list(map(str, line)))
    assert result.exit_code == 0, result.output
    return perf_counter() - start


def measure(folder, n_rows):
    """The reading within `train`, and all of `predict` with a stump."""
    file, model, spent, read = folder / "data.csv", folder / "model", [], trainers.read_problem

    def timed(request):
        start = perf_counter()
        with contextlib.redirect_stderr(io.StringIO()):
            problem = read(request)
        spent.append(perf_counter() - start)
        return problem

    write(file, n_rows)
    stump = "--model", "decision-tree", "--set", "max_depth=1", "--holdout", 0
    with mock.patch.object(trainers, "read_problem", timed):
        for _ in range(3):
            seconds("train", file, "--target", "y", *stump, "--out", model)
    predicting = [seconds("predict", model, file, "--out", folder / "out.csv") for _ in range(3)]
    return min(spent), min(predicting)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    print("| rows | reading in `train`, s | `predict`, s |\n| ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in parser.parse_args().rows:
            reading, predicting = measure(Path(folder), n_rows)
            print(f"| {n_rows:,} | {reading:.2f} | {predicting:.2f} |", flush=True)


if __name__ == "__main__":
    main()
