"""Columns of text as numbers, dates or times, in the notation that the file shows."""

from collections.abc import Callable, Iterator
from typing import Any

from gpuensemble.cli import dates
from gpuensemble.cli.amounts import Amounts, plain_numbers
from gpuensemble.cli.files import Rows
from gpuensemble.cli.libraries import arrow, compute, each_distinct, matching
from gpuensemble.cli.records import LINE
from gpuensemble.cli.terminal import say
from gpuensemble.core.table import Kind

#: By column: its `decimal` mark, `unit`, `largest` magnitude and date `order`, where it has them.
Notation = dict[str, dict[str, Any]]

_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"]
_GAPS = ["na", "n/a", "nan", "null", "none", "?", "nat", "<na>", "\\n"]  # outside text columns
_ROWS_PEEKED = 2000
_WANTED = {
    Kind.NUMBER: "a number like the others. Pass --decimal or --thousands if it is one",
    Kind.DATE: "a date like the others. Pass --date-format, such as %d/%m/%Y, if it is one",
    Kind.DURATION: "a time of day. Write it as 09:30:00 if it is one",
}


def is_text(column: Any) -> bool:
    kind = column.type.value_type if arrow.types.is_dictionary(column.type) else column.type
    return arrow.types.is_string(kind) or arrow.types.is_large_string(kind)


