"""`gpuensemble predict`."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from tqdm import tqdm

import gpuensemble
from gpuensemble.backends.calls import running_on
from gpuensemble.cli import flags
from gpuensemble.cli.cells import Cells, is_text
from gpuensemble.cli.files import Rows, opened
from gpuensemble.cli.flags import Dialect
from gpuensemble.cli.libraries import arrow, compute
from gpuensemble.cli.names import KnownNames
from gpuensemble.cli.records import is_number
from gpuensemble.cli.results import Columns, write_csv, write_json
from gpuensemble.cli.terminal import check_output, say, say_json
from gpuensemble.core.table import Kind
from gpuensemble.estimators import access
from gpuensemble.export.inputs import InputColumns
from gpuensemble.io.atomic import replacing
from gpuensemble.io.model_files import MAX_BYTES


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From train, or from save.")],
    file: flags.DataFile,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the CSV here, not to the output.")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class.")
    ] = False,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy it, as for an ID; repeatable.")
    ] = None,
    device: flags.DeviceFlag = "auto",
    json: flags.Json = False,
    max_bytes: Annotated[int, typer.Option(help="The most that MODEL may unpack to.")] = MAX_BYTES,
    encoding: flags.Encoding = "utf-8",
    delimiter: flags.Delimiter = None,
    skip: flags.Skip = None,
    decimal: flags.Decimal = None,
    thousands: flags.Thousands = "",
    date_format: flags.DateFormat = None,
    na: flags.Missing = None,
    sheet: flags.Sheet = None,
    omit_line: flags.OmitLine = None,
    keep_case: flags.KeepCase = False,
) -> None:
    """Predict each row of a file of any size. Columns are matched by name."""
    dialect = Dialect.among(locals())
    if out:
        check_output(out, model, file)
    estimator = gpuensemble.load(model, max_bytes=max_bytes).set_params(device=device)
    with running_on(device):
        access.backend_of(estimator, trains=True)  # refuses a demand for CUDA that cannot be met
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"--probabilities: this {type(estimator).__name__} has none.")
    inputs, learnt = InputColumns(estimator), access.file_notation(estimator)
    na, keep_case = [*(na or ()), *learnt["na"]], keep_case or learnt["keep_case"]
    dialect = replace(dialect, na=na, keep_case=keep_case)
    wanted = [*(inputs.names or ()), *(keep or ())]
    known = {name for levels in inputs.levels.values() for name in levels if isinstance(name, str)}
    with opened(file, dialect, wanted, known) as rows:
        results = _results(estimator, inputs, rows, keep or [], probabilities)
        if out is None:
            (write_json if json else write_csv)(results, sys.stdout)
            return
        with replacing(out, "w", encoding="utf-8", newline="") as written:
            n_rows = write_csv(results, written)
    if json:
        say_json({"rows": n_rows, "out": str(out)})
    else:
        say(f"Wrote {n_rows:,} predictions to {out}", stderr=True)


class _Features:
    """Makes a model's table from each batch of a file, as `train` would have read it."""

    def __init__(self, model: Any, inputs: InputColumns, rows: Rows, kept: list[str]) -> None:
        names, labels = inputs.names, access.column_labels(model)
        if labels and {*labels} <= {*rows.names}:  # numbers, which a file's header has as text
            names = labels
        names = names or _names_in_order(rows, kept, inputs)
        self._sources = list(map(rows.column_named, names))
        if len(set(self._sources)) < len(names):
            missing = [name for name in names if name not in self._sources]
            raise ValueError(f"{rows.path} has no column {missing[0]!r}.")
        learnt = access.file_notation(model)["columns"]
        spelled = dict(zip(names, self._sources, strict=True))
        self._cells = Cells(
            rows, {spelled.get(name, name): notes for name, notes in learnt.items()}
        )
        self._inputs, self._written = inputs, rows.written
        self.known = {
            n: KnownNames(name, inputs.levels[n], rows.dialect.keep_case)
            for n, name in enumerate(self._sources)
            if inputs.kinds[n] == Kind.CATEGORY
        }

    def of(self, table: Any) -> Any:
        columns = [self._column(table, n, name) for n, name in enumerate(self._sources)]
        if self._inputs.names:
            return arrow.table(columns, self._inputs.names)
        return np.column_stack(list(map(_as_objects, columns)))

    def _column(self, table: Any, number: int, name: str) -> Any:
        column, cells, kind = table[name], self._cells, Kind(self._inputs.kinds[number])
        if kind != Kind.CATEGORY:
            if number not in self._inputs.with_thresholds and kind == Kind.NUMBER:
                present = cells.trimmed(column) if is_text(column) else column
                return compute.if_else(present.is_null(nan_is_null=True), np.nan, 0.0)
            return cells.converted(table, name, kind) if is_text(column) else column
        known = self.known[number]
        if not is_text(column):
            if known.are_numbers and arrow.types.is_temporal(column.type):
                return column
            return known.matched(cells.trimmed(column))
        if known.are_numbers and (kind := cells.kind_of(column)) in (Kind.DATE, Kind.DURATION):
            return cells.converted(table, name, kind)
        if name not in self._written:
            return known.matched(cells.stored(column))
        levels = self._inputs.levels[number]
        return known.matched(cells.trimmed(column, not known.are_numbers, levels))


