"""Each tree of gradient boosting is fitted to what the earlier ones left unexplained."""

import matplotlib.pyplot as plt
import numpy as np

from gpuensemble import GradientBoostingRegressor

rng = np.random.default_rng(0)
X, line = rng.uniform(-0.5, 0.5, (120, 1)), np.linspace(-0.5, 0.5, 500)[:, None]
y = 3 * X[:, 0] ** 2 + rng.normal(0, 0.05, 120)
model = GradientBoostingRegressor(n_estimators=3, max_depth=2, learning_rate=1, init="zero")
model.fit(X, y)

_, grid = plt.subplots(3, 2, figsize=(9, 8), sharex=True, layout="constrained")
residuals, stages = y, list(model.staged_predict(line))
for number, ((left, right), (tree,)) in enumerate(zip(grid, model.estimators_, strict=True), 1):
    left.plot(X, residuals, ".", color="0.5")
    left.plot(line, tree.predict(line), "C2")
    left.set_title(f"Tree {number}, and the residuals that it sees")
    right.plot(X, y, ".", color="0.5")
    right.plot(line, stages[number - 1], "C3")
    right.set_title(f"The sum after round {number}")
    residuals = residuals - tree.predict(X)
plt.savefig("residuals.png")
