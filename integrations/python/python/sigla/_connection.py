"""A database in memory, and the ways to put data in it and to query it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, Self

from sigla import _native
from sigla._errors import InterfaceError
from sigla._frames import readable
from sigla._result import Result, Row


class Frame(Protocol):
    """Anything that gives an Arrow stream: a Polars or pandas frame, a pyarrow table or reader, or a result."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def connect(
    *,
    threads: int | None = None,
    memory_limit: float | str | None = None,
    table_memory_limit: float | str | None = None,
    spill_folder: str | os.PathLike[str] | None = None,
    spill_limit: float | str | None = None,
    file_access: bool = True,
    keep_dictionaries: bool = False,
    timeout: float | None = None,
    progress: bool = True,
) -> Connection:
    """Makes an empty database in memory. A size is a number of bytes, or text such as "2GB".

    Args:
        threads: Threads for queries and loads. The default is one for each core.
        memory_limit: The most working memory for queries. The default is what tables leave of 80% of the machine's.
        table_memory_limit: The most memory for loaded tables. By default there is no limit.
        spill_folder: Where a query puts what does not fit. The default is the system's temporary folder.
        spill_limit: The most that queries may have there. With 0 they fail instead of spilling.
        file_access: Whether SQL and `load` may read and write files. Turn it off for SQL that you do not trust.
        keep_dictionaries: Whether strings that ran on codes come back as categoricals.
        timeout: The seconds after which an SQL statement fails, or 0 for no limit. They count until its last row is
            computed. `register`, `load` and `append` have no limit.
        progress: Whether work of over two seconds shows a line at a terminal.
    """
    sizes = {"memory_limit": memory_limit, "table_memory_limit": table_memory_limit, "spill_limit": spill_limit}
    options = {
        "threads": threads,
        "spill_folder": spill_folder,
        "file_access": file_access,
        "keep_dictionaries": keep_dictionaries,
        "timeout": timeout,
        "progress": progress,
        **{name: None if size is None else _size(size) for name, size in sizes.items()},
    }
    return Connection(_native.Connection(options))


class Connection:
    """A database and the settings that `SET` changes, from `connect`. Threads may use one at the same time."""

    def __init__(self, native: _native.Connection) -> None:
        self._native = native

    def sql(self, query: str, parameters: Iterable[Any] | None = None, *, keep_dictionaries: bool | None = None) -> Result:
        """Runs a statement. A query is only planned, and its rows are computed as they are read.

        Args:
            query: One statement, or several with semicolons. The last takes the parameters and gives the result.
            parameters: A value for each `?`, or for `$1`, `$2` and so on.
            keep_dictionaries: Overrides the connection's setting for this query.
        """
        values = _values(parameters)
        rows = self._native.start(query, values, keep_dictionaries, None)
        return Result(rows, partial(self._explain, query, values, keep_dictionaries))

    def execute(self, query: str, parameters: Iterable[Any] | None = None) -> Result:
        """Like `sql`, but a query runs to its end first, and the result holds all its rows."""
        result = self.sql(query, parameters)
        result._rows.finish()
        return result

    def executemany(self, query: str, parameters: Iterable[Iterable[Any]]) -> int:
        """Runs one statement for each row of parameters, and says how many rows changed.

        If one run fails, those before it stay. For many rows, `append` is far quicker, and atomic.
        """
        return self._native.execute_many(query, [_values(row) for row in parameters])

    def explain(self, query: str, parameters: Iterable[Any] | None = None, *, analyze: bool = False) -> str:
        """A query's plan. With `analyze`, the query runs, and each operator's rows and time are shown."""
        return self._explain(query, _values(parameters), None, analyze)

    def _explain(self, query: str, values: list[Any], keep_dictionaries: bool | None, analyze: bool) -> str:
        rows = self._native.start(query, values, keep_dictionaries, "EXPLAIN ANALYZE" if analyze else "EXPLAIN")
        return "\n".join(line for (line,) in rows.fetch(None))

    def register(self, name: str, frame: Frame) -> Self:
        """Lets queries read a frame where it is, in the place of any that had this name.

        Its memory is kept alive and not copied. A reader is read to its end first.
        """
        self._native.register(name, readable(frame))
        return self

    def unregister(self, name: str) -> Self:
        """Lets go of a frame. Queries that are reading it run to their end."""
        self._native.unregister(name)
        return self

    def load(
        self,
        name: str,
        data: Frame | str | os.PathLike[str],
        *,
        primary_key: str | Sequence[str] = (),
        replace: bool = False,
    ) -> Self:
        """Copies a frame, a file or a folder into a new table, which is quicker to query and takes writes.

        Args:
            primary_key: The column or columns by which `lookup` finds a row.
            replace: Whether it takes the place of a table with this name, which stays if the load fails.
        """
        if isinstance(data, str | os.PathLike):
            self._native.load_path(name, data, _names(primary_key), replace)
        else:
            self._native.load_frame(name, readable(data), _names(primary_key), replace)
        return self

    def append(self, table: str, frame: Frame, *, replace: bool = False) -> int:
        """Adds all of a frame's rows to a table or none, and says how many.

        Columns match by position, and must have the table's types. One that has the name of another of the table's
        columns is refused.

        With `replace`, a row takes the place of any that has its primary key.
        """
        return self._native.append(table, readable(frame), replace)

    def lookup(self, table: str, key: Any, columns: str | Sequence[str] | None = None) -> Row | None:
        """The row with this primary key, or None. A key of several columns is a tuple."""
        return self._native.lookup(table, key, None if columns is None else _names(columns))

    def cursor(self) -> Connection:
        """Another connection to the same database, with its own settings and its own `interrupt`."""
        return Connection(self._native.cursor())

    def interrupt(self) -> None:
        """Stops this connection's statements from any thread, and its queries that are not yet read to their end."""
        self._native.interrupt()

    def close(self) -> None:
        """Does what `interrupt` does, and lets go of the database, which is freed with its last connection.

        A result that has been computed to its end, as by `execute`, can still be read.
        """
        self._native.close()

    def __repr__(self) -> str:
        try:
            count = len(self._native.table_names())
        except InterfaceError:
            return "<sigla.Connection, closed>"
        return f"<sigla.Connection, {count} table{'' if count == 1 else 's'}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _size(size: float | str) -> str:
    return str(math.ceil(size) if isinstance(size, float) and math.isfinite(size) else size)


def _values(parameters: Iterable[Any] | None) -> list[Any]:
    if isinstance(parameters, str | bytes | Mapping | set):
        raise TypeError(f"parameters must be a list or a tuple, not {type(parameters).__name__}")
    return [] if parameters is None else list(parameters)


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
