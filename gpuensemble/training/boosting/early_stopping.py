"""When a boosted model has stopped improving on its held-out rows."""

import enum
import math
from collections import deque
from collections.abc import Sequence


class ToleranceScale(enum.Enum):
    """What the tolerance is a share of, so that the target's unit does not matter."""

    START = enum.auto()  # the loss of the best constant prediction
    ONE = enum.auto()  # for scores that have no unit
    SCORE = enum.auto()  # the size of the score itself, if nothing is known about it


class EarlyStopping:
    """Stops when no recent round improves on the held-out score, where higher is better."""

    def __init__(
        self, patience: int, tolerance: float, scale: float | None, earlier: Sequence[float]
    ) -> None:
        """Take a tolerance that is a share of `scale`, or if that is None, of each score."""
        self._tolerance, self._scale = tolerance, scale
        known = [-math.inf if math.isnan(score) else score for score in earlier[-patience:]]
        self._recent = deque([-math.inf] * patience + known, patience)

    def stops_at(self, score: float) -> bool:
        """Whether to stop: the score beats none of the rounds just before it by the tolerance."""
        if not score > -math.inf:
            raise ValueError(
                f"Early stopping cannot compare rounds: the validation score is {score}. Check "
                "that the held-out rows suit `scoring`, with every class, and the scale of y."
            )
        scale = abs(score if self._scale is None else self._scale)
        margin = self._tolerance * scale if math.isfinite(scale) else 0.0
        stops = not score - margin > min(self._recent)
        self._recent.append(score)
        return stops
