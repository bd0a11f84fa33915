"""One deep tree follows the noise. The mean of many has the same bias and less variance."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay

from gpuensemble import BaggingClassifier, DecisionTreeClassifier

X, y = make_moons(400, noise=0.3, random_state=0)
X_test, y_test = make_moons(4000, noise=0.3, random_state=1)
models = {
    "One tree": DecisionTreeClassifier(random_state=0),
    "500 bagged trees": BaggingClassifier(n_estimators=500, max_samples=100, random_state=0),
}

_, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    model.fit(X, y)
    DecisionBoundaryDisplay.from_estimator(
        model, X, response_method="predict", grid_resolution=300, cmap="coolwarm", alpha=0.3, ax=ax
    )
    ax.scatter(*X.T, c=y, cmap="coolwarm", s=10)
    ax.set_title(f"{name}: test accuracy {model.score(X_test, y_test):.3f}")
plt.savefig("bagged_trees.png")
