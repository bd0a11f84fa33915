"""Equal tables of levels as one object, which pickles and model files then store once."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

from gpuensemble.core.table import Bins, Levels


@dataclass(eq=False)
class _Entry:
    """A table of levels that can be referred to weakly. The bins that have it keep it alive."""

    levels: Levels
    first: "_Entry | None"  # with an equal table


_BY_ID: WeakValueDictionary[int, _Entry] = WeakValueDictionary()
_BY_CONTENT: WeakValueDictionary[int, _Entry] = WeakValueDictionary()


def _entry_of(levels: Levels) -> _Entry:
    """The table's entry. Most members have the very same table, which is read only once."""
    if (entry := _BY_ID.get(id(levels))) is None:
        entry = _BY_ID[id(levels)] = _Entry(levels, None)
        names, codes = tuple(levels), tuple(levels.values())
        first = _BY_CONTENT.setdefault(hash((repr(names), codes)), entry)  # -1 hashes as -2 does
        if first is not entry and first.levels == levels and tuple(first.levels) == names:
            entry.first = first
    return entry


def shared_levels(bins: Bins) -> dict[int, Levels]:
    entries = {column: _entry_of(levels) for column, levels in bins.levels.items()}
    bins.derived["shared levels"] = entries
    return {column: (entry.first or entry).levels for column, entry in entries.items()}
