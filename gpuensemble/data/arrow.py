"""Arrow data in the forms that Arrow's functions, Narwhals and scikit-learn all take."""

import uuid
from typing import Any

import narwhals as nw


def in_plain_types(given: Any) -> Any:
    """A record batch as a table, with views and UUIDs as text. What is not Arrow's is kept."""
    if (arrow := nw.dependencies.get_pyarrow()) is None:
        return given
    if isinstance(given, arrow.Array | arrow.ChunkedArray):
        return _plain_column(arrow, given)
    if isinstance(given, arrow.RecordBatch):
        given = arrow.Table.from_batches([given])
    if isinstance(given, arrow.Table):
        for place, field in enumerate(given.schema):
            if is_view_or_uuid(field.type):
                given = given.set_column(place, field.name, _plain_column(arrow, given[place]))
    return given


def is_view_or_uuid(kind: Any) -> bool:
    """For a type of Arrow's, or of pandas' around one."""
    kind = getattr(kind, "pyarrow_dtype", kind)
    name = str(kind.value_type if hasattr(kind, "index_type") else kind)
    return name in ("string_view", "binary_view", "extension<arrow.uuid>")


def _plain_column(arrow: Any, column: Any) -> Any:
    if not is_view_or_uuid(column.type):
        return column
    if isinstance(column, arrow.ChunkedArray):
        chunks = column.chunks or [column.combine_chunks()]
        return arrow.chunked_array([_plain_column(arrow, chunk) for chunk in chunks])
    if isinstance(column, arrow.DictionaryArray):
        names = _plain_column(arrow, column.dictionary)
        return arrow.DictionaryArray.from_arrays(column.indices, names, ordered=column.type.ordered)
    if not isinstance(column, arrow.ExtensionArray):
        return column.cast("large_string" if column.type == "string_view" else "large_binary")
    coded = column.storage.dictionary_encode()
    names = [str(uuid.UUID(bytes=chunk)) for chunk in coded.dictionary.to_pylist()]
    return arrow.array(names, arrow.large_string()).take(coded.indices)
