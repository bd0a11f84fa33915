"""AutoEnsemble beside CatBoost, LightGBM and XGBoost at their defaults, and AutoGluon's trees.

It reads a folder of Parquet files. The loss is log loss or RMSE on the test rows, and the time is
that of the fit. Means are geometric, of ratios to CatBoost. AutoGluon gets the time that
effort="best" took.
"""

import argparse
import json
import tempfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn import metrics

import checkout  # noqa: F401
import gpuensemble
from contest import timed
from problems import from_folder, with_categories

EFFORTS = ["fast", "balanced", "best"]
PEERS = ["CatBoost", "LightGBM", "XGBoost"]
TREE_MODELS = ["GBM", "CAT", "XGB", "RF", "XT"]  # by AutoGluon's names


def loss_of(problem, predicted):
    if problem.task == "Regressor":
        return metrics.root_mean_squared_error(problem.y_test, predicted)
    return metrics.log_loss(problem.y_test, predicted, labels=np.unique(problem.y))


def measured(model, problem):
    _, seconds = timed(model.fit, problem.X, problem.y)
    classifies = problem.task == "Classifier"
    predicted = (model.predict_proba if classifies else model.predict)(problem.X_test)
    result = {"loss": loss_of(problem, predicted), "seconds": seconds}
    if classifies and predicted.shape[1] == 2:
        result["AUC"] = metrics.roc_auc_score(problem.y_test, predicted[:, 1])
    return result | ({"out of fold": -model.oof_score_} if hasattr(model, "oof_score_") else {})


def ours(effort, problem, options):
    kind = getattr(gpuensemble, "AutoEnsemble" + problem.task)
    model = kind(effort=effort, device=options.device, n_jobs=options.threads, random_state=0)
    few = np.random.default_rng(0).permutation(len(problem.y))[:300]
    model.fit(problem.X.iloc[few], problem.y[few]).predict(problem.X_test)  # compiles
    return measured(model, problem)


def peer(name, problem, options):
    problem = with_categories(problem)
    if name == "LightGBM":
        import lightgbm

        model = getattr(lightgbm, "LGBM" + problem.task)(n_jobs=options.threads, verbose=-1)
    elif name == "XGBoost":
        import xgboost

        kind = getattr(xgboost, "XGB" + problem.task)
        model = kind(n_jobs=options.threads, enable_categorical=True)
    else:
        import catboost

        named = list(problem.X.select_dtypes("category"))
        X, X_test = (
            X.assign(**{column: X[column].cat.codes for column in named})  # it takes no NaN there
            for X in (problem.X, problem.X_test)
        )
        problem = problem._replace(X=X, X_test=X_test)
        model = getattr(catboost, "CatBoost" + problem.task)(
            cat_features=named, thread_count=options.threads, verbose=0, allow_writing_files=False
        )
    return measured(model, problem)


def autogluon(problem, seconds, options):
    from autogluon.tabular import TabularPredictor

    problem, classifies = with_categories(problem), problem.task == "Classifier"
    task = {"eval_metric": "log_loss"} if classifies else {"problem_type": "regression"}
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor(
            "target", path=folder, verbosity=0, learner_kwargs={"label_count_threshold": 1}, **task
        )
        _, taken = timed(
            lambda: predictor.fit(
                problem.X.assign(target=problem.y),
                time_limit=seconds,
                included_model_types=TREE_MODELS,
                num_bag_folds=5,
                num_cpus=options.threads,
                ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
            )
        )
        predicted = (predictor.predict_proba if classifies else predictor.predict)(problem.X_test)
    return {"loss": loss_of(problem, predicted.to_numpy(float)), "seconds": taken}


def print_tables(results):
    table = pd.DataFrame(
        {(data, name): found for data, row in results.items() for name, found in row.items()}
    ).T
    losses, seconds = (table[column].unstack() for column in ("loss", "seconds"))
    names = [name for name in [*EFFORTS, "AutoGluon", *PEERS[1:]] if name in losses]
    loss, time = (each[names].div(each["CatBoost"], axis=0) for each in (losses, seconds))
    print("| data | CatBoost: loss, time | " + " | ".join(names) + " |")
    print("| --- |" + " ---: |" * (1 + len(names)))
    for data in loss.index:
        cells = (f"{loss.at[data, name]:.3f}, {time.at[data, name]:.2f}" for name in names)
        base = f"{losses.at[data, 'CatBoost']:.4g}, {seconds.at[data, 'CatBoost']:.1f} s"
        print(f"| {data} | {base} | " + " | ".join(cells) + " |")
    print("\n| model | sets | loss | time | ahead on | worst | out of fold over test |")
    print("| --- |" + " ---: |" * 6)
    for name in names:
        ratios, own = loss[name].dropna(), table.xs(name, level=1)
        honesty = own.get("out of fold", own["loss"] * np.nan) / own["loss"]
        means = [np.exp(np.log(each).mean()) for each in (ratios, time[name], honesty)]
        print(
            f"| {name} | {len(ratios)} | {means[0]:.3f} | {means[1]:.2f} | {(ratios < 1).sum()} "
            f"| {ratios.max():.3f} | {means[2]:.3f} |"
        )
    if "AutoGluon" in names:
        ratios = (losses["best"] / losses["AutoGluon"]).dropna()
        print(f"\nbest over AutoGluon, on {len(ratios)} sets: {np.exp(np.log(ratios).mean()):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder of Parquet files")
    parser.add_argument("--sets", nargs="+", default=[], help="default: all but fashion_mnist")
    names = [*PEERS, *EFFORTS]
    parser.add_argument("--models", nargs="*", choices=[*names, "AutoGluon"], default=names)
    parser.add_argument("--results", type=Path, help="a JSON file of results to add to")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    options = parser.parse_args()
    is_kept = options.results and options.results.exists()
    results = json.loads(options.results.read_text()) if is_kept else {}
    for problem in from_folder(options.data, options.sets):
        if problem.name == "fashion_mnist" and not options.sets:
            continue
        row = results.setdefault(problem.name, {})
        for name in options.models:
            if name == "AutoGluon":
                row[name] = autogluon(problem, row["best"]["seconds"], options)
            else:
                row[name] = (ours if name in EFFORTS else peer)(name, problem, options)
            print(
                problem.name, name, {key: round(v, 4) for key, v in row[name].items()}, flush=True
            )
            if options.results:
                options.results.write_text(json.dumps(results))
    if all("CatBoost" in row for row in results.values()):
        print_tables(results)


if __name__ == "__main__":
    main()
