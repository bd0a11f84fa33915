"""From the rows of a CSV file or a sheet to a table: its names, and which rows are data."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, compress, islice
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.cli.flags import Dialect
from gpuensemble.cli.libraries import arrow, compute, matching
from gpuensemble.cli.terminal import notify
from gpuensemble.cli.totals import SUBTOTAL, TOTAL, rows_of_sums
from gpuensemble.core.text import shortened

Record = list[str]

LINE = "\0line"  # the column that has each row's line in the file
HEAD_ROWS = 200  # among which the names are
_CHUNK_CELLS = 2**16  # as Python objects at a time
_SUMMARY = r"(count|mean|median|min|max|minimum|maximum):?"  # no data, if a total is above it


class Chunk(NamedTuple):
    """Consecutive rows of a file."""

    lines: Sequence[int]  # in which each row starts
    rows: Iterable[Record]  # their cells
    table: Any = None  # the same with null for empty cells, if all have the expected width


#: Reads a number of rows that should have a given width.
ReadRows = Callable[[int, int], Chunk]


def folded(name: str) -> str:
    """A column's name without the differences of case, spaces and underscores."""
    words = unicodedata.normalize("NFKC", name).replace("_", " ").replace("\ufeff", "")
    return " ".join(words.casefold().split())


def _filled(record: Record) -> Record:
    return [cell for cell in map(str.strip, record) if cell]


def _matches(pattern: str, cell: str) -> bool:
    return bool(re.fullmatch(pattern, cell, re.IGNORECASE))


