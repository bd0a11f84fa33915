"""Write the fixtures of a new format version. Run it once, with `tests` on the path."""

from pathlib import Path

import numpy as np

from gpuensemble import save
from gpuensemble.estimators.storage.migrations import FORMAT_VERSION
from support.equality import raw_output
from support.families import FAMILIES, fitted, mixed_frame

folder = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
folder.mkdir()
rows, outputs = mixed_frame(20, seed=1)[0].astype({"shop": int}), {}
rows.to_parquet(folder / "rows.parquet")
for family in FAMILIES:
    for task in ("three classes", "value"):
        name = f"{family} {task}".replace(" ", "-")
        save(fitted(family, task), folder / f"{name}.gpe")
        outputs[name] = raw_output(fitted(family, task), rows)
np.savez_compressed(folder / "outputs.npz", **outputs)
