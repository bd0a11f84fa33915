"""Tables whose category columns have many or thin levels."""

import numpy as np
import pandas as pd

from support.families import TASKS
from support.members import NAMES
from support.problems import classes_of

SIZES = pd.CategoricalDtype(["tiny", "small", "medium", "large", "huge", "giant"], ordered=True)
EFFECTS = np.random.default_rng(7).normal(size=5000)


def named(prefix, numbers):
    return np.array([f"{prefix} {number}" for number in numbers], object)


def problem(task, n_rows=1200, seed=0, shift=0):
    """Shops and brands matter, and so does a missing shop. Clerks and orders are noise.

    `shift` brings new shops, brands, towns and prices.
    """
    rng = np.random.default_rng(seed)
    shop, brand, town = (rng.integers(0, n, n_rows) + shift for n in (300, 30, 5))
    size, price = rng.choice([0, 2, 3, 5], n_rows), rng.random(n_rows) * (1 + shift)
    is_online = rng.random(n_rows) < 0.05
    X = pd.DataFrame(
        {
            "shop": np.where(is_online, None, named("shop", shop)),
            "price": price,
            "clerk": named("clerk", rng.integers(0, 100, n_rows)),
            "town": named("town", town),
            "brand": pd.Categorical(3 * brand),
            "size": pd.Categorical.from_codes(size, dtype=SIZES),
            "order": named(f"order {seed}", range(n_rows)),
        }
    )
    signal = 2 * np.where(is_online, 2, EFFECTS[shop]) + EFFECTS[1000 + brand] + town % 2
    signal += size / 3 + np.sin(price) + rng.normal(scale=0.3, size=n_rows)
    return X, signal if task == "value" else NAMES[classes_of(signal, TASKS.index(task) + 2)]


def new_rows(n_rows=300):
    """With names that `problem` lacks, and gaps where it has none."""
    X, _ = problem("value", n_rows, seed=5, shift=3)
    X.loc[::9, ["town", "brand", "size"]] = None
    X.loc[1::9, "size"] = "small"
    return X
