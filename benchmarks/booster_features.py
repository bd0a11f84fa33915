"""Gradient boosting's losses, quantiles and constraints, and the `Hist` classes, beside peers.

`speed` needs no data. `quality` and `hist` read a folder of Parquet files. Settings are matched as
in `boosting.py`, but `hist` leaves both libraries at their defaults.
"""

import argparse
from functools import partial

import joblib
import numpy as np
from sklearn import ensemble, metrics

import checkout  # noqa: F401
import gpuensemble
from contest import score, timed
from problems import from_folder, generated, with_categories


def boosters(options, loss, depth, **matched):
    """Makers of ours, LightGBM's and XGBoost's regressors for one loss."""
    import lightgbm
    import xgboost

    common = {"n_estimators": 100, "learning_rate": 0.1, "min_child_weight": 1.0} | matched
    common |= {"max_depth": depth, "n_jobs": options.threads}
    ours = {"loss": loss, "l2_regularization": 1.0, "device": options.device}
    leaves = {"num_leaves": 2**depth, "min_child_samples": 1, "reg_lambda": 1.0, "verbose": -1}
    bins = {"max_bin": 255, "enable_categorical": True, "reg_lambda": 1.0}
    return {
        "ours": partial(gpuensemble.GradientBoostingRegressor, **ours, **common),
        "LightGBM": partial(lightgbm.LGBMRegressor, objective=loss, **leaves, **common),
        "XGBoost": partial(xgboost.XGBRegressor, objective=f"reg:{loss}", **bins, **common),
    }


def print_times(title, models, X, y, options):
    """The best time of each model, which take turns, and its ratio to that of the first."""
    for model in models.values():
        model.fit(X[:20_000], y[:20_000])  # compiles
    rounds = [[timed(m.fit, X, y)[1] for m in models.values()] for _ in range(options.repeats)]
    for name, seconds in zip(models, best := np.min(rounds, axis=0), strict=True):
        print(f"| {title} | {name} | {seconds:.2f} s | {seconds / best[0]:.2f} |", flush=True)


def speed(options):
    problem = generated(options.rows, "Regressor")
    X, amounts = problem.X, np.exp(problem.y / problem.y.std())
    claims = amounts * (np.random.default_rng(0).random(len(X)) < 0.3)
    print("| job | model | fit | over the first |\n| --- | --- | ---: | ---: |")
    for loss, y in (("tweedie", claims), ("gamma", amounts)):
        models = {name: make() for name, make in boosters(options, loss, 8).items()}
        print_times(loss, models, X, y, options)
    make = boosters(options, "squared_error", 8)["ours"]
    limits = {
        "none": {},
        "interaction_cst, two groups": {"interaction_cst": [range(14)]},
        "interaction_cst, pairwise": {"interaction_cst": "pairwise"},
        "max_features_per_tree": {"max_features_per_tree": 0.7},
        "l1_regularization": {"l1_regularization": 1.0},
    }
    models = {name: make(random_state=0, **each) for name, each in limits.items()}
    print_times("constraints", models, X, problem.y, options)
    for task in ("Classifier", "Regressor"):
        problem, name = generated(options.rows, task), "HistGradientBoosting" + task
        ours = getattr(gpuensemble, name)(n_jobs=options.threads, device=options.device)
        models = {"ours": ours, "scikit-learn": getattr(ensemble, name)()}
        print_times(name, models, problem.X, problem.y, options)


def quality(options):
    names = "california", "car_claims", "king_county"
    houses, cars, sales = map(with_categories, from_folder(options.data, names))
    (original,) = from_folder(options.data, ["car_claims"])
    exposure = cars.X.columns[original.X.columns.get_loc("exposure")]
    offset, test_offset = (np.log(X[exposure].to_numpy()) for X in (cars.X, cars.X_test))
    X, X_test = cars.X.drop(columns=exposure), cars.X_test.drop(columns=exposure)
    # Peers add no start of their own to an offset, so they are given the one that ours finds.
    start = np.log(np.sum(cars.y * np.exp(-offset / 2)) / np.sum(np.exp(offset / 2)))
    print("| data | metric | settings | library | test loss |\n| --- | --- | --- | --- | ---: |")
    for depth, rate in ((2, 0.03), (3, 0.05), (6, 0.1)):
        ours, light, xgb = boosters(options, "tweedie", depth, learning_rate=rate).values()
        found = {
            "ours": ours().fit(X, cars.y, offset=offset).predict(X_test, offset=test_offset),
            "LightGBM": light().fit(X, cars.y, init_score=offset + start).predict(X_test)
            * np.exp(test_offset + start),
            "XGBoost": xgb()
            .fit(X, cars.y, base_margin=offset + start)
            .predict(X_test, base_margin=test_offset + start),
        }
        for name, means in found.items():
            loss = metrics.mean_tweedie_deviance(cars.y_test, means, power=1.5)
            print(f"| car_claims | Tweedie | depth {depth}, rate {rate} | {name} | {loss:.3f} |")
    for depth in (3, 6):
        for name, make in boosters(options, "gamma", depth).items():
            means = make().fit(sales.X, sales.y).predict(sales.X_test)
            loss = metrics.mean_gamma_deviance(sales.y_test, means)
            print(f"| king_county | gamma | depth {depth} | {name} | {loss:.5f} |")
        (ours, light, _), alphas = boosters(options, "quantile", depth).values(), [0.1, 0.5, 0.9]
        found = {
            "ours": ours(alpha=alphas).fit(houses.X, houses.y).predict(houses.X_test).T,
            "LightGBM": [
                light(alpha=a).fit(houses.X, houses.y).predict(houses.X_test) for a in alphas
            ],
        }
        for name, columns in found.items():
            pairs = zip(columns, alphas, strict=True)
            loss = np.mean([metrics.mean_pinball_loss(houses.y_test, c, alpha=a) for c, a in pairs])
            print(f"| california | pinball | depth {depth} | {name} | {loss:.0f} |")


def hist(options):
    print("| data | ours | scikit-learn |\n| --- | ---: | ---: |")
    rows = []
    for problem in map(with_categories, from_folder(options.data, options.sets)):
        kinds = (getattr(m, "HistGradientBoosting" + problem.task) for m in (gpuensemble, ensemble))

        def mean_score(kind, problem=problem):
            fits = (kind(random_state=n).fit(problem.X, problem.y) for n in range(options.repeats))
            return np.mean([score(problem, model.predict(problem.X_test)) for model in fits])

        ours, theirs = kinds
        try:
            peer = mean_score(theirs)
        except ValueError:  # a column has more than 255 levels
            continue
        rows.append((mean_score(ours), peer))
        print(f"| {problem.name} | {rows[-1][0]:.4f} | {peer:.4f} |", flush=True)
    print("| mean | {:.4f} | {:.4f} |".format(*np.mean(rows, axis=0)))


def main():
    jobs = {job.__name__: job for job in (speed, quality, hist)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", nargs="?", help="a folder of Parquet files")
    parser.add_argument("--sets", nargs="+", default=[], help="of those, for `hist`")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    jobs[options.job](options)


if __name__ == "__main__":
    main()
