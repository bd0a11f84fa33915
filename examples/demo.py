"""Run `gpuensemble train` and `compare` on scikit-learn's breast cancer table, with reports."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer

data = load_breast_cancer()
rows = np.column_stack([data.data, data.target_names[data.target]])
with tempfile.TemporaryDirectory() as folder:
    table = Path(folder, "breast-cancer.csv")
    np.savetxt(table, [[*data.feature_names, "diagnosis"], *rows], fmt="%s", delimiter=",")
    for line in (
        ["train", "--out", Path(folder, "model.gpe"), "--report", "demo-model.html"],
        ["compare", "--effort", "fast", "--report", "demo-report.html"],
    ):
        command = [sys.executable, "-m", "gpuensemble", *line, table, "--target", "diagnosis"]
        if status := subprocess.call(command):
            sys.exit(status)