class Cells:
    """Reads one file's batches. A flag settles a column's notation; else its own values do, then
    the file's other columns, and then what a model `learnt`."""

    def __init__(self, rows: Rows, learnt: Notation) -> None:
        self._dialect, self._delimiter = rows.dialect, rows.delimiter
        self._learnt, self._other_remedy = learnt, ""
        self.notation: Notation = {}

    def trimmed(self, column: Any, is_name: bool = False) -> Any:
        """With null for missing values."""
        text = compute.utf8_trim_whitespace(column.cast(arrow.large_string()))
        gaps = ["", *_ERRORS, *_GAPS * (not is_name), *map(str.lower, self._dialect.na or ())]
        return compute.if_else(
            compute.is_in(compute.utf8_lower(text), arrow.array(gaps)), None, text
        )

    def stored(self, column: Any) -> Any:
        """Parquet's text, which only --na changes."""
        if not self._dialect.na:
            return column
        text = column.cast(arrow.large_string())
        return compute.if_else(compute.is_in(text, arrow.array(self._dialect.na)), None, text)

    def kind_of(self, column: Any) -> Kind:
        """What at least half of the values, or of the distinct values, look like."""
        if (
            plain_numbers(column := column.cast(arrow.large_string())) is not None
            or plain_numbers(text := self.trimmed(column)) is not None
        ):
            return Kind.NUMBER
        values, counts = text.drop_null().value_counts().flatten()

        def share(is_alike: Any) -> float:
            alike = counts.filter(is_alike).to_numpy()
            return max(len(alike) / len(values), alike.sum() / counts.to_numpy().sum())

        form = self._dialect.date_format
        if (
            share(matching(values, dates.LIKE_DATES)) >= 0.5
            or share(matching(values, dates.LIKE_MONTHS)) >= 0.9
        ):
            return Kind.DATE
        if share(matching(values, dates.LIKE_DURATIONS)) >= 0.5:
            return Kind.DURATION
        has_digits = share(matching(values, r".{0,5}\pN.*|true|false")) >= 0.5  # a quicker test
        if (
            has_digits
            and share(Amounts(values, self._dialect.thousands).look_like_numbers()) >= 0.5
        ):
            return Kind.NUMBER
        return Kind.DATE if form and dates.date_of(values[0].as_py(), form) else Kind.CATEGORY

    def converted(self, table: Any, name: str, kind: Kind, other_remedy: str = "") -> Any:
        self._other_remedy = other_remedy
        self.notation.setdefault(name, {})
        if kind == Kind.NUMBER:
            return self._numbers(table, name)
        text = self.trimmed(table[name])
        if kind == Kind.DATE:
            return self._dates(table, name, text)
        times = each_distinct(text, dates.since_midnight, arrow.duration("us"))
        return self._checked(table, name, text, times, kind)

    def _checked(self, table: Any, name: str, text: Any, values: Any, kind: Kind) -> Any:
        if values.null_count == text.null_count:
            return values
        row = compute.index(compute.and_(values.is_null(), text.is_valid()), True).as_py()
        line = table[LINE][row].as_py() if LINE in table.column_names else None
        where, omitting = (f" in line {line}", f", or --omit-line {line}") if line else ("", "")
        raise ValueError(
            f"The column {name!r} holds {text[row].as_py()[:60]!r}{where}, "
            f"which is not {_WANTED[kind]}, or --na if it means missing{omitting}"
            f"{self._other_remedy}."
        )

    def _agreed(
        self, table: Any, name: str, key: str, shown: Callable[[Any], list[str]]
    ) -> Iterator[set[str]]:
        """What other columns show, what the model learnt of this one, and of the others."""
        heads = (self.trimmed(own[:_ROWS_PEEKED]) for own in table.columns if is_text(own))
        found = (shown(own.drop_null().unique()) for own in heads)
        yield {own[0] for own in found if len(own) == 1}
        for columns in ([self._learnt.get(name, {})], self._learnt.values()):
            yield {own[key] for own in columns if key in own}

    def _numbers(self, table: Any, name: str) -> Any:
        text, noted = table[name].cast(arrow.large_string()), self.notation[name]
        if self._dialect.na or (values := plain_numbers(text)) is None:
            values = plain_numbers(text := self.trimmed(text))
        mark, unit = self._dialect.decimal or noted.get("decimal"), ""
        if values is not None and compute.any(compute.match_substring(text, ".")).as_py():
            if mark is None and Amounts(text[:_ROWS_PEEKED]).marks() == ["."]:
                mark = "."
            values = values if mark == "." else None
        if values is None:
            amounts = Amounts(text := self.trimmed(text), self._dialect.thousands)
            if mark is None and amounts.share_with(".,"):
                mark = self._decimal_mark(table, name, text, amounts)
            values = self._checked(table, name, text, amounts.values(mark or "."), Kind.NUMBER)
            unit = self._unit(name, amounts, values)
        noted |= {"decimal": mark} if mark else {}
        self._check_unit(name, unit, compute.max(compute.abs(values)).as_py() or 0.0)
        return values

    def _decimal_mark(self, table: Any, name: str, text: Any, amounts: Amounts) -> str:
        def shown(distinct: Any) -> list[str]:
            own = Amounts(distinct)
            return own.marks() if compute.all(own.look_like_numbers()).as_py() else []

        if len(marks := amounts.marks()) == 1:
            return marks[0]
        agreed = list(self._agreed(table, name, "decimal", shown))
        if mark := next((own.pop() for own in agreed if len(own) == 1), None):
            return mark
        has_commas = bool(amounts.share_with(","))
        if not (has_commas or agreed[0] or self._delimiter == ";"):
            return "."
        example = text.filter(matching(amounts.digits, ".*[.,].*"))[0].as_py()
        if self._delimiter == "," or not (has_commas or agreed[0] or amounts.share_with(".") < 1):
            say(
                f"Reading {example!r} in {name!r} with a decimal point. --decimal , changes that.",
                stderr=True,
            )
            return "."
        raise ValueError(
            f"The column {name!r} holds {example!r}, and nothing in the file shows whether that "
            "mark is a decimal one or divides thousands. Pass --decimal . or --decimal ,"
        )

    def _unit(self, name: str, amounts: Amounts, values: Any) -> str:
        written = amounts.units.filter(compute.not_equal(values, 0)).unique().to_pylist()
        units = sorted({own.lower().removesuffix("s") or own for own in written})
        if len(units := units if "%" in units else [*filter(None, units)]) > 1:
            raise ValueError(
                f"The column {name!r} holds numbers in different units, {units[0] or 'none'!r} and "
                f"{units[1]!r}. Write them in one{self._other_remedy}."
            )
        if units and "unit" not in self.notation[name]:
            how = "as fractions" if units == ["%"] else f"without their {units[0]!r}"
            say(f"Reading the numbers of {name!r} {how}.", stderr=True)
        return "".join(units)

    def _check_unit(self, name: str, unit: str, largest: float) -> None:
        """A plain number stands for a percentage only if it can be a fraction."""
        noted = self.notation[name]
        for earlier in filter(None, (self._learnt.get(name), noted)):
            then, bound = earlier.get("unit", ""), earlier.get("largest", 0.0)
            if then and unit:
                differs = not (then.endswith(unit) or unit.endswith(then))
            else:
                plain, percent = (largest, bound) if then else (bound, largest)
                differs = "%" in (then, unit) and plain > max(1.0, 2 * percent)
            if differs:
                raise ValueError(
                    f"The column {name!r} had the unit {then or 'none'!r}, and now has "
                    f"{unit or 'none'!r}. Write it as it was."
                )
        noted |= {"largest": max(largest, noted.get("largest", 0.0))} | (
            {"unit": unit} if unit else {}
        )

    def _dates(self, table: Any, name: str, text: Any) -> Any:
        distinct, noted = text.drop_null().unique().to_pylist(), self.notation[name]
        order = (
            self._dialect.date_format or noted.get("order") or self._order(table, name, distinct)
        )
        noted |= {"order": order} if order else {}
        found = {own: dates.date_of(own, order or dates.DAY_FIRST) for own in distinct}
        examples = {date.tzinfo is not None: own for own, date in found.items() if date}
        if len(examples) > 1:
            raise ValueError(
                f"The column {name!r} mixes dates with and without a time zone, such as "
                f"{examples[True]!r} and {examples[False]!r}. Give a zone to all or to none."
            )
        values = each_distinct(
            text, found.get, arrow.timestamp("us", "UTC" if True in examples else None)
        )
        return self._checked(table, name, text, values, Kind.DATE)

    def _order(self, table: Any, name: str, distinct: list[str]) -> str | None:
        def shown(own: Any) -> list[str]:
            are_dates = compute.all(matching(own, dates.LIKE_DATES)).as_py()
            return dates.orders_of(own.to_pylist()) if are_dates else []

        form = self._learnt.get(name, {}).get("order", dates.DAY_FIRST)
        if form not in dates.ORDERS and all(dates.date_of(own, form) for own in distinct):
            return form
        if len(orders := dates.orders_of([own for own in distinct if not own[:4].isdigit()])) < 2:
            return next(iter(orders), None)
        for agreed in self._agreed(table, name, "order", shown):
            if len(agreed) == 1 and agreed <= {*orders}:
                return agreed.pop()
        raise ValueError(
            f"The column {name!r} holds dates such as {distinct[0]!r}, which may be "
            f"{' or '.join(orders)}. Pass --date-format, such as %d/%m/%Y or %m/%d/%Y."
        )
