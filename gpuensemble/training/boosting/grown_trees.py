"""A boosting lane's trees, kept in the pieces in which they came until some are asked for."""

from threading import Lock

from gpuensemble.core.forest import Forest, joined


class GrownTrees:
    """A lane's trees so far."""

    def __init__(self, n_raw: int) -> None:
        self._pieces: list[list[Forest]] = [[] for _ in range(n_raw)]
        self.n_rounds = 0
        self._lock = Lock()  # a callback may hand its model to threads

    def add(self, by_raw: list[Forest]) -> None:
        with self._lock:
            for pieces, trees in zip(self._pieces, by_raw, strict=True):
                pieces.append(trees)
            self.n_rounds += len(by_raw[0])

    def rounds(self, first: int, end: int) -> Forest:
        """The trees of rounds [first, end), by raw prediction and then by round."""
        by_raw = []
        with self._lock:
            for pieces in self._pieces:
                n_pieces = n_trees = 0
                while n_trees < self.n_rounds - first:
                    n_pieces += 1
                    n_trees += len(pieces[-n_pieces])
                pieces[-n_pieces:] = [joined(pieces[-n_pieces:], n_trees)]
                skipped = self.n_rounds - n_trees
                by_raw.append(pieces[-1].part(first - skipped, end - skipped))
        return joined(by_raw, (end - first) * len(by_raw))
