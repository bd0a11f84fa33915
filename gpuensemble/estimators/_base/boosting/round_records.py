"""What a gradient-boosting model records of each round: its rate and its scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuensemble.training.boosting.rounds import RoundLosses
from gpuensemble.training.boosting.train import BoostingLane

#: The fitted attributes of `GradientBoosting*`. The records also have "train_scores", which are
#: on the scale of the held-out ones, and "first_scores", of both kinds before the first round.
SCORES = ("train_score_", "validation_score_", "oob_scores_", "oob_improvement_", "oob_score_")


class _GrowingArray:
    """An array that can be appended to. Its views never change, so they need no copy."""

    def __init__(self, values: np.ndarray) -> None:
        self._room, self._length = np.array(values, np.float64), len(values)

    def extend(self, values: Sequence[float] | np.ndarray) -> None:
        end = self._length + len(values)
        if end > len(self._room):
            self._room = np.resize(self._room, 2 * end)
        self._room[self._length : end], self._length = values, end

    def view(self) -> np.ndarray:
        view = self._room[: self._length]
        view.flags.writeable = False
        return view


class RoundRecords:
    """The rate and the scores of every round so far, which become fitted attributes."""

    def __init__(self, earlier: dict[str, Any], lane: BoostingLane) -> None:
        """`earlier` has the scores of the model that the lane adds to.

        Its scores of rounds that it did not keep give way to those of the new rounds.
        """
        n_earlier, subsamples = lane.start.n_rounds, lane.params.subsample < 1
        self._applies = {
            "train_score_": True,
            "train_scores": True,
            "validation_score_": lane.held_out is not None,
            "oob_scores_": subsamples,
            "oob_improvement_": subsamples,
        }
        self._scores = {
            name: _GrowingArray(earlier.get(name, np.full(n_earlier, np.nan))[:n_earlier])
            for name, applies in self._applies.items()
            if applies or name in earlier
        }
        self.rates, self._rate = _GrowingArray(lane.start.tree_weights), lane.params.rate
        self._last_out_of_bag = earlier.get("oob_score_", np.nan)
        self._first_scores = earlier.get("first_scores")
        self._n_losses = self._n_scores = 0

    def catch_up(self, losses: list[RoundLosses], scores: list[float], first: RoundLosses) -> None:
        """Add the rounds that are new, given all that the lane has so far."""
        if not self._n_losses and np.isnan(self._last_out_of_bag):
            self._last_out_of_bag = first.out_of_bag
        if self._first_scores is None:
            self._first_scores = np.array([first.train_score, first.held_out])
        new = losses[self._n_losses :]
        out_of_bag = np.array([self._last_out_of_bag, *(loss.out_of_bag for loss in new)])
        with np.errstate(invalid="ignore"):
            added: dict[str, Any] = {
                "train_score_": [loss.in_bag for loss in new],
                "train_scores": [loss.train_score for loss in new],
                "validation_score_": scores[self._n_scores :],
                "oob_scores_": out_of_bag[1:],
                "oob_improvement_": out_of_bag[:-1] - out_of_bag[1:],
            }
        for name, values in self._scores.items():
            values.extend(added[name] if self._applies[name] else [np.nan] * len(new))
        self.rates.extend([self._rate] * len(new))
        self._n_losses, self._n_scores = len(losses), len(scores)
        self._last_out_of_bag = out_of_bag[-1]

    def scores(self, n_kept: int) -> dict[str, Any]:
        """The scores of a model of the first `n_kept` rounds, as read-only views."""
        found: dict[str, Any] = {name: values.view() for name, values in self._scores.items()}
        if n_kept and "oob_scores_" in found:
            found["oob_score_"] = found["oob_scores_"][n_kept - 1]
        return found | {"first_scores": self._first_scores}
