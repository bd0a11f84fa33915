"""For each job, a short fit that must equal the CPU's, then one timing beside its target."""

import argparse
import importlib.util
import json
import traceback

import numpy as np
from sklearn import model_selection

import checkout  # noqa: F401
import gpuensemble
from gpu_clock import best_seconds, is_simulated, milliseconds, speed_up_against, time_against
from gpu_jobs import FEW_TREES, JOBS, assert_same_bits, assert_same_ensemble, require_same
from problems import generated
from step_runner import result

LANES = JOBS["gradient"]._replace(n_rows=100_000)
LANES_GRID = {"max_depth": [4, 6], "learning_rate": [0.02, 0.05, 0.1, 0.15, 0.2, 0.3]}
LANES_TARGET = 10
AUTO_ROWS, AUTO_COMPARED_ROWS, AUTO_TINY_ROWS = 100_000, 2000, 12


def search(device, n_trees, tiny, module=gpuensemble.model_selection, scoring=None):
    """Twelve candidates of one length on five folds, so that batching is all that differs."""
    grid, n_folds = ({"max_depth": [4, 6]}, 2) if tiny else (LANES_GRID, 5)
    options = {"cv": n_folds, "refit": False, "error_score": "raise", "scoring": scoring}
    return module.GridSearchCV(LANES.model(device, n_trees), grid, **options)


def lane_scores(device, tiny):
    """Log losses, which unlike accuracies show a small change in a leaf's value."""
    problem = LANES.problem(tiny)
    done = search(device, FEW_TREES, tiny, scoring="neg_log_loss").fit(problem.X, problem.y)
    return np.ravel([done.cv_results_[f"split{fold}_test_score"] for fold in range(done.n_splits_)])


def check_lanes(tiny):
    problem, n_trees = LANES.problem(tiny), FEW_TREES if tiny else LANES.n_trees
    data, scores = (problem.X, problem.y), lane_scores("cuda", tiny)
    assert_same_bits(scores, lane_scores("cpu", tiny), "scores")
    result(f"{len(scores)} lanes, {problem.name}: {FEW_TREES} rounds score as on the CPU")
    LANES.model("cuda", FEW_TREES).fit(*data).predict(problem.X_test)  # loads the loop's kernels
    fused = best_seconds(search("cuda", n_trees, tiny).fit, *data, repeats=2)
    loop = best_seconds(search("cuda", n_trees, tiny, model_selection).fit, *data, repeats=1)
    outcome = speed_up_against(fused, loop, None if tiny else LANES_TARGET)
    result(f"{len(scores)} lanes of {n_trees} rounds, beside our own loop: {outcome}")


def small_auto(task, device, tiny):
    problem = generated(AUTO_TINY_ROWS if tiny else AUTO_COMPARED_ROWS, task, 1)
    model = getattr(gpuensemble, "AutoEnsemble" + task)("fast", device=device, random_state=0)
    return model.set_params(cv=2 if tiny else None).fit(problem.X, problem.y)


def check_auto(tiny):
    for task in ("Classifier",) if tiny else ("Classifier", "Regressor"):
        model = small_auto(task, "cuda", tiny)
        assert_same_ensemble(model, small_auto(task, "cpu", tiny))
        result(f"{type(model).__name__}: a small fit equals the CPU's")
        problem = generated(AUTO_ROWS, task, 1)
        for effort in () if tiny else ("fast", "balanced"):
            model.set_params(effort=effort)
            outcome = time_against(best_seconds(model.fit, problem.X, problem.y, repeats=1), None)
            result(f"{type(model).__name__}, {effort}, {problem.name}: {outcome}")


def time_xgboost(job, problem, n_trees):
    if is_simulated() or not importlib.util.find_spec("xgboost"):
        return
    import xgboost

    if not xgboost.build_info()["USE_CUDA"]:
        print("XGBoost is built without CUDA, so it is not timed")
        return
    n_leaves = job.parameters.get("max_leaf_nodes")
    shape = {"max_depth": job.parameters["max_depth"] or 0, "max_leaves": n_leaves or 0}
    shape["grow_policy"] = "lossguide" if n_leaves else "depthwise"
    peer = xgboost.XGBClassifier(
        n_estimators=n_trees, learning_rate=0.1, max_bin=255, device="cuda", **shape
    )
    seconds = best_seconds(peer.fit, problem.X, problem.y, repeats=2)
    # It falls back to the CPU with no more than a warning.
    used = json.loads(peer.get_booster().save_config())["learner"]["generic_param"]["device"]
    outcome = milliseconds(seconds) if used.startswith("cuda") else "it could not use the GPU"
    result(f"{job.title}, XGBoost {xgboost.__version__} on the GPU: {outcome}")


def check_job(job, tiny):
    problem, n_trees = job.problem(tiny), FEW_TREES if tiny else job.n_trees
    data = problem.X, problem.y
    on_gpu, on_cpu = (job.model(device, FEW_TREES).fit(*data) for device in ("cuda", "cpu"))
    require_same(on_gpu, on_cpu, problem.X_test)
    result(f"{job.title}, {problem.name}: {FEW_TREES} trees equal the CPU's")
    model = job.model("cuda", n_trees)
    outcome = time_against(best_seconds(model.fit, *data), None if tiny else job.target_seconds)
    # Counted, since a fit that stops early would meet any target.
    result(f"{job.title}, {len(model.estimators_)} trees: {outcome}")
    if job.family == "GradientBoosting":
        time_xgboost(job, problem, n_trees)


def main():
    checks = {"lanes": check_lanes, "auto": check_auto}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=[*JOBS, *checks])
    parser.add_argument("--tiny", action="store_true", help="few rows and trees")
    options, failed = parser.parse_args(), []
    for name in options.jobs:
        try:
            checks[name](options.tiny) if name in checks else check_job(JOBS[name], options.tiny)
        except AssertionError:
            traceback.print_exc()
            result(f"{name}: CUDA and the CPU DIFFER")
            failed.append(name)
    return bool(failed)


if __name__ == "__main__":
    raise SystemExit(main())
