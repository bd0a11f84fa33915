"""Columns of text as numbers, dates, times or categories. No number becomes a category unasked."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from gpuensemble.cli.files import Dialect
from gpuensemble.core.extras import optional_module
from gpuensemble.core.table import Kind

_GAPS = ["na", "n/a", "nan", "null", "none", "#n/a", "?"]  # in a column that is not text
_TRUTHS = ["false", "true"]
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
#: What people would take for one, in any notation.
_LOOKS = {
    Kind.DATE: r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|\pL{3})[-/. ]\d{2,4}"
    r"|(\d\d?\.? \pL{3,9}|\pL{3,9}\.? \d\d?,) \d{4})([ t].*)?$",
    Kind.DURATION: r"^\d\d?:\d\d(:\d\d(\.\d+)?)?$",
    Kind.NUMBER: r"^(true|false|[\p{Sc}\p{Pd}\x{2212}(+'.,\pZ]*\p{Nd}[\p{Nd}.,'\x{2019}\pZ]*"
    r"(e[+-]?\d+)?(\pZ?[%\p{Sc})-]|\pZ\pL{1,3})?|\pL{3}\pZ\d[\d.,]*[.,]\d\d|\d+[.,]\d+[kmb])$",
}
_WITH_UNIT = r"^[+-]?\d[\d.,]*\pZ?(?P<unit>[°\pL][\pL/²³]*)$"
_FEWEST_WITH_UNIT = 3
_REMEDIES = {
    Kind.NUMBER: "a number. Pass --decimal or --thousands if it is one",
    Kind.DATE: "a date in ISO 8601 or --date-format. Pass that, such as %d/%m/%Y, if it is one",
    Kind.DURATION: "a time of day. Write it as 09:30:00 if it is one",
}


def category_name(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()


class Cells:
    def __init__(self, dialect: Dialect, other_remedy: str = "") -> None:
        self._arrow, self._dialect = optional_module("pyarrow", "cli"), dialect
        self._compute, self._other_remedy = optional_module("pyarrow.compute", "cli"), other_remedy

    def is_text(self, column: Any) -> bool:
        types, kind = self._arrow.types, getattr(column.type, "value_type", column.type)
        return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)

    def _trimmed(self, column: Any, gaps: list[str]) -> Any:
        compute = self._compute
        text = compute.utf8_trim_whitespace(column.cast(self._arrow.large_string()))
        gaps = self._arrow.array(["", *gaps, *(own.lower() for own in self._dialect.na or ())])
        return compute.if_else(compute.is_in(compute.utf8_lower(text), gaps), None, text)

    def kind_of(self, column: Any) -> Kind:
        """What at least half of the values, or of the distinct values, look like."""
        values, counts = self._trimmed(column, _GAPS).drop_null().value_counts().flatten()
        if not len(values):
            return Kind.NUMBER
        for kind, pattern in _LOOKS.items():
            matches = self._compute.match_substring_regex(values, pattern, ignore_case=True)
            alike = counts.filter(matches).to_numpy()
            if 2 * len(alike) >= len(values) or 2 * alike.sum() >= counts.to_numpy().sum():
                return kind
        if self._reads_as_date(values[0].as_py()):
            return Kind.DATE
        return Kind.NUMBER if self._share_a_unit(values) else Kind.CATEGORY

    def _reads_as_date(self, text: str) -> bool:
        try:
            return bool(self._dialect.date_format and self._date(text))
        except ValueError:
            return False

    def _share_a_unit(self, distinct: Any) -> bool:
        """As 12kg and 3kg do. Ordinals, such as 9th and 10th, are names."""
        (units,) = self._compute.extract_regex(distinct, _WITH_UNIT).drop_null().flatten()
        counts = Counter(own for own in units.to_pylist() if own != "th")
        return max(counts.values(), default=0) >= max(_FEWEST_WITH_UNIT, len(distinct) / 2)

    def as_stored(self, column: Any) -> Any:
        """A Parquet column, which only --na changes."""
        if not (self._dialect.na and self.is_text(column)):
            return column
        text, compute = column.cast(self._arrow.large_string()), self._compute
        return compute.if_else(compute.is_in(text, self._arrow.array(self._dialect.na)), None, text)

    def _refusal(self, name: str, text: str, kind: Kind) -> ValueError:
        return ValueError(
            f"The column {name!r} holds {text[:60]!r}, which is not {_REMEDIES[kind]}, or --na if "
            f"it means missing{self._other_remedy}."
        )

    def converted(self, column: Any, name: str, kind: Kind, known: Iterable[str] = ()) -> Any:
        """`known` are a model's categories, which keep their spelling."""
        if kind == Kind.NUMBER:
            return self._numbers(column, name)
        if kind == Kind.CATEGORY:
            spelling = {category_name(own): own for own in known} | {own: own for own in known}
            return self._each_distinct(
                self._trimmed(column, []),
                lambda text: spelling.get(text, spelling.get(own := category_name(text), own)),
                self._arrow.large_string(),
            )

        def parsed(text: str) -> Any:
            try:
                return self._date(text) if kind == Kind.DATE else _since_midnight(text)
            except ValueError:
                raise self._refusal(name, text, kind) from None

        text = self._trimmed(column, _GAPS)
        if kind != Kind.DATE:
            return self._each_distinct(text, parsed, self._arrow.duration("us"))
        dates = {own: parsed(own) for own in text.drop_null().unique().to_pylist()}
        examples = {date.tzinfo is not None: own for own, date in dates.items()}
        if len(examples) > 1:
            raise ValueError(
                f"The column {name!r} mixes dates with and without a time zone, such as "
                f"{examples[True]!r} and {examples[False]!r}. Give a zone to all or to none."
            )
        in_arrow = self._arrow.timestamp("us", "UTC" if True in examples else None)
        return self._each_distinct(text, dates.__getitem__, in_arrow)

    def labels(self, column: Any) -> Any:
        """Integers if that is how they are all written, and else categories."""
        gaps = _GAPS if self.kind_of(column) == Kind.NUMBER else []
        names = self.converted(self._trimmed(column, gaps), "", Kind.CATEGORY)
        matches = self._compute.match_substring_regex(names, r"^(0|-?[1-9]\d{0,17})$")
        return names.cast("int64") if self._compute.all(matches).as_py() else names

    def codes(self, column: Any, name: str) -> Any:
        """For a model whose categories are no text. A word is then a new category."""
        if not self.is_text(codes := self.labels(column)):
            return codes
        if (kind := self.kind_of(column)) in (Kind.DATE, Kind.DURATION):
            return self.converted(column, name, kind)
        compute, text = self._compute, self._trimmed(column, _GAPS)
        is_code = compute.match_substring_regex(text, _LOOKS[Kind.NUMBER], ignore_case=True)
        return self._numbers(compute.if_else(is_code, text, None), name)

    def _each_distinct(self, text: Any, convert: Callable[[str], Any], arrow_type: Any) -> Any:
        distinct = text.drop_null().unique()
        converted = self._arrow.array(list(map(convert, distinct.to_pylist())), arrow_type)
        return converted.take(self._compute.index_in(text, distinct))

    def _date(self, text: str) -> datetime.datetime:
        pattern = self._dialect.date_format
        if pattern is None or (re.match(r"\d{4}-", text) and not pattern.startswith("%Y")):
            return datetime.datetime.fromisoformat(text)
        return datetime.datetime.strptime(text, pattern)

    def _numbers(self, column: Any, name: str) -> Any:
        compute, dialect, given = self._compute, self._dialect, self._trimmed(column, _GAPS)
        text = compute.utf8_lower(given)
        if mark := dialect.thousands:
            mark = r"\pZ" if mark.isspace() else re.escape(mark)
            pattern = rf"^[+-]?\d{{1,3}}({mark}\d{{3}})+({re.escape(dialect.decimal)}\d*)?$"
            joined = compute.replace_substring_regex(text, mark, "")
            text = compute.if_else(compute.match_substring_regex(text, pattern), joined, text)
        if dialect.decimal == ",":  # a point must then spoil the number
            text = compute.replace_substring(compute.replace_substring(text, ".", "!"), ",", ".")
        truths = compute.index_in(text, self._arrow.array(_TRUTHS))
        text = compute.coalesce(truths.cast(text.type), text)
        strays = given.filter(compute.invert(compute.match_substring_regex(text, _NUMBER)))
        if len(strays):
            raise self._refusal(name, strays[0].as_py(), Kind.NUMBER)
        return text.cast(self._arrow.float64())


def _since_midnight(text: str) -> datetime.timedelta:
    time = datetime.time.fromisoformat(text if text[2:3] == ":" else "0" + text)
    return datetime.datetime.combine(datetime.date.min, time) - datetime.datetime.min
