"""The plain data that pickles and model files store for fitted trees."""

from typing import Any

import numpy as np

from gpuensemble.core.forest import Forest
from gpuensemble.core.mixture import LevelStatistics, Mixture, member_bins
from gpuensemble.core.model import FittedTrees, Link
from gpuensemble.core.table import Bins
from gpuensemble.estimators.storage.shared_levels import shared_levels
from gpuensemble.estimators.storage.tree_checks import check_statistics
from gpuensemble.training.sampling import Sampler

#: The stored attributes that list an ensemble's fitted members.
MEMBER_LISTS = ("_members", "estimators_", "named_estimators_")
_MEMBER_FIELDS = ("max_features", "combination", "tree_weights", "baseline")


def trees_to_plain(model: FittedTrees | Mixture) -> dict[str, Any]:
    """Only arrays and built-in types, so that no private class is part of the format.

    Boosted estimators store the trees' weights and the baseline among their attributes.
    """
    bins = model.bins.fields() | {"levels": shared_levels(model.bins)}
    if isinstance(model, Mixture):
        return {
            "bins": bins,
            "statistics": [each._asdict() for each in model.statistics],
            "members": list(map(_member_to_plain, model.members)),
            "weights": model.weights,
        }
    return {
        "bins": bins,
        "forest": model.forest.arrays(),
        "max_features": model.max_features,
        "draws": draws_to_plain(model.draws),
        "training_codes": model.training_codes,
    }


def _member_to_plain(member: FittedTrees) -> dict[str, Any]:
    found = {name: getattr(member, name) for name in _MEMBER_FIELDS}
    return found | {"forest": member.forest.arrays(), "link": member.link.inverse}


def _mixture_from_plain(plain: dict[str, Any]) -> Mixture:
    bins, statistics = Bins(**plain["bins"]), [LevelStatistics(**s) for s in plain["statistics"]]
    check_statistics(statistics, bins)  # before their sizes are relied on
    shared = member_bins(bins, statistics)
    members = [
        FittedTrees(
            Forest(**member["forest"]), shared, link=Link(member["link"]),
            **{name: member[name] for name in _MEMBER_FIELDS},
        )
        for member in plain["members"]
    ]  # fmt: skip
    return Mixture(bins, statistics, members, plain["weights"])


def trees_from_plain(plain: dict[str, Any]) -> Any:
    if "members" in plain:
        return _mixture_from_plain(plain)
    draws = draws_from_plain(plain["draws"])
    bins, forest = Bins(**plain["bins"]), Forest(**plain["forest"])
    return FittedTrees(forest, bins, plain["max_features"], draws, plain["training_codes"])


def draws_to_plain(draws: list[tuple[Sampler, np.ndarray]]) -> list[dict[str, Any]]:
    return [{"sampler": vars(sampler), "seeds": seeds} for sampler, seeds in draws]


def draws_from_plain(plain: list[dict[str, Any]]) -> list[tuple[Sampler, np.ndarray]]:
    return [(Sampler(**draw["sampler"]), draw["seeds"]) for draw in plain]
