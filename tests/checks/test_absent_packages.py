"""A GPU machine seldom has every optional package, and its tests must run all the same."""

import re
from pathlib import Path

import pytest

from support.processes import run_python

ROOT = Path(__file__).parents[2]
PYTEST_WITHOUT_PACKAGES = """
    import os, sys
    from support import optional_packages

    optional_packages.hide(optional_packages.INSTALLED_FOR_TESTS + optional_packages.PEERS)
    import pytest

    os.chdir(sys.argv[1])
    print("status", int(pytest.main(["-q", "-rs", "-p", "no:cacheprovider", *sys.argv[2:]])))
"""


def pytest_without_packages(*arguments, required=""):
    output = run_python(
        PYTEST_WITHOUT_PACKAGES, ROOT, *arguments, GPUENSEMBLE_REQUIRE_PACKAGES=required
    )
    return pytest.ExitCode(int(output.split()[-1])), output


def test_gpu_tests_are_collected():
    status, output = pytest_without_packages("-m", "gpu", "--collect-only")
    assert status == pytest.ExitCode.OK, output
    assert len(re.findall(r"^tests/\S+::", output, re.M)) >= 400
    assert "could not import 'dask'" in output


def test_a_test_skips_for_a_package_that_it_needs_only_when_it_runs():
    status, output = pytest_without_packages("tests/profiling/test_commands.py", "-k", "figure")
    assert status == pytest.ExitCode.OK, output
    assert "could not import 'matplotlib'" in output


@pytest.mark.parametrize(
    ("arguments", "package"),
    [
        (["tests/clusters/test_same_model.py"], "dask"),
        (["tests/profiling/test_commands.py", "-k", "figure"], "matplotlib"),
    ],
    ids=["at collection", "at run time"],
)
def test_where_packages_are_required_a_missing_one_fails(arguments, package):
    status, output = pytest_without_packages(*arguments, required="1")
    assert status in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.TESTS_FAILED), output
    assert f"{package} is required" in output
