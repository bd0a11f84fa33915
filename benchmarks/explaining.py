"""SHAP values beside XGBoost, LightGBM and the `shap` package, on equally many threads."""

import argparse
from functools import partial

import joblib
import numpy as np

import checkout  # noqa: F401
import gpuensemble
from booster_features import boosters
from gpuensemble.inspection import shap_values
from overheads import best_times
from problems import generated


def print_ratios(title, rivals, X, options):
    for explain in rivals.values():
        explain(X[:2])  # compiles
    times = best_times([partial(explain, X) for explain in rivals.values()], options.repeats)
    for name, seconds in zip(rivals, times, strict=True):
        print(f"| {title} | {name} | {seconds:.2f} s | {seconds / times[0]:.1f} |", flush=True)


def boosting(options):
    import xgboost

    problem = generated(100_000, "Regressor")
    makers = boosters(options, "squared_error", 8, n_estimators=500)
    ours = makers["ours"]().fit(problem.X, problem.y)
    light = makers["LightGBM"](objective="l2").fit(problem.X, problem.y)
    extreme = makers["XGBoost"](objective="reg:squarederror").fit(problem.X, problem.y)
    rivals = {
        "ours": partial(shap_values, ours, verbose=0),
        "XGBoost": lambda X: extreme.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True),
        "LightGBM": partial(light.predict, pred_contrib=True),
    }
    print_ratios("500 trees of depth 8", rivals, problem.X_test[: options.rows], options)


def forest(options):
    """The package has one thread, so ours gets one too. Both explain the same trees."""
    import shap

    for task in ("Classifier", "Regressor"):
        problem, kind = generated(10_000, task), getattr(gpuensemble, "RandomForest" + task)
        ours = kind(random_state=0, device=options.device).fit(problem.X, problem.y)
        rivals = {
            "ours": partial(shap_values, ours.set_params(n_jobs=1), verbose=0),
            "shap": shap.TreeExplainer(gpuensemble.to_shap(ours)).shap_values,
        }
        X = problem.X_test[: options.forest_rows].astype(np.float64)
        print_ratios(f"100 full trees, {task.lower()}", rivals, X, options)


def main():
    jobs = {job.__name__: job for job in (boosting, forest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--forest-rows", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    for name in options.only:
        jobs[name](options)


if __name__ == "__main__":
    main()
