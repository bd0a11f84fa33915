"""Columns of text as numbers, dates or times, in the notation that the file shows."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from gpuensemble.cli import dates
from gpuensemble.cli.amounts import Amounts, plain_numbers, unit_name
from gpuensemble.cli.files import OpenFile
from gpuensemble.cli.libraries import arrow, compute, each_distinct, matching
from gpuensemble.cli.records import LINE
from gpuensemble.cli.terminal import notify
from gpuensemble.core.table import Kind

#: By column: its `decimal` mark, `unit`, `largest` magnitude and date `order`, where it has them.
Notation = dict[str, dict[str, Any]]

_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"]
_MISSING = ["na", "n/a", "nan", "null", "none", "?", "nat", "<na>", "\\n"]  # outside text columns
_MISSING += ["0000-00-00", "0000-00-00 00:00:00"]  # MySQL's missing dates
_SCALES = {"%", "k", "m", "b", "mn", "bn"}  # units that a number cannot do without
_VERSION, _PADDED_DATE = r"\d\d?\.\d\d?\.\d\d?", r"\d\d\.\d\d\.\d\d"
_ROWS_PEEKED, _MOST_LABELS = 2000, 30
_WANTED = {
    Kind.NUMBER: "a number like the others. Pass --decimal or --thousands if it is one",
    Kind.DATE: "a date like the others. Pass --date-format, such as %d/%m/%Y, if it is one",
    Kind.DURATION: "a time of day. Write it as 09:30:00 if it is one",
}


def is_text(column: Any) -> bool:
    kind = column.type.value_type if arrow.types.is_dictionary(column.type) else column.type
    return arrow.types.is_string(kind) or arrow.types.is_large_string(kind)


class ColumnParser:
    """Converts one file's columns of text, batch by batch.

    A flag decides a column's notation. Without one its values do, then the file's other columns,
    and last the notation of the file that the model was trained on.
    """

    def __init__(self, source: OpenFile, model_notation: Notation) -> None:
        self._dialect, self._delimiter = source.dialect, source.delimiter
        self._model_notation, self._other_remedy = model_notation, ""
        self._assumed_point: str | None = None  # a column in which nothing showed the mark
        self.notation: Notation = {}

    def trimmed(self, column: Any, is_name: bool = False, known: Collection[Any] = ()) -> Any:
        """The text without outer spaces, and with null for missing values.

        In a name, such words as `NA` are not missing. Nor is a spreadsheet's error that is one of
        the `known` categories.
        """
        text = compute.utf8_trim_whitespace(column.cast(arrow.large_string()))
        errors = [error for error in _ERRORS if error.upper() not in known]
        missing = ["", *errors, *map(str.lower, self._dialect.na or ())]
        missing += [] if is_name else _MISSING
        is_missing = compute.is_in(compute.utf8_lower(text), arrow.array(missing))
        return compute.if_else(is_missing, None, text)

    def stored(self, column: Any) -> Any:
        """Parquet's text, which only --na changes."""
        if not self._dialect.na:
            return column
        text = column.cast(arrow.large_string())
        return compute.if_else(compute.is_in(text, arrow.array(self._dialect.na)), None, text)

    def kind_of(self, column: Any) -> Kind:
        """The kind that at least half of the values, or of the distinct values, look like."""
        text = column.cast(arrow.large_string())
        if plain_numbers(text) is not None or plain_numbers(text := self.trimmed(text)) is not None:
            return Kind.NUMBER
        values, counts = text.drop_null().value_counts().flatten()

        def share(is_alike: Any) -> float:
            alike = counts.filter(is_alike).to_numpy()
            return max(len(alike) / len(values), alike.sum() / counts.to_numpy().sum())

        def share_like(pattern: str) -> float:
            return share(matching(values, pattern))

        form = self._dialect.date_format
        are_few = len(values) <= min(_MOST_LABELS, counts.to_numpy().sum() / 2)
        if are_few and not form and share_like(_VERSION) == 1 and share_like(_PADDED_DATE) < 1:
            return Kind.CATEGORY
        if share_like(dates.LIKE_DATES) >= 0.5 or share_like(dates.LIKE_MONTHS) >= 0.9:
            return Kind.DATE
        if share_like(dates.LIKE_DURATIONS) >= 0.5:
            return Kind.DURATION
        if share_like(r".{0,5}\pN.*|true|false") >= 0.5:  # a quicker test
            amounts = Amounts(values, self._dialect.thousands)
            if share(amounts.look_like_numbers()) >= 0.5:
                return Kind.CATEGORY if are_few and amounts.look_like_labels() else Kind.NUMBER
        return Kind.DATE if form and dates.date_of(values[0].as_py(), form) else Kind.CATEGORY

    def converted(self, table: Any, name: str, kind: Kind, other_remedy: str = "") -> Any:
        """A column's values as that kind. An error ends with `other_remedy`."""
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
        """The values, unless a cell of text could not be converted."""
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
        """Three sets of candidates for one part of a column's notation, best first.

        They are what the other columns show, what the model has for this column, and what it has
        for all columns.
        """
        heads = (self.trimmed(column[:_ROWS_PEEKED]) for column in table.columns if is_text(column))
        found = (shown(head.drop_null().unique()) for head in heads)
        yield {readings[0] for readings in found if len(readings) == 1}
        for columns in ([self._model_notation.get(name, {})], self._model_notation.values()):
            yield {notes[key] for notes in columns if key in notes}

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
            other = Amounts(distinct)
            return other.marks() if compute.all(other.look_like_numbers()).as_py() else []

        if len(marks := amounts.marks()) == 1:
            if marks == [","] and self._assumed_point:
                raise ValueError(
                    f"The column {name!r} has decimal commas, so the points in "
                    f"{self._assumed_point!r} may divide thousands. Pass --decimal , if they do."
                )
            return marks[0]
        agreed = list(self._agreed(table, name, "decimal", shown))
        if mark := next((found.pop() for found in agreed if len(found) == 1), None):
            return mark
        has_commas, others_differ = bool(amounts.share_with(",")), bool(agreed[0])
        has_only_points = not (has_commas or others_differ)
        if has_only_points:
            self._assumed_point = name
            if self._delimiter != ";":
                return "."
        example = text.filter(matching(amounts.digits, ".*[.,].*"))[0].as_py()
        if self._delimiter == "," or (has_only_points and amounts.share_with(".") == 1):
            notify(
                f"Reading {example!r} in {name!r} with a decimal point. --decimal , changes that."
            )
            return "."
        raise ValueError(
            f"The column {name!r} holds {example!r}, and nothing in the file shows whether that "
            "mark is a decimal one or divides thousands. Pass --decimal . or --decimal ,"
        )

    def _unit(self, name: str, amounts: Amounts, values: Any) -> str:
        written = amounts.units.filter(compute.not_equal(values, 0)).unique().to_pylist()
        units = sorted(set(map(unit_name, written)))
        if _SCALES.isdisjoint(units):
            units = list(filter(None, units))
        if len(units) > 1:
            raise ValueError(
                f"The column {name!r} holds numbers in different units, {units[0] or 'none'!r} and "
                f"{units[1]!r}. Write them in one{self._other_remedy}."
            )
        if units and "unit" not in self.notation[name]:
            how = "as fractions" if units == ["%"] else f"without their {units[0]!r}"
            notify(f"Reading the numbers of {name!r} {how}.")
        return "".join(units)

    def _check_unit(self, name: str, unit: str, largest: float) -> None:
        """Raises if the unit differs from that in training or in earlier batches.

        A plain number stands for a percentage only if it can be a fraction.
        """
        noted = self.notation[name]
        for earlier in filter(None, (self._model_notation.get(name), noted)):
            then, bound = earlier.get("unit", ""), earlier.get("largest", 0.0)
            if then and unit:
                is_same_sign = then[-1] == unit[-1] == "$" and "$" in (then, unit)  # as in US$
                differs = then != unit and not is_same_sign
            else:
                plain, scaled = (largest, bound) if then else (bound, largest)
                most_plain = max(1.0, 2 * scaled) if "%" in (then, unit) else 0.0
                differs = (then or unit) in _SCALES and plain > most_plain
            if differs:
                raise ValueError(
                    f"The column {name!r} had the unit {then or 'none'!r}, and now has "
                    f"{unit or 'none'!r}. Write it as it was."
                )
        noted["largest"] = max(largest, noted.get("largest", 0.0))
        if unit:
            noted["unit"] = unit

    def _dates(self, table: Any, name: str, text: Any) -> Any:
        distinct, noted = text.drop_null().unique().to_pylist(), self.notation[name]
        order = self._dialect.date_format or noted.get("order")
        order = order or self._order(table, name, distinct)
        noted |= {"order": order} if order else {}
        found = {cell: dates.date_of(cell, order or dates.DAY_FIRST) for cell in distinct}
        examples = {date.tzinfo is not None: cell for cell, date in found.items() if date}
        if len(examples) > 1:
            raise ValueError(
                f"The column {name!r} mixes dates with and without a time zone, such as "
                f"{examples[True]!r} and {examples[False]!r}. Give a zone to all or to none."
            )
        zone = "UTC" if True in examples else None
        values = each_distinct(text, found.get, arrow.timestamp("us", zone))
        return self._checked(table, name, text, values, Kind.DATE)

    def _order(self, table: Any, name: str, distinct: list[str]) -> str | None:
        def shown(cells: Any) -> list[str]:
            are_dates = compute.all(matching(cells, dates.LIKE_DATES)).as_py()
            return dates.orders_of(cells.to_pylist()) if are_dates else []

        form = self._model_notation.get(name, {}).get("order", dates.DAY_FIRST)
        if form not in dates.ORDERS and all(dates.date_of(cell, form) for cell in distinct):
            return form
        orders = dates.orders_of([cell for cell in distinct if not cell[:4].isdigit()])
        if len(orders) < 2:
            return next(iter(orders), None)
        for agreed in self._agreed(table, name, "order", shown):
            if len(agreed) == 1 and agreed <= {*orders}:
                return agreed.pop()
        raise ValueError(
            f"The column {name!r} holds dates such as {distinct[0]!r}, which may be "
            f"{' or '.join(orders)}. Pass --date-format, such as %d/%m/%Y or %m/%d/%Y."
        )
