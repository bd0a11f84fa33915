"""What a boosted fit's progress bar says of the held-out rows."""

import math
from collections.abc import Callable
from typing import Any


class Progress:
    """Shows the latest score and the best round. Of several lanes, the mean and the last."""

    def __init__(self, show: Callable[[str], object], scoring: Any, n_earlier: int) -> None:
        self._show, self._n_earlier = show, n_earlier
        self._is_loss = isinstance(scoring, str) and scoring == "loss"
        self._latest: dict[
            int, tuple[int, float, int]
        ] = {}  # scores seen, the last, the best's place

    def update(self, lane: int, scores: list[float]) -> None:
        """Take all of a lane's scores so far, of which higher is better."""
        n_seen, _, best = self._latest.get(lane, (0, 0.0, 0))
        if len(scores) <= n_seen:  # its batch has started again
            n_seen, best = 0, 0
        best = max([best, *range(n_seen, len(scores))], key=scores.__getitem__)
        self._latest[lane] = len(scores), scores[-1], best
        _, latest, places = zip(*self._latest.copy().values(), strict=True)
        if not math.isnan(mean := sum(latest) / len(latest)):
            text = f"loss {-mean:.5g}" if self._is_loss else f"score {mean:.5g}"
            self._show(f"validation {text}, best round {self._n_earlier + max(places) + 1}")
