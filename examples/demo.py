"""Run `gpuensemble compare` on scikit-learn's breast cancer table, and write its report."""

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
    line = ["compare", table, "--target", "diagnosis", "--report", "demo-report.html"]
    sys.exit(subprocess.call([sys.executable, "-m", "gpuensemble", *line]))
