"""AdaBoost's boundary as stumps are added, at two learning rates."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay

from gpuensemble import AdaBoostClassifier

X, y = make_moons(400, noise=0.25, random_state=0)

_, grid = plt.subplots(2, 3, figsize=(11, 6), sharex=True, sharey=True, layout="constrained")
for axes, rate in zip(grid, (1.0, 0.2), strict=True):
    for ax, n_rounds in zip(axes, (3, 20, 200), strict=True):
        model = AdaBoostClassifier(n_estimators=n_rounds, learning_rate=rate, random_state=0)
        DecisionBoundaryDisplay.from_estimator(
            model.fit(X, y), X, response_method="predict", cmap="coolwarm", alpha=0.3, ax=ax
        )
        ax.scatter(*X.T, c=y, cmap="coolwarm", s=8)
        ax.set_title(f"rate {rate}, {n_rounds} stumps: {model.score(X, y):.0%} right")
plt.savefig("adaboost_rates.png")
