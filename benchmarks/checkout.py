"""Importing this lets a benchmark, and its children, run from a checkout with no install."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_PACKAGES = [str(ROOT), str(ROOT / "kernels")]

sys.path[1:1] = _PACKAGES
os.environ["PYTHONPATH"] = os.pathsep.join([*_PACKAGES, *filter(None, [os.getenv("PYTHONPATH")])])
