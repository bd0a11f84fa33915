"""The rows of a CSV file or of a workbook's sheet, as text."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

from gpuensemble.cli.flags import Dialect
from gpuensemble.cli.libraries import arrow, arrow_csv, calamine, webencodings
from gpuensemble.cli.records import HEAD_ROWS, Chunk, Record, find_names, folded, usual_width
from gpuensemble.cli.terminal import notify
from gpuensemble.core.text import listed

_READ_BYTES, _MOST_FIELD_CHARACTERS = 2**20, 2**24
_DELIMITERS, _NO_DELIMITER = "\t;|,", "\x1f"


def _lines(text: str) -> io.StringIO:
    """The text's lines, with quotes doubled where Spark wrote a backslash before them."""
    if '\\"' in text:
        text = re.sub(r'(?m)^.*\\"\w.*', lambda line: line[0].replace('\\"', '""'), text)
    return io.StringIO(text, newline=None)


def _blocks_of_lines(stream: Any, encoding: str) -> Iterator[io.StringIO]:
    """The decoded stream, in blocks of whole lines. A byte-order mark overrules the encoding."""
    rest, blocks = "", iter(partial(stream.read, _READ_BYTES), b"")
    try:
        given = webencodings.Encoding(encoding, codecs.lookup(encoding))
        for text in webencodings.iter_decode(blocks, given, "strict")[0]:
            text = rest + text
            end = 1 + max(text.rfind("\n"), text.rfind("\r", 0, -1))
            yield _lines(text[:end])
            rest = text[end:]
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not {encoding} text ({error}). Pass its --encoding, such as cp1252."
        ) from None
    yield _lines(rest)


def _delimiter(lines: list[str], wanted: Collection[str]) -> str:
    """The delimiter that gives the wanted names, or else the most rows of one width."""

    def rank(delimiter: str) -> tuple[int, bool, int]:
        head: list[list[str]] = []
        with suppress(csv.Error):
            head += csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        row, n_found = find_names(head, wanted)
        width, n_rows = usual_width(head)
        is_split = bool(head) and len(head[row]) > 1
        n_regular = n_rows if is_split and width > 1 else 0
        return n_found, is_split or delimiter == _NO_DELIMITER, n_regular

    return max(_DELIMITERS + _NO_DELIMITER, key=rank)


class CsvReader:
    """Reads a CSV file's rows in chunks."""

    def __init__(self, stream: Any, dialect: Dialect, wanted: Collection[str]) -> None:
        lines = chain.from_iterable(_blocks_of_lines(stream, dialect.encoding))
        head = list(islice(lines, HEAD_ROWS + (dialect.skip or 0)))
        csv.field_size_limit(_MOST_FIELD_CHARACTERS)
        self.delimiter = dialect.delimiter or _delimiter(head[dialect.skip :], wanted)
        self._lines, self._next_line = chain(head, lines), 1

    def read(self, n_rows: int, width: int) -> Chunk:
        first, block = self._next_line, list(islice(self._lines, n_rows))
        reader = csv.reader(
            chain(block, self._lines), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        if width and (table := self._regular(block, width)) is not None:
            self._next_line += len(block)
            return Chunk(range(first, self._next_line), islice(reader, len(block)), table)
        rows: list[Record] = []
        try:
            rows.extend(islice(reader, len(block)))
        except csv.Error as error:
            line = first + sum(map(_n_lines, rows))
            raise ValueError(
                f"a quote in line {line} is not closed where its field ends ({error}). "
                "Mend it, or pass the right --delimiter."
            ) from None
        self._next_line += reader.line_num
        return Chunk(list(accumulate(map(_n_lines, rows), initial=first))[:-1], rows)

    def _regular(self, block: list[str], width: int) -> Any:
        """The lines as a table, if each is a row of this width. Arrow is five times as fast."""
        text, names = "".join(block), list(map(str, range(width)))
        if text.count('"') % 2 or f"{self.delimiter} " in text or text.startswith("\ufeff"):
            return None
        with suppress(ValueError):
            table = arrow_csv.read_csv(
                arrow.py_buffer(text.encode()),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**30),
                arrow_csv.ParseOptions(delimiter=self.delimiter),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, arrow.large_string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            return table if len(table) == len(block) else None
        return None


def _n_lines(record: Record) -> int:
    return 1 + "".join(record).count("\n")


class SheetReader:
    """Gives a sheet's cells as the text that a clean CSV file would have."""

    delimiter = None

    def __init__(self, path: Path, dialect: Dialect, wanted: Collection[str]) -> None:
        self._mark, self._next_line = dialect.decimal or ".", 1
        try:
            book = calamine.CalamineWorkbook.from_path(path)
            names = book.sheet_names
            if dialect.sheet is not None:
                named = [name for name in names if folded(name) == folded(dialect.sheet)]
                numbered = [name for n, name in enumerate(names, 1) if str(n) == dialect.sheet]
                names = named or numbered
            sheets = {name: book.get_sheet_by_name(name) for name in names}
        except calamine.CalamineError as error:
            raise ValueError(f"it is no sound workbook ({error}).") from None
        heads = {
            name: self._texts(sheet.to_python(False, HEAD_ROWS))
            for name, sheet in sheets.items()
            if sheet.height
        }
        found = {name: find_names(head, wanted)[1] for name, head in heads.items()}
        best = [name for name, n_found in found.items() if n_found == max(found.values())]
        if len(best) != 1:
            choices = listed(best or book.sheet_names)
            raise ValueError(f"pass --sheet, to choose a table among {choices}.")
        if len(heads) > 1:
            notify(f"Reading the sheet {best[0]!r}.")
        self._rows = iter(sheets[best[0]].to_python(False))

    def _text(self, cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self._mark)
        return str(cell)

    def _texts(self, rows: Iterable[list[Any]]) -> list[Record]:
        return [list(map(self._text, row)) for row in rows]

    def read(self, n_rows: int, width: int) -> Chunk:
        first, rows = self._next_line, self._texts(islice(self._rows, n_rows))
        self._next_line += len(rows)
        return Chunk(range(first, self._next_line), rows)
