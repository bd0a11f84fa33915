"""What a fitted estimator holds, and the plain data that a pickle stores for it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuensemble.core.forest import Forest
from gpuensemble.core.table import Bins
from gpuensemble.estimators.shared_levels import shared_levels
from gpuensemble.training.sampling import Sampler


@dataclass(frozen=True, eq=False)
class TreeModel:
    bins: Bins
    forest: Forest
    max_features: int
    draws: list[tuple[Sampler, np.ndarray]]  # for each fit that added trees: how, and their seeds
    #: uint8 [training row] for each statistic, from the other folds; out-of-bag scores need them.
    training_codes: dict[int, np.ndarray] = field(default_factory=dict)

    def to_plain(self) -> dict[str, Any]:
        """Only arrays and built-in types, so that no private class is part of the format."""
        return {
            "bins": self.bins.fields() | {"levels": shared_levels(self.bins)},
            "forest": self.forest.arrays(),
            "max_features": self.max_features,
            "draws": draws_to_plain(self.draws),
            "training_codes": self.training_codes,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "TreeModel":
        draws = draws_from_plain(plain["draws"])
        bins, forest = Bins(**plain["bins"]), Forest(**plain["forest"])
        return cls(bins, forest, plain["max_features"], draws, plain["training_codes"])


def draws_to_plain(draws: list[tuple[Sampler, np.ndarray]]) -> list[dict[str, Any]]:
    return [{"sampler": vars(sampler), "seeds": seeds} for sampler, seeds in draws]


def draws_from_plain(plain: list[dict[str, Any]]) -> list[tuple[Sampler, np.ndarray]]:
    return [(Sampler(**draw["sampler"]), draw["seeds"]) for draw in plain]
