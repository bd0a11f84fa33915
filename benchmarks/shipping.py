"""The size of model files, and how closely ONNX Runtime and Treelite follow our predictions."""

import argparse
import pickle
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import treelite
from sklearn import ensemble

import checkout  # noqa: F401
import gpuensemble
from contest import timed
from problems import as_float32, from_folder

FAMILIES = ("RandomForest", "ExtraTrees", "GradientBoosting")


def largest_relative_error(found, expected):
    expected = expected.reshape(len(found), -1)
    found = found.reshape(len(found), -1)
    expected = expected[:, -found.shape[1] :]  # Treelite may give only the second of two classes
    return np.max(abs(found - expected) / np.maximum(abs(expected), 1e-30))


def measure(family, problem, path):
    model = getattr(gpuensemble, family + problem.task)(random_state=0).fit(problem.X, problem.y)
    expected = getattr(model, "predict_proba", model.predict)(problem.X_test)
    matrix = gpuensemble.to_matrix(model, problem.X_test)
    session = onnxruntime.InferenceSession(gpuensemble.to_onnx(model).SerializeToString())
    outputs = session.run(None, {"X": matrix})
    if len(outputs) > 1 and not np.array_equal(outputs[0], model.predict(problem.X_test)):
        raise SystemExit(f"{problem.name}, {family}: ONNX gave other labels")
    in_treelite = treelite.gtil.predict(gpuensemble.to_treelite(model), matrix)
    errors = (largest_relative_error(output, expected) for output in (outputs[-1], in_treelite))
    (_, saving), (_, loading) = timed(gpuensemble.save, model, path), timed(gpuensemble.load, path)
    size, share = path.stat().st_size, ""
    if family != "GradientBoosting":
        theirs = getattr(ensemble, family + problem.task)(n_jobs=-1, random_state=0)
        share = f"{size / len(pickle.dumps(theirs.fit(as_float32(problem).X, problem.y))):.1%}"
    cells = f"{size / 1e6:.2f}", share, f"{saving:.2f}", f"{loading:.2f}"
    return *cells, *(f"{error:.0e}" for error in errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder of Parquet files")
    parser.add_argument("--only", nargs="+", default=["adult", "california", "letter"])
    options = parser.parse_args()
    print("| data | model | file, MB | of scikit-learn's pickle | save, s | load, s ", end="")
    print("| ONNX | Treelite |\n| --- | --- |" + " ---: |" * 6)
    with tempfile.TemporaryDirectory() as folder:
        for problem in from_folder(options.data, options.only):
            for family in FAMILIES:
                cells = problem.name, family, *measure(family, problem, Path(folder, "model"))
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
