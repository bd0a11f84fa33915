"""From JSON and arrays to an estimator. Any exception means that the file is damaged."""

import datetime
import functools
import inspect
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from gpuensemble.core.table import Levels
from gpuensemble.estimators.storage.estimator_checks import check_estimator, check_replaces_nothing
from gpuensemble.estimators.storage.migrations import migrated
from gpuensemble.estimators.storage.tree_checks import CodeRanges, require
from gpuensemble.io import level_tables
from gpuensemble.io.archive import Archive
from gpuensemble.io.classes import OTHERS, OURS

# Of estimators within one; members that share members could otherwise cost 2^n.
_FREE_USES, _USES_PER_ENTRY = 10_000, 32
_MERSENNE_WORDS = 624


class Decoder:
    """Rebuilds the estimators of one model file, and checks each before the next may use it."""

    def __init__(self, archive: Archive, version: int) -> None:
        self._archive, self._version = archive, version
        self._estimators: list[Any] = []
        self._uses: list[int] = []  # of estimators, within each
        self._by_tag: dict[str, Callable[[Any], Any]] = {
            "float": float,
            "decimal": Decimal,
            "bytes": bytes.fromhex,
            "date": datetime.date.fromisoformat,
            "datetime": datetime.datetime.fromisoformat,
            "array": archive.array,
            "scalar": functools.cache(lambda number: archive.array(number)[()]),
            "levels": functools.cache(self._levels),
            "objects": lambda items: np.fromiter(self._each(items), object),
            "tuple": lambda items: tuple(self._each(items)),
            "set": lambda items: set(self._each(items)),
            "dict": lambda pairs: dict(self._each(pairs)),
            "bunch": lambda pairs: Bunch(**dict(self._each(pairs))),
            "random_state": self._generator,
            "estimator": self._earlier_estimator,
            "other": lambda parts: self._other(*parts),
        }

    def last_of(self, entries: list[dict[str, Any]]) -> Any:
        most_uses = _FREE_USES + _USES_PER_ENTRY * len(entries)
        code_ranges: CodeRanges = {}
        for entry in entries:
            require(entry["class"] in OURS, f"{entry['class']!r} is no estimator of gpuensemble")
            kind = OURS[entry["class"]]
            self._uses.append(1)
            attributes = self._attributes(entry["attributes"])
            require(self._uses[-1] <= most_uses, "it is nested too deeply")
            estimator, model = object.__new__(kind), self._decoded(entry["model"])
            state = {"format": self._version, "attributes": attributes, "model": model}
            state = migrated(kind, state)  # an old attribute may be a property by now
            check_replaces_nothing(kind, state["attributes"])
            estimator.__setstate__(state)
            check_estimator(estimator, code_ranges)
            self._estimators.append(estimator)
        return self._estimators[-1]

    def _each(self, items: Any) -> list[Any]:
        require(isinstance(items, list), "a list was expected")
        return list(map(self._decoded, items))

    def _decoded(self, value: Any) -> Any:
        if isinstance(value, list):
            return self._each(value)
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        require(tag in self._by_tag, f"it holds a value of the unknown kind {tag!r}")
        return self._by_tag[tag](content)

    def _attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {name: self._decoded(value) for name, value in attributes.items()}

    def _levels(self, first: int) -> Levels:
        numbers = range(first, first + level_tables.N_ARRAYS)
        return level_tables.from_arrays(*map(self._archive.array, numbers))

    def _earlier_estimator(self, number: int) -> Any:
        require(number in range(len(self._estimators)), "it refers to a missing member")
        self._uses[-1] += self._uses[number]
        return self._estimators[number]

    def _generator(self, items: list[Any]) -> np.random.RandomState:
        state, generator = tuple(self._each(items)), np.random.RandomState()
        require(0 <= state[2] <= len(state[1]) == _MERSENNE_WORDS, "a random state is wrong")
        generator.set_state(state)
        return generator

    def _other(self, name: str, parameters: dict[str, Any], learnt: dict[str, Any]) -> Any:
        """A parameter that this scikit-learn no longer has is left out."""
        kind, known = OTHERS[name], inspect.signature(OTHERS[name]).parameters
        other = kind(**{n: self._decoded(value) for n, value in parameters.items() if n in known})
        require(all(name.endswith("_") for name in learnt), f"{name} has a stray attribute")
        check_replaces_nothing(kind, learnt)
        vars(other).update(self._attributes(learnt))
        if name == "DummyClassifier":
            other = kind().fit(np.zeros((1, 1)), other.classes_[:1])
        return other
