"""Write the fixtures of a new format version. Run it once, with `tests` on the path."""

from pathlib import Path

import numpy as np

from gpuensemble import save
from gpuensemble.estimators.storage.migrations import FORMAT_VERSION
from support.auto import on_mixed_frame
from support.equality import raw_output
from support.families import FAMILIES, fitted, mixed_frame

folder = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
folder.mkdir()
rows, outputs = mixed_frame(20, seed=1)[0].astype({"shop": int}), {}
rows.to_parquet(folder / "rows.parquet")
for family in [*FAMILIES, "auto"]:
    for task in ("three classes", "value"):
        name = f"{family} {task}".replace(" ", "-")
        model = on_mixed_frame(task) if family == "auto" else fitted(family, task)
        save(model, folder / f"{name}.gpe")
        outputs[name] = raw_output(model, rows)
np.savez_compressed(folder / "outputs.npz", **outputs)