def _results(
    model: Any, inputs: InputColumns, rows: Rows, keep: list[str], probabilities: bool
) -> Iterator[Columns]:
    kept, n_rows = list(map(rows.column_named, keep)), 0
    features = _Features(model, inputs, rows, kept)
    with tqdm(unit=" rows", unit_scale=True, leave=False, disable=None) as progress:
        for table in rows.tables:
            found = _predictions(model, features.of(table), probabilities)
            if clashes := found.keys() & kept:
                raise ValueError(f"--keep {clashes.pop()} has the name of a column of results.")
            yield {name: table[name].to_pylist() for name in kept} | found
            n_rows += len(table)
            progress.update(len(table))
    if n_rows == 0:
        raise ValueError(f"{rows.path} has no rows.")
    for known in features.known.values():
        known.announce()


def _names_in_order(rows: Rows, kept: list[str], inputs: InputColumns) -> list[str]:
    n_columns = len(inputs.columns)
    names = [name for name in rows.names if name not in kept]
    if len(names) != n_columns:
        raise ValueError(
            f"The model knows its {n_columns} columns only by their order, and "
            f"{rows.path} has {len(names)} beside any that --keep names."
        )
    of_numbers = [name for n, name in enumerate(names) if inputs.kinds[n] == Kind.NUMBER]
    are_values = all(name in rows.written and is_number(name) for name in of_numbers or names)
    if are_values and names != list(map(str, range(n_columns))):
        raise ValueError(f"{rows.path} starts with numbers. Add a row of column names above them.")
    return names


def _as_objects(column: Any) -> np.ndarray:
    if getattr(column.type, "tz", None):  # which NumPy would drop
        return np.array(column.to_pylist(), object)
    return np.asarray(column).astype(object)


def _predictions(model: Any, X: Any, probabilities: bool) -> Columns:
    predicted = model.predict(X).reshape(len(X), -1).T
    suffixes = [""] if len(predicted) == 1 else [f"_{n}" for n in range(len(predicted))]
    found = {
        f"prediction{suffix}": output.tolist()
        for suffix, output in zip(suffixes, predicted, strict=True)
    }
    if probabilities:
        chances, classes = model.predict_proba(X), model.classes_
        if len(predicted) == 1:
            chances, classes = [chances], [classes]
        for suffix, matrix, labels in zip(suffixes, chances, classes, strict=True):
            names = (f"probability{suffix}_{label}" for label in labels)
            found |= dict(zip(names, matrix.T.tolist(), strict=True))
    return found
