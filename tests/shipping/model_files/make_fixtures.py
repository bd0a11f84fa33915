"""Write the fixtures of a new format version. Run it once, with `tests` on the path."""

from pathlib import Path

import numpy as np

import gpuensemble
from gpuensemble.estimators.storage.migrations import FORMAT_VERSION
from support.auto import on_mixed_frame
from support.equality import every_output
from support.families import FAMILIES, fitted, mixed_frame, problem

folder = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
folder.mkdir()
rows, outputs = mixed_frame(20, seed=1)[0].astype({"shop": int}), {}
rows.to_parquet(folder / "rows.parquet")
models = {
    f"{family} {task}": on_mixed_frame(task) if family == "auto" else fitted(family, task)
    for family in [*FAMILIES, "auto"]
    for task in ("three classes", "value")
}
X, y = problem("value")
for name, model in {
    "quantile forest": gpuensemble.QuantileForestRegressor(3),
    "isolation forest": gpuensemble.IsolationForest(n_estimators=3, max_features=4),
    "embedding": gpuensemble.RandomTreesEmbedding(3),
    "extra-tree value": gpuensemble.ExtraTreeRegressor(max_depth=4),
    "extra-tree two classes": gpuensemble.ExtraTreeClassifier(max_depth=4),
}.items():
    target = y > 0 if "classes" in name else y
    models[name] = model.set_params(random_state=0).fit(X, target, np.arange(len(y)) % 3)
for title, model in models.items():
    name = title.replace(" ", "-")
    gpuensemble.save(model, folder / f"{name}.gpe")
    outputs[name] = every_output(model, rows)
np.savez_compressed(folder / "outputs.npz", **outputs)
