"""From an estimator to JSON and arrays. `docs/model-files.md` describes the result."""

import datetime
import inspect
import math
from decimal import Decimal
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from gpuensemble.core.arrays import to_host
from gpuensemble.io import level_tables
from gpuensemble.io.archive import ARRAY_KINDS
from gpuensemble.io.classes import OURS, PLACES, SPLITTERS, TEMPLATES
from gpuensemble.training.losses import Custom

_SCALARS = (type(None), bool, int, float, str)


def _in_file_order(attribute: tuple[str, Any]) -> tuple[bool, str]:
    """The members as they were given come first, so that a refusal finds their names."""
    return attribute[0] not in ("estimator", "estimators"), attribute[0]


class Encoder:
    """Collects the arrays and the JSON entries of one model file."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.estimators: list[dict[str, Any]] = []  # each after those that it refers to
        self.originals: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._first_arrays: dict[int, int | None] = {}  # of each table of levels, by its id

    def encoded(self, value: Any, where: str, allowed: tuple[Any, ...] = ()) -> Any:
        """`where` is for messages, and `allowed` are the classes that may stand there."""

        def each(items: Any) -> list[Any]:
            return [self.encoded(item, where, allowed) for item in items]

        if type(value) in _SCALARS:
            is_json = type(value) is not float or math.isfinite(value)
            return value if is_json else {"float": repr(value)}
        if OURS.get(type(value).__name__) is type(value):
            return {"estimator": self._number_of(value)}
        if type(value) in allowed:
            return {"other": [type(value).__name__, *self._parts_of(value, where)]}
        if isinstance(value, list | range):
            return each(value)
        if isinstance(value, set | frozenset):  # a group of `interaction_cst`
            return {"set": each(sorted(value, key=repr))}
        if isinstance(value, tuple):
            if len(value) == 2 and isinstance(value[0], str):
                where = f"the member {value[0]!r}"
            return {"tuple": each(value)}
        if id(value) in self._first_arrays:
            return {"levels": self._first_array_of(value)}
        if isinstance(value, dict):
            return {"bunch" if isinstance(value, Bunch) else "dict": list(map(each, value.items()))}
        if isinstance(value, np.random.RandomState):
            return {"random_state": each(value.get_state())}
        if isinstance(value, datetime.date | Decimal):
            kind = "datetime" if isinstance(value, datetime.datetime) else type(value).__name__
            return {kind.lower(): str(value)}
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if hasattr(value, "__array__") and not isinstance(value, type):
            array = np.asarray(to_host(value))
            if array.dtype.kind in "OT" and array.ndim == 1:
                return {"objects": each(array.tolist())}
            if array.dtype.kind in ARRAY_KINDS:
                self.arrays.append(np.asarray(array, order="C"))
                return {"array" if array.ndim else "scalar": len(self.arrays) - 1}
        name = getattr(value, "__name__", f"{type(value).__module__}.{type(value).__name__}")
        raise ValueError(
            f"A model file cannot hold {name} ({where}), which is no part of gpuensemble. "
            "Store this model with pickle or joblib."
        )

    def _first_array_of(self, levels: Any) -> int | None:
        if self._first_arrays[id(levels)] is None:
            self._first_arrays[id(levels)] = len(self.arrays)
            self.arrays += level_tables.to_arrays(levels)
        return self._first_arrays[id(levels)]

    def _attributes(self, attributes: dict[str, Any], owner: str) -> dict[str, Any]:
        return {
            name: self.encoded(value, f"{owner}.{name}", PLACES.get(name, ()))
            for name, value in sorted(attributes.items(), key=_in_file_order)
        }

    def _number_of(self, estimator: Any) -> int:
        if id(estimator) not in self._numbers:
            state, name = estimator.__getstate__(), type(estimator).__name__
            for levels in state["model"]["bins"]["levels"].values() if state["model"] else ():
                self._first_arrays.setdefault(id(levels), None)
            if callable(state["attributes"].get("loss")):  # also in an ensemble's unfitted member
                state["attributes"]["loss"] = Custom.name
            entry = {
                "class": name,
                "attributes": self._attributes(state["attributes"], name),
                "model": self.encoded(state["model"], name),
            }
            self._numbers[id(estimator)] = len(self.estimators)
            self.estimators.append(entry)
            self.originals.append(estimator)
        return self._numbers[id(estimator)]

    def _parts_of(self, other: Any, where: str) -> list[dict[str, Any]]:
        """Its parameters, and what it learnt."""
        settings = vars(other) | vars(other).get("cvargs", {})  # repeated folds keep some there
        names = inspect.signature(type(other)).parameters
        learnt = {n: v for n, v in vars(other).items() if n.endswith("_") and n[0] != "_"}
        return [
            self._attributes({name: settings[name] for name in names}, where),
            {} if type(other) in TEMPLATES + SPLITTERS else self._attributes(learnt, where),
        ]
