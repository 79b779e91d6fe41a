"""Prepares the frames of Polars, pandas and pyarrow, where their Arrow streams would be misread.

A library that has not been imported cannot have made the frame, so none is imported to find out.
"""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from sigla._errors import DataError, NotSupportedError, ProgrammingError
from sigla._result import Result


class PyArrowBatches(NamedTuple):
    """Batches that are read through Python, so that a `KeyboardInterrupt` among them stays one."""

    schema: Any
    batches: Iterator[Any]


def readable(frame: Any) -> object:
    if isinstance(frame, Result):
        return frame._rows
    if _is(frame, "polars", "DataFrame", "Series"):
        return _of_polars(frame)
    if _is(frame, "pandas", "DataFrame", "Series"):
        return _of_pyarrow(_of_pandas(frame))
    if _is(frame, "pyarrow", "Table", "RecordBatch", "RecordBatchReader", "ChunkedArray"):
        return _of_pyarrow(frame)
    return frame


def _is(frame: object, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(frame, tuple(getattr(module, name) for name in classes))


def _check_no_null_rows(count: int) -> None:
    """Arrow's import would give whatever values lie under them."""
    if count:
        raise DataError("a stream of structs has a NULL in the place of a row")


def _of_polars(frame: Any) -> object:
    import polars

    if isinstance(frame, polars.Series):
        if frame.dtype != polars.Struct:
            return frame
        _check_no_null_rows(frame.null_count())
        frame = frame.struct.unnest()
    typed = {}
    # Series are cast one by one, since a frame takes a name such as "*" for a selector.
    for column in frame.get_columns():
        if column.dtype == polars.Object:
            raise NotSupportedError(f'column "{column.name}" holds Python objects; convert it or drop it')
        kind = _without_null(column.dtype)
        typed[column.name] = column if kind == column.dtype else column.cast(kind)
    return polars.DataFrame(typed)


def _without_null(kind: Any) -> Any:
    """Polars exports its type `Null` with a buffer, which Arrow's Rust library refuses."""
    import polars

    if isinstance(kind, polars.List):
        return polars.List(_without_null(kind.inner))
    if isinstance(kind, polars.Array):
        return polars.Array(_without_null(kind.inner), kind.size)
    if isinstance(kind, polars.Struct):
        return polars.Struct({field.name: _without_null(field.dtype) for field in kind.fields})
    return polars.String if kind == polars.Null else kind


def _of_pandas(frame: Any) -> Any:
    """The columns, and then each level of the index that has a name and is not already a column."""
    import pandas
    import pyarrow as pa

    if frame.ndim == 1:
        return pa.chunked_array(frame)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    for level, name in enumerate(frame.index.names):
        if name is None:
            continue
        values = frame.index.get_level_values(level)
        if name not in list(frame.columns):
            column = pa.array(values, from_pandas=True)
            table = pa.table([*table.columns, column], names=[*table.column_names, str(name)])
        elif not values.equals(pandas.Index(frame[name])):
            raise ProgrammingError(f'the index and a column are both named "{name}", but differ')
    return table


def _of_pyarrow(frame: Any) -> object:
    import pyarrow as pa

    if isinstance(frame, pa.ChunkedArray):
        if not pa.types.is_struct(frame.type):
            return frame
        _check_no_null_rows(frame.null_count)
        frame = pa.Table.from_arrays(frame.flatten(), schema=pa.schema(list(frame.type)))
    schema = frame.schema
    for field in schema:
        if any(getattr(kind, "extension_name", None) == "pandas.period" for kind in _types_in(field.type)):
            raise NotSupportedError(f'column "{field.name}" holds periods; convert it with to_timestamp()')
    nested = [index for index, field in enumerate(schema) if any(map(_nests_a_struct, _types_in(field.type)))]
    if not nested and not isinstance(frame, pa.RecordBatchReader):
        return frame

    def unsliced(batch: Any) -> Any:
        for index in nested:
            batch = batch.set_column(index, schema.field(index), pa.concat_arrays([batch.column(index)]))
        return batch

    reader = frame if isinstance(frame, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(frame)
    return PyArrowBatches(schema, map(unsliced, reader))


def _children(kind: Any) -> list[Any]:
    import pyarrow as pa

    if isinstance(kind, pa.BaseExtensionType):
        return [kind.storage_type]
    if isinstance(kind, pa.DictionaryType):
        return [kind.value_type]
    return [kind.field(index).type for index in range(kind.num_fields)]


def _types_in(kind: Any) -> Iterator[Any]:
    yield kind
    for child in _children(kind):
        yield from _types_in(child)


def _nests_a_struct(kind: Any) -> bool:
    """Whether Arrow's Rust library would apply the offset of a slice of this type twice."""
    import pyarrow as pa

    children = (getattr(child, "storage_type", child) for child in _children(kind))
    return isinstance(kind, pa.StructType | pa.FixedSizeListType) and any(map(pa.types.is_struct, children))
