"""A statement's rows, as Python values or as a frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from sigla import _display, _native
from sigla._errors import Error, NotSupportedError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Row = tuple[Any, ...]
SHOWN_ROWS = 20


class _Stream:
    """A C stream, in the form that frame libraries take."""

    def __init__(self, open_stream: Callable[[], object]) -> None:
        self._open = open_stream

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._open()


class Result:
    """The rows of one statement, which a query computes as they are read.

    Fetching, iterating and streaming take rows, so each is given once. `to_arrow`, `to_polars`, `to_pandas`
    and printing take none.
    """

    def __init__(self, rows: _native.Rows, explain: Callable[[bool], str]) -> None:
        self._rows = rows
        self._explain = explain

    @property
    def columns(self) -> list[str]:
        """The columns' names. A statement such as `INSERT` has none."""
        return [name for name, _, _ in self._rows.columns()]

    @property
    def types(self) -> list[str]:
        """The columns' SQL types."""
        return [kind for _, kind, _ in self._rows.columns()]

    @property
    def description(self) -> list[tuple[str, str, None, None, None, None, None]] | None:
        """Each column's name and type, in the form of PEP 249."""
        return [(name, kind, None, None, None, None, None) for name, kind, _ in self._rows.columns()] or None

    @property
    def rowcount(self) -> int:
        """How many rows a write added, changed or deleted, or -1 for another statement."""
        return -1 if self._rows.changed is None else self._rows.changed

    def fetchone(self) -> Row | None:
        """Takes the next row, or gives None at the end."""
        rows = self._rows.fetch(1)
        return rows[0] if rows else None

    def fetchmany(self, size: int = 1) -> list[Row]:
        """Takes the next `size` rows, or as many as are left."""
        return self._rows.fetch(size)

    def fetchall(self) -> list[Row]:
        """Takes all the rows that are left."""
        return self._rows.fetch(None)

    def __iter__(self) -> Iterator[Row]:
        while rows := self._rows.fetch(1):
            yield rows[0]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Streams the rows that are left to any Arrow library. They keep sigla's own layouts."""
        return self._rows.stream()

    def to_arrow_reader(self) -> pyarrow.RecordBatchReader:
        """Streams the rows that are left, a batch at a time."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self)

    def to_arrow(self) -> pyarrow.Table:
        """The rows that are left, as a pyarrow table."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(_Stream(self._rows.share)).read_all()

    def to_polars(self) -> polars.DataFrame:
        """The rows that are left, as a Polars frame. This needs no pyarrow. A second column `a` is named `a_1`."""
        import polars

        try:
            return polars.DataFrame(_Stream(partial(self._rows.share_as_frame, _unique(self.columns))))
        except polars.exceptions.ComputeError as error:
            if "month_day_nano_interval" not in str(error):
                raise
            message = "Polars has no type for an INTERVAL that has months, is very long or is nested; cast it to VARCHAR"
            raise NotSupportedError(message) from None

    def to_pandas(self, **options: Any) -> pandas.DataFrame:
        """The rows that are left, as a pandas frame. The options are those of pyarrow's `Table.to_pandas`."""
        import pyarrow

        stream = _Stream(partial(self._rows.share_as_frame, self.columns))
        table = pyarrow.RecordBatchReader.from_stream(stream).read_all()
        table = table.cast(pyarrow.schema(map(_without_views, table.schema)))
        columns = [_categories(it) if pyarrow.types.is_dictionary(it.type) else it for it in table.columns]
        return pyarrow.Table.from_arrays(columns, schema=table.schema).to_pandas(**options)

    def explain(self, *, analyze: bool = False) -> str:
        """The query's plan. With `analyze`, the query runs again, and each operator's rows and time are shown."""
        return self._explain(analyze)

    def close(self) -> None:
        """Stops the query and frees its memory, as dropping the result does."""
        self._rows.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if not self.columns:
            return f"({_count(self.rowcount)} changed)" if self.rowcount >= 0 else "(no result)"
        return _display.as_text(*self._preview())

    def _repr_html_(self) -> str | None:
        try:
            return _display.as_html(*self._preview()) if self.columns else None
        except Error:
            # A notebook asks for the text too, and would show the error twice.
            return None

    def _preview(self) -> tuple[list[_display.Column], str]:
        rows = self._rows.preview(SHOWN_ROWS + 1)
        fetched, left = self._rows.counts()
        summary = f"over {_count(SHOWN_ROWS)}" if left is None else _count(left)
        summary += f" left after {fetched:,} fetched" if fetched else ""
        summary += f", {SHOWN_ROWS} shown" if len(rows) > SHOWN_ROWS else ""
        return _display.columns(self._rows.columns(), rows[:SHOWN_ROWS]), summary


def _count(rows: int) -> str:
    return "1 row" if rows == 1 else f"{rows:,} rows"


def _unique(names: list[str]) -> list[str]:
    unique: list[str] = []
    for name in names:
        own, number = name, 0
        while own in unique or (number and own in names):
            number += 1
            own = f"{name}_{number}"
        unique.append(own)
    return unique


def _categories(column: pyarrow.ChunkedArray) -> pyarrow.ChunkedArray:
    """Arrow lets a dictionary have NULLs and repeats, but pandas does not."""
    import pyarrow as pa

    chunks = (chunk.dictionary.dictionary_encode().take(chunk.indices) for chunk in column.chunks)
    return pa.chunked_array(chunks, column.type)


def _without_views(field: pyarrow.Field) -> pyarrow.Field:
    """pyarrow cannot give pandas views that are inside another type."""
    import pyarrow as pa

    kind = field.type
    if pa.types.is_dictionary(kind):
        kind = pa.dictionary(kind.index_type, pa.large_string())
    elif pa.types.is_map(kind):
        kind = pa.map_(_without_views(kind.key_field), _without_views(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_without_views(kind.value_field))
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_without_views, kind))
    return field.with_type({pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind))
