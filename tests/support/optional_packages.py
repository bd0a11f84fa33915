"""Packages without which tests skip, and a way to run as if they were not installed."""

import re
import sys
from importlib.machinery import PathFinder

#: `make test` installs these, so there a test may not skip for want of one.
INSTALLED_FOR_TESTS = (
    *(
        "dask",
        "distributed",
        "openpyxl",
        "python_calamine",
        "webencodings",
        "matplotlib",
        "mkdocs",
        "onnx",
        "onnxruntime",
    ),
    *("polars", "pyarrow", "shap", "treelite"),
)
PEERS = ("cuml", "lightgbm", "sklearnex", "xgboost")


def missing_package(reason):
    """Which of ours `pytest.importorskip` names in a reason to skip, if any."""
    match = re.search(r"could not import '(\w+)", reason)
    return match[1] if match and match[1] in INSTALLED_FOR_TESTS else None


def hide(names):
    """From here on, this process cannot find these packages.

    A None in `sys.modules` would not do: libraries look there for data frames' classes.
    """

    class Finder(PathFinder):
        @classmethod
        def find_spec(cls, name, path=None, target=None):
            return None if name in names else super().find_spec(name, path, target)

    sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