def is_number(cell: str) -> bool:
    return _matches(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?|nan", cell)


def usual_width(head: Sequence[Record]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    widths = Counter(len(row) for row in head if _filled(row))
    return widths.most_common(1)[0] if widths else (0, 0)


def find_names(head: Sequence[Record], wanted: Collection[str]) -> tuple[int, int]:
    """The row of names, and how many of the wanted ones it has. A title has fewer, or is sparse."""
    keys = set(map(folded, wanted))
    hits = [len(keys.intersection(map(folded, row))) for row in head]
    sizes = [len(_filled(row)) for row in head]
    if not any(hits):
        return _first_full_row(head, min(usual_width(head)[0], max(sizes, default=0))), 0
    first, *others = (n for n, n_hits in enumerate(hits) if 2 * n_hits > max(hits))
    fuller = (n for n in others if n <= first + 3 and sizes[n] >= 2 * sizes[first])
    found = next(fuller, first)
    return found, hits[found]


def _first_full_row(head: Sequence[Record], width: int) -> int:
    """The header's row, if no wanted name shows it.

    Numbers are names only in the first row, or as pandas counts three or more columns.
    """
    for n, row in enumerate(head):
        filled = _filled(row)
        is_after_index = bool(filled) and row == ["", *filled]
        if is_after_index or 2 * len(filled) >= max(width, 3):
            is_counted = len(filled) > 2 and filled == list(map(str, range(len(filled))))
            if is_counted or not all(map(is_number, filled)):
                return n
            break
    return next((n for n, row in enumerate(head) if _filled(row)), 0)


def _leave_out(lines: Sequence[int], why: str) -> None:
    if lines:
        span = f"line {lines[0]}" if len(lines) == 1 else f"lines {lines[0]} to {lines[-1]}"
        notify(f"Leaving out {span}: {why}.")


def _shown(record: Record) -> str:
    return repr(shortened(" ".join(_filled(record)), 50))


class TableExtractor:
    """Finds a file's header, and makes tables of the data below it.

    Any row that is left out is announced, and a ragged one is an error.
    """

    def __init__(
        self, read: ReadRows, dialect: Dialect, wanted: Collection[str], known: Collection[str]
    ) -> None:
        """A row that starts with one of a model's `known` categories is always data."""
        self._read, self._known, skip = read, known, dialect.skip
        self._omitted = set(dialect.omit_line or ())
        lines, rows, _ = read(HEAD_ROWS + (skip or 0), 0)
        head = list(rows)
        first = find_names(head, wanted)[0] if skip is None else bisect_right(lines, skip)
        if skip is None and (title := next(filter(_filled, head[:first]), None)):
            _leave_out(lines[:first], f"{_shown(title)} is above the column names")
        self._names = [name.strip() for name in head[first]] if first < len(head) else []
        self.places = self._named_places()
        body = head[first + 1 :]
        self._head, self._width = (lines[first + 1 :], body), len(self._names)
        width = usual_width(body)[0]
        overflows = any(_filled(row[self._width :]) for row in body if len(row) == width)
        if width > max(self.places.values()) and not overflows:
            self._width = width  # only the names, or only the rows, end in empty fields
        self._keys = [folded(name) for name in self.places]
        self._first_cells = {*self._names, *("\ufeff" + name for name in self._names), *head[first]}

    def _chunks(self) -> Iterator[Chunk]:
        yield Chunk(*self._head)
        while (chunk := self._read(1 + _CHUNK_CELLS // self._width, self._width)).lines:
            yield chunk

    def _named_places(self) -> dict[str, int]:
        """Each named column's position. One with no name is an index or padding."""
        if not (counts := Counter(filter(None, self._names))):
            raise ValueError("it is empty, or needs --skip to reach its names.")
        if (most := counts.most_common(1)[0])[1] > 1:
            raise ValueError(f"it has {most[1]} columns named {most[0]!r}. Rename one.")
        if unnamed := [str(place + 1) for place, name in enumerate(self._names) if not name]:
            notify(f"Leaving out the columns with no name: number {', '.join(unnamed)}.")
        return {name: place for place, name in enumerate(self._names) if name}

    def _is_known(self, cell: str) -> bool:
        return any(form in self._known for form in (cell, cell.capitalize(), cell.lower()))

    def _repeats_names(self, line: int, filled: Record) -> bool:
        """Whether the row repeats the header. Raises if it has the names of another table."""
        cells = list(map(folded, filled))
        n_names = len(set(cells).intersection(self._keys))
        if not n_names or any(is_number(cell) and cell not in self._keys for cell in cells):
            return False
        if all(map(is_number, cells)) or all(map(self._is_known, filled)):
            return False
        if cells != self._keys and 2 * n_names > max(len(self._keys), 2):
            raise ValueError(
                f"line {line} starts a table with other columns, or another order. "
                "Save each table in its own file."
            )
        return cells == self._keys

    def _is_subtotal(self, filled: Record) -> bool:
        """Whether the row is a subtotal. In a full row, words after `Subtotal` may make a name."""
        pattern = SUBTOTAL if len(filled) >= len(self.places) else rf"{SUBTOTAL}\b.*"
        return _matches(pattern, filled[0]) and not self._is_known(filled[0])

    def _is_data(self, line: int, row: Record) -> bool:
        """Whether the row is data. Raises if that is unclear."""
        if line in self._omitted:
            return False
        if not (filled := _filled(row)):
            if not row and self._width == 1:  # where it may have meant a missing value
                _leave_out([line], 'it is blank. Write "" for a missing value')
            return len(row) == self._width
        if self._repeats_names(line, filled):
            _leave_out([line], "it repeats the column names")
            return False
        if self._is_subtotal(filled):
            _leave_out([line], f"{_shown(row)} is a total")
            return False
        if len(row) != self._width:
            raise ValueError(
                f"line {line} has {len(row)} fields, where there are {self._width} columns: "
                f"{_shown(row)}. Mend it, or pass --omit-line {line}, or the right --delimiter."
            )
        return True

    def _is_total(self, row: Record, above: Iterable[Record]) -> bool:
        """Whether the row is a total. A label that other rows have too is a category."""
        label, *figures = _filled(row)
        if not _matches(TOTAL, label) or self._is_known(label):
            return False
        has_figures = bool(re.search(r"\d", "".join(figures)))
        return has_figures and not any(label in _filled(other) for other in above)

    def _is_note(self, row: Record) -> bool:
        """Whether the row is a note. A short row of values is not: it is ragged."""
        label, *others = _filled(row)
        if len(row) >= self._width or is_number(label) or self._is_known(label):
            return False
        if len(re.split(r"[;\t|]", label)) == self._width:  # a row with another delimiter
            return False
        return not others or _matches(rf"#.*|[^\d:]+:.*|{_SUMMARY}|{TOTAL}", label)

    def _may_be_note(self, row: Record) -> bool:
        """Whether a row of full width would be a note if it were below an empty row or a total."""
        label, *others = _filled(row)
        is_phrase = not others and self._width > 2 and _matches(r".*[^\W\d].*\s.*", label)
        return (is_phrase or _matches(_SUMMARY, label)) and not self._is_known(label)

    def _start_of_footer(self, lines: Sequence[int], rows: list[Record]) -> int:
        """Where the last empty rows, totals and notes start. They are data if others follow."""
        start = len(rows)
        for n in reversed(range(len(rows))[-_CHUNK_CELLS:]):
            row, is_first = rows[n], lines[n] == self._head[0][0]
            is_spare = not _filled(row) or self._is_note(row)
            if is_spare or (not is_first and self._is_total(row, islice(rows, n))):
                start = n
            elif not self._may_be_note(row):
                break
        return start

    def _data(self) -> Iterator[tuple[Sequence[int], Any]]:
        footer_lines: Sequence[int] = []
        footer: list[Record] = []
        for lines, given, table in self._chunks():
            if table is not None and not footer and self._is_all_data(table):
                yield lines, table
                continue
            lines, rows = [*footer_lines, *lines], [*footer, *given]
            end = self._start_of_footer(lines, rows)
            lines, footer_lines = lines[:end], lines[end:]
            rows, footer = rows[:end], rows[end:]
            is_regular = set(map(len, rows)) == {self._width}
            if not (is_regular and self._is_all_data(table := self._table(rows))):
                are_data = list(map(self._is_data, lines, rows))
                lines = list(compress(lines, are_data))
                table = self._table(list(compress(rows, are_data)))
            yield lines, table
        note = next(filter(_filled, footer), None)
        why = f"{_shown(note)} is below the table" if note else "the table ends in empty rows"
        _leave_out(list(compress(footer_lines, footer)), why)  # blank lines need no notice

    def _is_all_data(self, table: Any) -> bool:
        """Whether every row is data. The test is quick, and says no when in doubt."""
        last = _filled([column[-1].as_py() or "" for column in table.columns])
        if self._omitted or len(last) < min(2, self._width):
            return False
        if _matches(f"{TOTAL}|{_SUMMARY}", last[0]):
            return False
        firsts = table[0].fill_null("")
        is_name = compute.is_in(firsts, arrow.array(self._first_cells, firsts.type))
        return not compute.any(compute.or_(is_name, matching(firsts, f"{SUBTOTAL}.*"))).as_py()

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
    if not (rows := rows_of_sums(table.drop_columns(LINE))):
        return table
    for line in table[LINE].take(rows).to_pylist():
        _leave_out([line], "it holds the sums of other rows")
    return table.take(np.delete(np.arange(len(table)), rows))
