"""`gpuensemble predict`."""

import re
import sys
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from tqdm import tqdm

import gpuensemble
from gpuensemble.backends.calls import running_on
from gpuensemble.cli import flags
from gpuensemble.cli.cells import Cells
from gpuensemble.cli.files import Dialect, Rows, opened
from gpuensemble.cli.results import Columns, write_csv, write_json
from gpuensemble.cli.terminal import check_output, say, say_json
from gpuensemble.core.extras import optional_module
from gpuensemble.core.table import Kind, LevelName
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
    decimal: flags.Decimal = ".",
    thousands: flags.Thousands = "",
    date_format: flags.DateFormat = None,
    na: flags.Missing = None,
) -> None:
    """Predict each row of a file of any size. Columns are matched by name."""
    dialect = Dialect.among(locals())
    if out:
        check_output(out, model, file)
    estimator = gpuensemble.load(model, max_bytes=max_bytes).set_params(device=device)
    with running_on(device):
        estimator._training_backend()  # refuses a demand for CUDA that cannot be met
    if probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"--probabilities: this {type(estimator).__name__} has none.")
    with opened(file, dialect) as rows:
        results = _results(estimator, rows, Cells(dialect), keep or [], probabilities)
        if out is None:
            (write_json if json else write_csv)(results, sys.stdout)
            return
        with replacing(out, "w", encoding="utf-8", newline="") as written:
            n_rows = write_csv(results, written)
    if json:
        say_json({"rows": n_rows, "out": str(out)})
    else:
        say(f"Wrote {n_rows:,} predictions to {out}", stderr=True)


def _results(
    model: Any, rows: Rows, cells: Cells, keep: list[str], probabilities: bool
) -> Iterator[Columns]:
    inputs, kept, n_rows = InputColumns(model), list(map(rows.column_named, keep)), 0
    names, labels = inputs.names, model._column_labels
    if labels and {*labels} <= {*rows.schema.names}:  # numbers, which a file's header has as text
        names = labels
    names = names or _names_in_order(rows, kept, len(inputs.columns))
    sources = list(map(rows.column_named, names))
    if len(set(sources)) < len(sources):
        missing = [name for name in names if name not in sources]
        raise ValueError(f"{rows.path} has no column {missing[0]!r}.")
    with tqdm(unit=" rows", unit_scale=True, leave=False, disable=None) as progress:
        for batch in filter(len, rows.batches):
            columns = [
                _as_in_fit(cells, rows, batch[own], own, Kind(inputs.kinds[n]), inputs.levels[n])
                for n, own in enumerate(sources)
            ]
            X = _table_of(columns, inputs.names)
            found = _predictions(model, X, probabilities)
            if clashes := found.keys() & kept:
                raise ValueError(f"--keep {clashes.pop()} has the name of a column of results.")
            yield {name: batch[name].to_pylist() for name in kept} | found
            n_rows += len(batch)
            progress.update(len(batch))
    if n_rows == 0:
        raise ValueError(f"{rows.path} has no rows.")


def _names_in_order(rows: Rows, kept: list[str], n_columns: int) -> list[str]:
    names = [name for name in rows.schema.names if name not in kept]
    if len(names) != n_columns:
        raise ValueError(
            f"The model knows its {n_columns} columns only by their order, and "
            f"{rows.path} has {len(names)} beside any that --keep names."
        )
    are_numbers = all(re.fullmatch(r"[-+]?[.\d][-+.,\de]*", name) for name in names)
    if rows.is_csv and are_numbers and names != list(map(str, range(n_columns))):
        raise ValueError(f"{rows.path} starts with numbers. Add a row of column names above them.")
    return names


def _as_in_fit(
    cells: Cells, rows: Rows, column: Any, name: str, kind: Kind, known: Collection[LevelName]
) -> Any:
    if kind != Kind.CATEGORY:
        return cells.converted(column, name, kind) if cells.is_text(column) else column
    if not (texts := [own for own in known if isinstance(own, str)]):
        return cells.codes(column, name) if cells.is_text(column) else column
    is_stored = not rows.is_csv and cells.is_text(column)
    names = cells.as_stored(column) if is_stored else cells.converted(column, name, kind, texts)
    if (found := set(names.drop_null().unique().to_pylist())) and found.isdisjoint(texts):
        warnings.warn(f"The model knows none of the categories in {name!r}.", stacklevel=1)
    return names


def _table_of(columns: list[Any], names: list[str] | None) -> Any:
    arrow = optional_module("pyarrow", "cli")
    if names:
        return arrow.table(columns, names)
    return np.column_stack(list(map(_as_objects, columns)))


def _as_objects(column: Any) -> np.ndarray:
    if getattr(column.type, "tz", None):  # which NumPy would drop
        return np.array(column.to_pylist(), object)
    return np.asarray(column).astype(object)


def _predictions(model: Any, X: Any, probabilities: bool) -> Columns:
    predicted = model.predict(X).reshape(len(X), -1).T
    suffixes = [""] if len(predicted) == 1 else [f"_{n}" for n in range(len(predicted))]
    found = {f"prediction{n}": own.tolist() for n, own in zip(suffixes, predicted, strict=True)}
    if probabilities:
        chances, classes = model.predict_proba(X), model.classes_
        outputs = (
            [(chances, classes)] if len(predicted) == 1 else zip(chances, classes, strict=True)
        )
        for suffix, (own, labels) in zip(suffixes, outputs, strict=True):
            names = (f"probability{suffix}_{label}" for label in labels)
            found |= dict(zip(names, own.T.tolist(), strict=True))
    return found
