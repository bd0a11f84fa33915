"""All-reduce: sums, maxima and minima over the processes among which a fit's rows are divided."""

from typing import Any

import numpy as np


class Collective:
    """The processes that hold one table's rows, as seen from one of them.

    All must ask for the same reductions in the same order. This class serves a single process, so
    each method gives back its argument. A cluster overrides `all_reduce`.
    """

    rank = 0  # of this process; the processes' rows follow one another in this order
    size = 1  # the number of processes

    def all_reduce(self, local: Any, operation: np.ufunc) -> Any:
        """Reduce a number or an array from each process. The result is of the same kind."""
        return local

    def sum(self, local: Any) -> Any:
        """The sum of whole numbers, which alone does not depend on their order."""
        return self.all_reduce(local, np.add)

    def max(self, local: Any) -> Any:
        return self.all_reduce(local, np.maximum)

    def min(self, local: Any) -> Any:
        return self.all_reduce(local, np.minimum)

    def exclusive_sum(self, local: Any) -> Any:
        """The sum of an array over the processes that hold earlier rows."""
        return 0


#: For rows that all lie in this process.
LOCAL = Collective()
