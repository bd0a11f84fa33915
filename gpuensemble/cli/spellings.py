"""Categories and labels that are one name in several spellings."""

import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from gpuensemble.cli.libraries import arrow, compute, each_distinct
from gpuensemble.cli.terminal import notify
from gpuensemble.core.table import LevelName
from gpuensemble.core.text import listed

WHOLE = r"0|-?[1-9]\d{0,17}"
_MOST_SHOWN = 5


def _has_plain_case(text: str) -> bool:
    """Whether it is a word in lower, upper or capitalised letters, unlike `A` or `hId`."""
    forms = text.lower(), text.upper(), text.capitalize(), text.title(), string.capwords(text)
    return text in forms and sum(map(str.isalpha, text)) > 1


def _key(name: str, keep_case: bool) -> str:
    """A key that is equal for the spellings of one name, among them 1 and pandas' 1.0."""
    text = " ".join(unicodedata.normalize("NFKC", name).split())
    text = re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)
    return text.casefold() if not keep_case and _has_plain_case(text) else text


def composed(text: Any) -> Any:
    """The text with accents as Windows and Linux store them, and with plain spaces."""
    if compute.all(compute.string_is_ascii(text), min_count=0).as_py():
        return text
    return each_distinct(
        text, lambda name: unicodedata.normalize("NFC", name).replace("\xa0", " "), text.type
    )


def _say_merged(column: str, merged: Mapping[str, Any]) -> None:
    if merged:
        first = islice(merged.items(), _MOST_SHOWN)
        shown = [f"{listed([rare])} as {listed([str(usual)])}" for rare, usual in first]
        n_more = len(merged) - len(shown)
        more = f", and {n_more:,} more" if n_more else ""
        notify(f"In {column!r}, taking {', '.join(shown)}{more}. See --keep-case.")


def respellings(column: str, counts: Any, keep_case: bool) -> dict[str, str]:
    """A map from each rarer spelling to the commonest, given a table of `values` and `counts`."""
    rough = compute.utf8_lower(compute.utf8_normalize(counts["values"], "NFKD"))
    rough = compute.replace_substring_regex(rough, r"\pZ|\s|[.,]0{1,2}\s*$", "")
    roughs, n_alike = rough.value_counts().flatten()
    alike = counts.filter(compute.is_in(rough, roughs.filter(compute.greater(n_alike, 1))))
    groups = defaultdict(list)
    for row in alike.sort_by([("counts", "descending"), ("values", "ascending")]).to_pylist():
        groups[_key(row["values"], keep_case)].append(row["values"])
    merged = {name: names[0] for names in groups.values() for name in names[1:]}
    _say_merged(column, merged)
    return merged


def respelled(text: Any, merged: Mapping[str, str]) -> Any:
    return each_distinct(text, lambda name: merged.get(name, name), text.type) if merged else text


class CategoryMatcher:
    """Matches a column's values to a model's categories, and counts those that are new."""

    def __init__(self, column: str, known: Collection[LevelName], keep_case: bool) -> None:
        self._column, self._known, self._keep_case = column, known, keep_case
        self.are_numbers = not any(isinstance(name, str) for name in known)
        # One name stands for all new ones, which the model might take for misspelt numbers.
        self._new = str(int(max(known, default=0)) + 1) if self.are_numbers else "\0"
        self._merged: dict[str, LevelName] = {}
        self._n_new, self._examples = 0, Counter[str]()

    @cached_property
    def _by_key(self) -> dict[str, LevelName]:
        names = sorted(self._known, key=str, reverse=True)
        exact = {_key(str(name), self._keep_case): name for name in names}
        if self._keep_case:
            return exact
        folded = Counter(key.casefold() for key in exact)
        words = [key for key in exact if sum(map(str.isalpha, key)) > 1]
        return {key.casefold(): exact[key] for key in words if folded[key.casefold()] == 1} | exact

    def _known_as(self, text: str) -> LevelName | None:
        if text in self._known:
            return text
        key = _key(text, self._keep_case)
        if self.are_numbers and key not in self._by_key and not re.fullmatch(r"-?\d+", key):
            with suppress(ValueError):
                number = float({"true": "1", "false": "0"}.get(key.lower(), key.replace(",", ".")))
                key = str(int(number) if number.is_integer() else number)
        if isinstance(name := self._by_key.get(key), str) and len(self._merged) < 1000:
            self._merged[text] = name
        return name

    def matched(self, text: Any) -> Any:
        """The column, with each category spelled as the model has it."""

        def name_of(cell: str) -> str:
            return self._new if (name := self._known_as(cell)) is None else str(name)

        text = text.cast(arrow.large_string())
        names = each_distinct(text, name_of, arrow.large_string())
        new = text.filter(compute.equal(names, self._new))
        self._n_new += len(new)
        if len(self._examples) < _MOST_SHOWN:
            self._examples.update(new[:1000].to_pylist())
        return names

    def announce(self) -> None:
        _say_merged(self._column, self._merged)
        if self._n_new:
            values = f"{self._n_new:,} value{'s' * (self._n_new > 1)}"
            examples = listed([name for name, _ in self._examples.most_common(3)])
            warning = f"{self._column!r} has {values} that the model never saw, such as {examples}."
            notify(f"Warning: {warning}")
