"""Running the command line in this process."""

import io
import json

import pandas as pd
from typer.testing import CliRunner

from gpuensemble.cli.main import app


def run(*line, status=0):
    result = CliRunner().invoke(
        app, list(map(str, line)), env={"COLUMNS": "120"}, catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


def json_of(*line):
    return json.loads(run(*line, "--json").stdout)


def frame_of(*line):
    return pd.read_csv(io.StringIO(run(*line).stdout), float_precision="round_trip")


def error_of(*line):
    """The one line with which the command fails."""
    result = run(*line, status=1)
    assert (result.stdout, result.stderr.count("Error:")) == ("", 1)
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    return result.stderr.splitlines()[-1]
