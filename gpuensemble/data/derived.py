"""From a binned table of the user's columns to one of the features that a `Mixture` tests."""

from collections.abc import Iterable, Mapping

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.mixture import KEY_BASE, Mixture, plain_columns
from gpuensemble.core.table import BinnedTable, Bins, Kind
from gpuensemble.data.lookups import places_in
from gpuensemble.data.tables import resident_table


def level_numbers(table: BinnedTable, columns: Iterable[int]) -> dict[int, np.ndarray]:
    """For category columns, an int64 for each row's level: its place in lookups, or its code."""
    columns, kinds = set(columns), table.bins.kinds
    found = places_in(table, (j for j in columns if kinds[j] == Kind.DIGIT))
    found |= {j: to_host(table.arrays.codes[j]) for j in columns - found.keys()}
    return {j: numbers.astype(np.int64) for j, numbers in found.items()}


def keys_of(numbers: Mapping[int, np.ndarray], columns: tuple[int, ...]) -> np.ndarray:
    """Each row's key, for one column or a pair."""
    first = numbers[columns[0]]
    return first if len(columns) == 1 else first * KEY_BASE + numbers[columns[1]]


def key_places(known: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """One more than each key's index in `known`, or 0 for a new one."""
    places = known.searchsorted(keys, "right")
    return places * (known[places - 1] == keys)


def with_derived(
    backend: Backend, table: BinnedTable, bins: Bins, derived: np.ndarray
) -> BinnedTable:
    """A table in `bins`: the plain columns, then the host's derived[feature, row]."""
    plain = plain_columns(table.bins)
    if len(plain) == table.n_features == len(bins.kinds):
        return resident_table(backend, table.arrays.codes, bins)
    codes = backend.empty_codes(len(bins.kinds), table.n_rows)
    if len(plain):
        codes[: len(plain)] = table.arrays.codes[backend.asarray(plain)]
    if len(derived):
        codes[len(plain) :] = backend.asarray(derived)
    elif not len(plain):
        codes.fill(0)
    return resident_table(backend, codes, bins)


def mixture_table(
    backend: Backend, model: Mixture, table: BinnedTable, dates: np.ndarray
) -> BinnedTable:
    """The table that all members read, given one in `model.bins` and its `date_codes`."""
    numbers = level_numbers(table, (j for each in model.statistics for j in each.columns))
    looked_up = [
        lookups.take(key_places(keys, keys_of(numbers, columns)), axis=1)
        for columns, keys, lookups in model.statistics
    ]
    return with_derived(backend, table, model.members[0].bins, np.concatenate([dates, *looked_up]))
