"""The plain data that pickles and model files store for fitted trees."""

from typing import Any

import numpy as np

from gpuensemble.core.forest import Forest
from gpuensemble.core.model import FittedTrees
from gpuensemble.core.table import Bins
from gpuensemble.estimators.storage.shared_levels import shared_levels
from gpuensemble.training.sampling import Sampler

#: The stored attributes that list an ensemble's fitted members.
MEMBER_LISTS = ("_members", "estimators_", "named_estimators_")


def trees_to_plain(model: FittedTrees) -> dict[str, Any]:
    """Only arrays and built-in types, so that no private class is part of the format.

    Boosted estimators store the trees' weights and the baseline among their attributes.
    """
    return {
        "bins": model.bins.fields() | {"levels": shared_levels(model.bins)},
        "forest": model.forest.arrays(),
        "max_features": model.max_features,
        "draws": draws_to_plain(model.draws),
        "training_codes": model.training_codes,
    }


def trees_from_plain(plain: dict[str, Any]) -> FittedTrees:
    draws = draws_from_plain(plain["draws"])
    bins, forest = Bins(**plain["bins"]), Forest(**plain["forest"])
    return FittedTrees(forest, bins, plain["max_features"], draws, plain["training_codes"])


def draws_to_plain(draws: list[tuple[Sampler, np.ndarray]]) -> list[dict[str, Any]]:
    return [{"sampler": vars(sampler), "seeds": seeds} for sampler, seeds in draws]


def draws_from_plain(plain: list[dict[str, Any]]) -> list[tuple[Sampler, np.ndarray]]:
    return [(Sampler(**draw["sampler"]), draw["seeds"]) for draw in plain]
