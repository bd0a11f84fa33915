"""The fits that GPU benchmarks run, with their targets and the sizes to sweep."""

import sys
from typing import NamedTuple

import checkout
import gpuensemble
from problems import TEST_ROWS, generated

sys.path.append(str(checkout.ROOT / "tests"))

from support.auto import assert_same_ensemble  # noqa: F401
from support.equality import assert_same_bits, assert_same_model, raw_output

#: Values to try in place of the defaults. Each name is a field of `Tuning`.
SIZES = {
    "rounds": {
        "replays": [False],
        "round_chunk_rows": [1024, 2048, 8192],
        "round_blocks": [2, 6],
        "round_histogram_bytes": [20 * 1024],
        "threads": [128],
        "upload_bytes": [2**20, 2**24, 2**40],
    },
    "forests": {
        "small_rows": [0, 16],
        "large_rows": [2048, 16384],
        "chunk_rows": [2048, 16384],
        "split_threads": [96, 128, 256],
        "histogram_bytes": [16 * 1024, 40 * 1024],
        "wide_loads": [False],
        "row_major_features": [0],
    },
    "roots": {
        "chunk_rows": [8192, 16384, 65536],
        "histogram_bytes": [52 * 1024, 100 * 1024],
        "wide_loads": [False],
    },
}
TINY_ROWS = 300
FEW_TREES = 3  # the first round is launched, the second captured and the third replayed


class Job(NamedTuple):
    title: str
    family: str
    task: str
    n_rows: int
    parameters: dict
    sizes: str  # a key of SIZES
    target_seconds: float | None = None  # on an H100, from host float32
    n_trees: int = 100

    def problem(self, tiny):
        n_rows, n_test = (TINY_ROWS, TINY_ROWS) if tiny else (self.n_rows, TEST_ROWS)
        return generated(n_rows, self.task, n_test)

    def model(self, device, n_trees=None):
        kind, n_trees = getattr(gpuensemble, self.family + self.task), n_trees or self.n_trees
        return kind(n_estimators=n_trees, device=device, random_state=0, **self.parameters)


_BOOSTING = "GradientBoosting", "Classifier", 1_000_000
_FOREST = "RandomForest", "Classifier"
_LEAF_WISE = {"max_depth": None, "max_leaf_nodes": 255}
_ROOT = {"max_depth": 1, "max_features": None}
JOBS = {
    "gradient": Job("gradient boosting, depth 6", *_BOOSTING, {"max_depth": 6}, "rounds", 0.2),
    "leaves": Job("gradient boosting, 255 leaves", *_BOOSTING, _LEAF_WISE, "rounds", 1.0),
    "adaboost": Job("AdaBoost stumps", "AdaBoost", "Classifier", 1_000_000, {}, "rounds", 0.2, 500),
    "regression": Job(
        "regression forest", "RandomForest", "Regressor", 200_000, {}, "forests", 0.6
    ),
    "extra-trees": Job("Extra-Trees", "ExtraTrees", "Classifier", 200_000, {}, "forests"),
    "full": Job("random forest, full depth", *_FOREST, 200_000, {}, "forests"),
    "depth-16": Job(
        "random forest, depth 16", *_FOREST, 1_000_000, {"max_depth": 16}, "forests", 0.3
    ),
    "root": Job("random forest, roots only", *_FOREST, 1_000_000, _ROOT, "roots"),
}


def require_same(on_gpu, on_cpu, X):
    """Bins, trees, scores and the outputs for these rows, bit for bit."""
    assert_same_model(on_gpu, on_cpu)
    assert_same_bits(raw_output(on_gpu, X), raw_output(on_cpu, X), "outputs")
