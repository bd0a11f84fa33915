"""The hour, day of the week and month of dates, as features."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuensemble.data.features import Features
from gpuensemble_kernels.common.records import MISSING

_HOUR, _DAY = 3600, 86_400  # seconds
_DAYS_IN_400_YEARS = 146_097  # after which the calendar repeats
_THURSDAY = 3  # the first day of 1970, where Monday is 0


class DatePart(NamedTuple):
    """A part of a date: `codes[floor(seconds / step) mod len(codes)]`."""

    step: int  # seconds
    codes: np.ndarray  # uint8


@functools.cache
def date_parts() -> tuple[DatePart, ...]:
    days = np.arange(_DAYS_IN_400_YEARS).astype("datetime64[D]")
    months = days.astype("datetime64[M]").astype(np.int64) % 12
    return (
        DatePart(_HOUR, np.arange(24, dtype=np.uint8)),
        DatePart(_DAY, ((np.arange(7) + _THURSDAY) % 7).astype(np.uint8)),
        DatePart(_DAY, months.astype(np.uint8)),
    )


def date_codes(features: Features, columns: Sequence[int]) -> np.ndarray:
    """uint8 [part of each column, row], on the host."""
    parts = date_parts() if len(columns) else ()
    codes = np.full((len(columns), len(parts), features.shape[0]), MISSING, np.uint8)
    for by_part, column in zip(codes, map(features.column, columns), strict=True):
        if not column.is_blank():  # or it may be of any kind
            is_known = np.isfinite(column.values)
            for by_row, (step, cycle) in zip(by_part, parts, strict=True):
                steps = np.floor(column.values[is_known] / step).astype(np.int64)
                by_row[is_known] = cycle[steps % len(cycle)]
    return codes.reshape(-1, features.shape[0])
