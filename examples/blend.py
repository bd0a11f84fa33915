"""A blend of two layers. Each layer learns from predictions for rows that the last never saw."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import Ridge

import gpuensemble as ge

rng = np.random.default_rng(0)
X, line = rng.uniform(0, 10, (3000, 1)), np.linspace(0, 10, 400)[:, None]
y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 0] + rng.normal(0, 0.4, 3000)
first = [
    ("line", Ridge()),
    ("stumps", ge.GradientBoostingRegressor(max_depth=1, random_state=0)),
    ("deep forest", ge.RandomForestRegressor(random_state=0)),
]
second = [("linear", Ridge()), ("extra", ge.ExtraTreesRegressor(max_depth=6, random_state=0))]
blend = ge.StackingRegressor([first, second], holdout=0.6, random_state=0).fit(X, y)

panels = {
    "First layer": {name: blend.named_estimators_[name].predict(line) for name, _ in first},
    "Second layer": dict(zip(dict(second), blend.transform(line).T, strict=True)),
    "The blend": {"final estimator": blend.predict(line)},
}
_, axes = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
for ax, (title, curves) in zip(axes, panels.items(), strict=True):
    ax.plot(X, y, ".", color="0.85", markersize=3)
    for name, curve in curves.items():
        ax.plot(line, curve, linewidth=1.2, label=name)
    ax.set_title(title)
    ax.legend()
plt.savefig("blend.png")
