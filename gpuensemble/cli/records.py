"""From the rows of a CSV file or a sheet to a table: its names, and which rows are data."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.cli.amounts import Amounts
from gpuensemble.cli.libraries import arrow, compute, matching
from gpuensemble.cli.terminal import say
from gpuensemble.core.text import shortened

Record = list[str]

LINE = "\0line"  # the column that has each row's line in the file
HEAD_ROWS = 200  # among which the names are
_CHUNK_CELLS = 2**16  # as Python objects at a time
_SUBTOTAL = r"(sub-?total|grand total|zwischensumme|sous-total)\b.*"
TOTAL = re.compile(
    rf"(totals?|totale|totaal|sum|summe|suma|gesamt|average|итого|合計|合计)\s*(:|\(.*\))?|{_SUBTOTAL}",
    re.IGNORECASE,
)


class Chunk(NamedTuple):
    lines: Sequence[int]  # in which each row starts
    rows: Iterable[Record]
    table: Any = None  # the same with null for empty cells, if all have the expected width


def folded(name: str) -> str:
    words = unicodedata.normalize("NFKC", name).replace("_", " ").replace("\ufeff", "")
    return " ".join(words.casefold().split())


def _filled(record: Record) -> Record:
    return [cell for cell in map(str.strip, record) if cell]


def usual_width(head: Sequence[Record]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    return (Counter(len(own) for own in head if _filled(own)).most_common(1) or [(0, 0)])[0]


def find_names(head: Sequence[Record], wanted: Collection[str]) -> tuple[int, int]:
    """The row of names, and how many of the wanted ones it has. A title has fewer, or is sparse."""
    keys = set(map(folded, wanted))
    hits = [len(keys.intersection(map(folded, own))) for own in head]
    sizes = [len(_filled(own)) for own in head]
    rows = [row for row, own in enumerate(hits) if own and 2 * own > max(hits)]
    if not rows:
        width = min(usual_width(head)[0], max(sizes, default=0))
        return next((row for row, size in enumerate(sizes) if 2 * size >= max(width, 3)), 0), 0
    row = next(
        (own for own in rows if own <= rows[0] + 3 and sizes[own] >= 2 * sizes[rows[0]]), rows[0]
    )
    return row, hits[row]


def _leave_out(lines: Sequence[int], why: str) -> None:
    if lines:
        span = f"line {lines[0]}" if len(lines) == 1 else f"lines {lines[0]} to {lines[-1]}"
        say(f"Leaving out {span}: {why}.", stderr=True)


def _shown(record: Record) -> str:
    return repr(shortened(" ".join(_filled(record)), 50))


class Records:
    """The rows below the names. Any that is left out is announced, and a ragged one is an error."""

    def __init__(
        self,
        read: Callable[[int, int], Chunk],
        skip: int | None,
        wanted: Collection[str],
        omitted: Collection[int],
        known: Collection[str],
    ) -> None:
        """`read` takes a number of rows and their width. No `known` category is a total."""
        self._read, self._omitted, self._known = read, set(omitted), known
        lines, rows, _ = read(HEAD_ROWS + (skip or 0), 0)
        head = list(rows)
        first = find_names(head, wanted)[0] if skip is None else bisect_right(lines, skip)
        if above := [row for row in range(first) if _filled(head[row])] * (skip is None):
            _leave_out(lines[:first], f"{_shown(head[above[0]])} is above the column names")
        self._names = [own.strip() for own in head[first]] if first < len(head) else []
        self.places = self._named_places()
        self._head, self._width = (lines[first + 1 :], head[first + 1 :]), len(self._names)
        width, n_named = usual_width(self._head[1])[0], 1 + max(self.places.values())
        if width >= n_named and not any(
            _filled(own[self._width :]) for own in self._head[1] if len(own) == width
        ):
            self._width = width  # only the names, or only the rows, end in empty fields
        self._keys = {folded(own) for own in self.places if not own.lstrip("-")[:1].isdigit()}
        self._first_cells = {*self._names, *("\ufeff" + own for own in self._names), *head[first]}

    def _chunks(self) -> Iterator[Chunk]:
        yield Chunk(*self._head)
        while (chunk := self._read(1 + _CHUNK_CELLS // self._width, self._width)).lines:
            yield chunk

    def _named_places(self) -> dict[str, int]:
        """A column with no name is an index, as pandas and R write it, or padding."""
        if not (counts := Counter(filter(None, self._names))):
            raise ValueError("it is empty, or needs --skip to reach its names.")
        if (most := counts.most_common(1)[0])[1] > 1:
            raise ValueError(f"it has {most[1]} columns named {most[0]!r}. Rename one.")
        if unnamed := [str(place + 1) for place, name in enumerate(self._names) if not name]:
            say(f"Leaving out the columns with no name: number {', '.join(unnamed)}.", stderr=True)
        return {name: place for place, name in enumerate(self._names) if name}

    def _is_data(self, line: int, row: Record) -> bool:
        """Raises if it is unclear."""
        filled = _filled(row)
        if line in self._omitted or (not filled and len(row) != self._width):
            return False
        n_names = len(self._keys.intersection(map(folded, filled)))
        if n_names == len(self._keys) == len(filled) > 0 and [*map(folded, filled)] == [
            *map(folded, self.places)
        ]:
            _leave_out([line], "it repeats the column names")
            return False
        if 2 * n_names > max(len(self._keys), 2):
            raise ValueError(
                f"line {line} starts a table with other columns, or another order. "
                "Save each table in its own file."
            )
        if (
            filled
            and re.fullmatch(_SUBTOTAL, filled[0], re.IGNORECASE)
            and filled[0] not in self._known
        ):
            _leave_out([line], f"{_shown(row)} is a total")
            return False
        if len(row) != self._width:
            raise ValueError(
                f"line {line} has {len(row)} fields, where there are {self._width} columns: "
                f"{_shown(row)}. Mend it, or pass --omit-line {line}, or the right --delimiter."
            )
        return True

    def _start_of_footer(self, rows: list[Record]) -> int:
        """Empty rows, totals and notes. They are data after all if other rows follow."""
        end = start = len(rows)
        while end and len(rows) - end < _CHUNK_CELLS:
            row, filled = rows[end - 1], _filled(rows[end - 1])
            is_total = bool(filled) and TOTAL.fullmatch(filled[0]) and filled[0] not in self._known
            is_total = is_total and sum(filled[0] in _filled(own) for own in rows[:end]) == 1
            if not filled or len(row) < self._width or is_total:
                start = end - 1
            elif len(filled) > 1 or self._width < 3 or not re.search(r"[^\W\d].*\s", filled[0]):
                break  # else it is a note, if a row above it belongs to the footer
            end -= 1
        return start

    def _data(self) -> Iterator[tuple[Sequence[int], Any]]:
        footer_lines: Sequence[int] = []
        footer: list[Record] = []
        for lines, given, table in self._chunks():
            if table is not None and not footer and self._is_all_data(table):
                yield lines, table
                continue
            lines, rows = [*footer_lines, *lines], [*footer, *given]
            end = self._start_of_footer(rows)
            lines, footer_lines, rows, footer = lines[:end], lines[end:], rows[:end], rows[end:]
            is_regular = set(map(len, rows)) == {self._width}
            if not (is_regular and self._is_all_data(table := self._table(rows))):
                kept = [
                    n for n, own in enumerate(zip(lines, rows, strict=True)) if self._is_data(*own)
                ]
                lines, table = [lines[n] for n in kept], self._table([rows[n] for n in kept])
            yield lines, table
        shown = [
            (line, own)
            for line, own in zip(footer_lines, footer, strict=True)
            if len(own) > 1 or _filled(own)
        ]
        notes = [own for _, own in shown if _filled(own)]
        why = f"{_shown(notes[0])} is below the table" if notes else "the table ends in empty rows"
        _leave_out([line for line, _ in shown], why)

    def _is_all_data(self, table: Any) -> bool:
        """A quick test, which errs towards looking at each row."""
        firsts, last = table[0].fill_null(""), [own[-1].as_py() or "" for own in table.columns]
        is_name = compute.is_in(firsts, arrow.array(self._first_cells, firsts.type))
        is_odd = compute.any(compute.or_(is_name, matching(firsts, _SUBTOTAL))).as_py()
        is_short = len(filled := _filled(last)) < min(2, self._width)
        return not (self._omitted or is_odd or is_short or TOTAL.fullmatch(filled[0]))

    def _table(self, rows: list[Record]) -> Any:
        cells = arrow.array(list(chain.from_iterable(rows)), arrow.large_string())
        cells = compute.if_else(compute.equal(cells, ""), None, cells)
        columns = [cells.take(np.arange(n, len(cells), self._width)) for n in range(self._width)]
        return arrow.table(columns, list(map(str, range(self._width))))

    def tables(self, most_cells: float) -> Iterator[Any]:
        tables, n_cells, is_whole = list[Any](), 0, True
        for lines, table in self._data():
            if n_cells >= most_cells:
                yield arrow.concat_tables(tables).combine_chunks()
                tables, n_cells, is_whole = [], 0, False
            named = table.select([*self.places.values()]).rename_columns([*self.places])
            tables.append(named.append_column(LINE, [np.fromiter(lines, np.int64, len(lines))]))
            n_cells += len(table) * self._width
        table = arrow.concat_tables(tables).combine_chunks()
        yield _without_sums(table) if is_whole else table


def _without_sums(table: Any) -> Any:
    """A last row that holds the sums of the others, whatever it is called."""
    columns, n_sums, n_numbers = table.drop_columns(LINE).columns, 0, 0
    if len(table) < 5:
        return table
    for column in columns:
        ends = arrow.chunked_array(
            [*column[: min(20, len(column) - 1)].chunks, *column[-1:].chunks]
        )
        amounts = Amounts(compute.utf8_trim_whitespace(ends))
        *first, last = np.abs(amounts.values(mark := amounts.marks()[0]).to_numpy())
        n_numbers += last == last
        if last > np.nanmax([0, *first]) + np.nansum(first) / 2:
            *others, total = Amounts(compute.utf8_trim_whitespace(column)).values(mark).to_numpy()
            n_sums += int(np.count_nonzero(np.nan_to_num(others))) > 3 and np.isclose(
                np.nansum(others), total, 1e-4, 0.01
            )
    if n_sums < max(1 + (len(table) < 20), n_numbers / 3):
        return table
    _leave_out(table[LINE][-1:].to_pylist(), "it holds the sums of the rows above")
    return table[:-1]
