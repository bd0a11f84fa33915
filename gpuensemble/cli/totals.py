"""Rows that hold the sums of other rows."""

from typing import Any

import numpy as np

from gpuensemble.cli.amounts import Amounts, plain_numbers
from gpuensemble.cli.libraries import compute, matching

SUBTOTAL = r"(sub-?total|grand total|zwischensumme|sous-total):?"
_WORDS = "totals?|totale|totaal|sum|summe|suma|gesamt|итого|合計|合计"
TOTAL = rf"({_WORDS}|average|{SUBTOTAL})\s*(:|\(.*\))?"
_LABEL = rf"(.* )?({_WORDS}|{SUBTOTAL})([ :].*)?"  # as in "North Total" and "Total sales"
_ROWS_PEEKED = 20


def _numbers(column: Any) -> np.ndarray:
    """A column of text as numbers, with NaN for other cells."""
    if (values := plain_numbers(column)) is None:
        amounts = Amounts(compute.utf8_trim_whitespace(column))
        values = amounts.values(amounts.marks()[0])
    return np.nan_to_num(values.to_numpy(), nan=np.nan, posinf=np.nan, neginf=np.nan)


def _equal(sums: Any, totals: Any) -> Any:
    """Whether sums equal totals, up to the rounding of cents. Zeros never do."""
    tolerance = np.clip(0.01, 1e-4 * np.abs(totals), 1e-3 * np.abs(totals))
    return np.abs(sums - totals) < tolerance


def _labelled_sums(table: Any) -> list[int]:
    """Rows called totals, if most sum the rows since the one before, or all other rows."""
    labels = table[0].combine_chunks()
    rows = compute.indices_nonzero(matching(labels, _LABEL)).to_numpy().astype(np.int64)
    if not len(rows):
        return []
    starts = np.append(0, rows[:-1] + 1)
    n_sums, n_numbers = np.zeros(len(rows)), np.zeros(len(rows))
    for column in table.columns[1:]:
        if np.isnan(totals := _numbers(column.take(rows))).all():
            continue
        values = np.nan_to_num(_numbers(column))
        values[rows] = 0
        running = np.append(0, np.cumsum(values))
        n_sums += _equal(running[rows] - running[starts], totals) | _equal(running[-1], totals)
        n_numbers += ~np.isnan(totals)
    are_sums = n_sums >= np.maximum(1, n_numbers / 3)
    are_telling = are_sums & (rows - starts != 1)  # one row may just be repeated
    return rows[are_sums].tolist() if are_telling.mean() > 0.5 else []


def _ends_in_sums(table: Any) -> bool:
    """Whether the last row sums the others. The fewer the rows, the more columns must agree."""
    n_sums, n_numbers = 0, 0
    for column in table.columns:
        ends = column.take([*range(min(_ROWS_PEEKED, len(column) - 1)), len(column) - 1])
        *first, last = np.abs(_numbers(ends))
        n_numbers += int(not np.isnan(last))
        if last > np.nanmax([0, *first]) + np.nansum(first) / 2:  # a quicker test
            values = np.nan_to_num(_numbers(column))
            others, total = values[:-1], values[-1]
            n_sums += int(np.count_nonzero(others) > 3 and _equal(others.sum(), total))
    has_label = n_numbers < table.num_columns
    if not has_label and len(table) < 10:
        return False
    least = 1 if has_label and len(table) >= 20 else 2
    return n_sums >= max(least, n_numbers / 3)


def rows_of_sums(table: Any) -> list[int]:
    """The positions of the rows that sum others, in a table of text."""
    if len(table) < 5:
        return []
    return _labelled_sums(table) or ([len(table) - 1] if _ends_in_sums(table) else [])
