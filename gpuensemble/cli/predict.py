"""`gpuensemble predict`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from tqdm import tqdm

import gpuensemble
from gpuensemble.backends.calls import running_on
from gpuensemble.cli import flags
from gpuensemble.cli.files import OpenFile, opened
from gpuensemble.cli.flags import option
from gpuensemble.cli.libraries import arrow, compute
from gpuensemble.cli.parsing import ColumnParser, is_text
from gpuensemble.cli.records import is_number
from gpuensemble.cli.result_columns import ResultColumns
from gpuensemble.cli.results import Columns, write_csv, write_json
from gpuensemble.cli.spellings import CategoryMatcher
from gpuensemble.cli.terminal import check_output, notify, say_json
from gpuensemble.core.table import Kind
from gpuensemble.estimators import access
from gpuensemble.export.inputs import InputColumns
from gpuensemble.io.atomic import replacing
from gpuensemble.io.model_files import MAX_BYTES


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From train, or from save.")],
    file: flags.DataFile,
    out: Annotated[Path | None, option("Write the CSV here, not to the output.", "FILE")] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class.")
    ] = False,
    explain: Annotated[
        int | None, option("Add each row's N largest reasons, by SHAP value.", "N")
    ] = None,
    interval: Annotated[
        float | None, option("Add an interval of this coverage, such as 0.9.", "SHARE")
    ] = None,
    keep: Annotated[
        list[str] | None, option("Copy it, as for an ID; repeatable.", "COLUMN")
    ] = None,
    device: flags.DeviceFlag = "auto",
    json: flags.Json = False,
    max_bytes: Annotated[int, option("The most that MODEL may unpack to.")] = MAX_BYTES,
    *,
    dialect: flags.Dialect,
) -> None:
    """Predict each row of a file of any size. Columns are matched by name."""
    if out:
        check_output(out, model, file)
    estimator = gpuensemble.load(model, max_bytes=max_bytes).set_params(device=device)
    with running_on(device):
        access.backend_of(estimator, trains=True)  # refuses a demand for CUDA that cannot be met
    asked = ResultColumns(estimator, probabilities, explain, interval)
    asked.check()
    inputs, notation = InputColumns(estimator), access.file_notation(estimator)
    dialect.na = [*(dialect.na or ()), *notation["na"]]
    dialect.keep_case |= notation["keep_case"]
    wanted = [*(inputs.names or ()), *(keep or ())]
    known = {name for levels in inputs.levels.values() for name in levels if isinstance(name, str)}
    with opened(file, dialect, wanted, known) as source:
        results = _results(estimator, inputs, source, keep or [], asked)
        if out is None:
            (write_json if json else write_csv)(results, sys.stdout)
            return
        with replacing(out, "w", encoding="utf-8", newline="") as output:
            n_rows = write_csv(results, output)
    if json:
        say_json({"rows": n_rows, "out": str(out)})
    else:
        notify(f"Wrote {n_rows:,} predictions to {out}")


class _FeatureBuilder:
    """Makes a model's table from each batch of a file, as `train` would have read it."""

    def __init__(self, model: Any, inputs: InputColumns, source: OpenFile, kept: list[str]) -> None:
        names, labels = inputs.names, access.column_labels(model)
        if labels and {*labels} <= {*source.names}:  # numbers, which a file's header has as text
            names = labels
        names = names or _names_in_order(source, kept, inputs)
        self._file_names = list(map(source.column_named, names))
        if len(set(self._file_names)) < len(names):
            missing = [name for name in names if name not in self._file_names]
            raise ValueError(f"{source.path} has no column {missing[0]!r}.")
        stored = access.file_notation(model)["columns"]
        spelled = dict(zip(names, self._file_names, strict=True))
        notation = {spelled.get(name, name): notes for name, notes in stored.items()}
        self._parser = ColumnParser(source, notation)
        self._inputs, self._untyped = inputs, source.untyped
        self.matchers = {
            n: CategoryMatcher(name, inputs.levels[n], source.dialect.keep_case)
            for n, name in enumerate(self._file_names)
            if inputs.kinds[n] == Kind.CATEGORY
        }

    def of(self, table: Any) -> Any:
        columns = [self._column(table, n, name) for n, name in enumerate(self._file_names)]
        if self._inputs.names:
            return arrow.table(columns, self._inputs.names)
        return np.column_stack(list(map(_as_objects, columns)))

    def _column(self, table: Any, number: int, name: str) -> Any:
        column, parser, kind = table[name], self._parser, Kind(self._inputs.kinds[number])
        if kind != Kind.CATEGORY:
            if number not in self._inputs.with_thresholds and kind == Kind.NUMBER:
                present = parser.trimmed(column) if is_text(column) else column
                return compute.if_else(present.is_null(nan_is_null=True), np.nan, 0.0)
            return parser.converted(table, name, kind) if is_text(column) else column
        matcher = self.matchers[number]
        if not is_text(column):
            if matcher.are_numbers and arrow.types.is_temporal(column.type):
                return column
            return matcher.matched(parser.trimmed(column))
        if matcher.are_numbers and (kind := parser.kind_of(column)) in (Kind.DATE, Kind.DURATION):
            return parser.converted(table, name, kind)
        if name not in self._untyped:
            return matcher.matched(parser.stored(column))
        levels = self._inputs.levels[number]
        return matcher.matched(parser.trimmed(column, not matcher.are_numbers, levels))


def _results(
    model: Any, inputs: InputColumns, source: OpenFile, keep: list[str], asked: ResultColumns
) -> Iterator[Columns]:
    kept, n_rows = list(map(source.column_named, keep)), 0
    features = _FeatureBuilder(model, inputs, source, kept)
    with tqdm(unit=" rows", unit_scale=True, leave=False, disable=None) as progress:
        for table in source.tables:
            found = asked.of(features.of(table))
            if clashes := found.keys() & kept:
                raise ValueError(f"--keep {clashes.pop()} has the name of a column of results.")
            yield {name: table[name].to_pylist() for name in kept} | found
            n_rows += len(table)
            progress.update(len(table))
    if n_rows == 0:
        raise ValueError(f"{source.path} has no rows.")
    for matcher in features.matchers.values():
        matcher.announce()


def _names_in_order(source: OpenFile, kept: list[str], inputs: InputColumns) -> list[str]:
    n_columns = len(inputs.columns)
    names = [name for name in source.names if name not in kept]
    if len(names) != n_columns:
        raise ValueError(
            f"The model knows its {n_columns} columns only by their order, and "
            f"{source.path} has {len(names)} beside any that --keep names."
        )
    of_numbers = [name for n, name in enumerate(names) if inputs.kinds[n] == Kind.NUMBER]
    are_values = all(name in source.untyped and is_number(name) for name in of_numbers or names)
    if are_values and names != list(map(str, range(n_columns))):
        raise ValueError(
            f"{source.path} starts with numbers. Add a row of column names above them."
        )
    return names


def _as_objects(column: Any) -> np.ndarray:
    if getattr(column.type, "tz", None):  # which NumPy would drop
        return np.array(column.to_pylist(), object)
    return np.asarray(column).astype(object)
