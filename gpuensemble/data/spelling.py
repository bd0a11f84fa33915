"""A code is one level as a number or as that number's text: 12, 12.0, "12" and "12.0".

Other text, such as "012" or "1.50", is a separate name. Two texts are never taken for each other.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from gpuensemble.core.table import LevelName, Levels

_NUMERAL_STARTS = frozenset("+-.0123456789")


def _value_of(text: str) -> int | float | None:
    """The number that a reader of files would make of the text."""
    if text.lstrip()[:1] in _NUMERAL_STARTS:
        for kind in (int, float):
            try:
                number = kind(text)
            except ValueError:
                continue
            return int(number) if number % 1 == 0 else number
    return None


def _texts_of(number: int | float) -> tuple[str, ...]:
    return (str(number), f"{number}.0") if isinstance(number, int) else (str(number),)


def _as_number(name: LevelName) -> LevelName:
    """The number that a name spells, if it is that number's usual text; else the name."""
    if not isinstance(name, str) or (number := _value_of(name)) is None:
        return name
    return number if name in _texts_of(number) and abs(number) != float("inf") else name


def _is_text(names: Iterable[LevelName]) -> set[bool]:
    return {issubclass(kind, str) for kind in set(map(type, names))}


def in_one_spelling(count_of: Mapping[LevelName, int]) -> Mapping[LevelName, int]:
    """Merge the counts of a number and of its text, in a column that has both numbers and text."""
    if len(_is_text(count_of)) < 2:
        return count_of
    merged: Counter[LevelName] = Counter()
    for name, count in count_of.items():
        merged[_as_number(name)] += count
    return merged


def _known_as(levels: Levels, name: LevelName) -> LevelName:
    if name in levels:
        return name
    if isinstance(name, str):
        return _as_number(name)
    return next((text for text in _texts_of(name) if text in levels), name)


def as_spelled_in(levels: Levels, names: list[LevelName], label: str) -> list[LevelName]:
    """The names, each as the level that it stands for, if there is one."""
    if not (levels and names):
        return names
    # Numbers sort before text, so the ends show which of the two the fit saw.
    in_fit, now = _is_text((next(iter(levels)), next(reversed(levels)))), _is_text(names)
    if len(in_fit | now) == 1:
        return names
    known = [_known_as(levels, name) for name in names]
    if in_fit.isdisjoint(now) and (new := [name for name in known if name not in levels]):
        _check_are_new(levels, new, label, are_all=len(new) == len(names))
    return known


def _check_are_new(levels: Levels, new: list[LevelName], label: str, are_all: bool) -> None:
    """Raise if new names suggest that the column changed its type, and lost leading zeros.

    It may also be another column altogether.
    """
    had_text = isinstance(first := next(iter(levels)), str)
    texts, numbers = (levels, set(new)) if had_text else (new, levels)
    values = {text: _value_of(text) for text in texts if isinstance(text, str)}
    pair = next(((text, value) for text, value in values.items() if value in numbers), None)
    holds_no_code = are_all and {*values.values()} == {None}
    if pair or holds_no_code:
        level, name = (pair if had_text else pair[::-1]) if pair else (first, new[0])
        raise ValueError(
            f"The {label} had categories such as {level!r} in fit, but now holds values such as "
            f"{name!r}."
        )
