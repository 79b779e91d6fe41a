"""Times the Python package's small calls: registering a frame, and a lookup beside sqlite3's."""

import random
import sqlite3
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import sigla

RUNS = 5
TABLE_ROWS = 1_000_000
LOOKUPS = 200_000


def best(work: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def frame(rows: int) -> pa.Table:
    ids = np.arange(rows)
    cities = pa.DictionaryArray.from_arrays((ids % 100).astype(np.int32), [f"city {n}" for n in range(100)])
    return pa.table({"id": ids, "city": cities, "amount": ids * 0.5})


def read_stream(data: object) -> None:
    pa.RecordBatchReader.from_stream(data).read_all()


def registering() -> None:
    db = sigla.connect()
    for rows, chunks in [(10_000, 1), (10_000_000, 1), (10_000_000, 1000)]:
        table = pa.Table.from_batches(frame(rows).to_batches(rows // chunks))
        frames = {"pyarrow": table}
        if chunks == 1:
            polars = pl.DataFrame(table)
            enum = polars.cast({"city": pl.Enum([f"city {n}" for n in range(100)])})
            frames |= {"pandas": table.to_pandas(), "Polars": polars, "Polars with an enum": enum}
        for name, data in frames.items():
            whole, export = best(partial(db.register, "t", data)), best(partial(read_stream, data))
            print(f"register {rows:,} rows in {chunks} chunks, {name}: {whole * 1e6:.0f} µs "
                  f"({export * 1e6:.0f} µs for pyarrow to read its stream)")


def lookups() -> None:
    table, keys = frame(TABLE_ROWS), random.Random(1).choices(range(TABLE_ROWS), k=LOOKUPS)
    db, cursor = sigla.connect().load("t", table, primary_key="id"), sqlite3.connect(":memory:").cursor()
    cursor.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, city TEXT, amount REAL)")
    # Its transaction stays open, which spares sqlite3 a lock for each statement.
    cursor.executemany("INSERT INTO t VALUES (?, ?, ?)", db.sql("FROM t").fetchall())
    sql = "SELECT * FROM t WHERE id = ?"
    ways = {
        "sigla lookup": lambda: [db.lookup("t", key) for key in keys],
        "sqlite3": lambda: [cursor.execute(sql, (key,)).fetchone() for key in keys],
    }
    assert ways["sigla lookup"]() == ways["sqlite3"]()
    for name, way in ways.items():
        print(f"{name}: {best(way) / LOOKUPS * 1e9:.0f} ns")
    few = keys[:1000]
    print(f"sigla sql: {best(lambda: [db.sql(sql, (key,)).fetchone() for key in few]) / len(few) * 1e9:.0f} ns")


if __name__ == "__main__":
    registering()
    lookups()
