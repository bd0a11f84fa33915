"""Pricing made-up motor policies: Tweedie loss, an exposure as the offset, and constraints."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance

from gpuensemble import HistGradientBoostingRegressor, plots
from gpuensemble.model_selection import holdout_split

rng, n_policies = np.random.default_rng(0), 60_000
policies = pd.DataFrame(
    {
        "driver_age": rng.integers(18, 85, n_policies),
        "car_value": rng.lognormal(9.6, 0.5, n_policies),
        "area": rng.choice(["city", "town", "country"], n_policies),
        "exposure": rng.uniform(0.05, 1, n_policies),  # the part of a year that it was in force
    }
)
claims_a_year = 0.1 + 0.4 * np.exp((18 - policies["driver_age"]) / 8)
claims_a_year *= policies["area"].map({"city": 1.5, "town": 1.0, "country": 0.7})
n_claims = rng.poisson(claims_a_year * policies["exposure"])
cost = rng.gamma(2 * n_claims, policies["car_value"] / 20)  # zero for most policies

X, X_test, y, y_test = holdout_split(policies, cost, random_state=0)
exposure, test_exposure = X.pop("exposure"), X_test.pop("exposure")
model = HistGradientBoostingRegressor(
    loss="tweedie",
    power=1.5,
    max_iter=500,
    max_leaf_nodes=6,
    min_samples_leaf=200,
    monotonic_cst={"car_value": 1},  # a dearer car never costs less to insure
    interaction_cst="no_interactions",  # so the premium is a product of one factor for each column
    random_state=0,
).fit(X, y, offset=np.log(exposure))

predicted = model.predict(X_test, offset=np.log(test_exposure))
flat_rate = y.sum() / exposure.sum() * test_exposure
for name, means in (("one rate for all", flat_rate), ("the model", predicted)):
    print(f"Deviance of {name}: {mean_tweedie_deviance(y_test, means, power=1.5):.2f}")

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plots.plot_learning_curve(model, ax=left)
premium = model.predict(X_test, offset=0)  # for a whole year
totals = pd.DataFrame({"paid": y_test, "predicted": predicted, "years": test_exposure})
by_tenth = totals.groupby(pd.qcut(premium, 10, labels=False, duplicates="drop") + 1).sum()
by_tenth[["paid", "predicted"]].div(by_tenth["years"], axis=0).plot(ax=right, marker="o")
right.set(xlabel="tenth of the test policies, by premium", ylabel="cost for each year insured")
plt.savefig("insurance.png")
