"""Says how near each query on lineorder_flat comes to this machine's memory bandwidth."""

import argparse
import itertools
import os
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import datasets
import duckdb
import engines
import numpy as np
import sqlglot
from main import read_suite
from sqlglot import exp

LINE_BYTES = 64
# Far more than any cache holds.
STREAM_BYTES = 2 << 30


def bandwidth(threads: int, runs: int) -> float:
    """The bytes a second that these threads read together, each from its own stretch of memory."""
    stretches = np.array_split(np.ones(STREAM_BYTES // 8, np.uint64), threads)
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(runs):
            start = time.perf_counter()
            list(pool.map(np.max, stretches))
            times.append(time.perf_counter() - start)
    return STREAM_BYTES / min(times)


@cache
def code_bytes(table: Path, column: str) -> int:
    """The bytes that a code for each of the column's values takes. A constant column takes none."""
    [(values,)] = duckdb.sql(f"SELECT count(DISTINCT {column}) FROM '{table}'").fetchall()
    return next(width for width in (0, 1, 2, 4) if values <= 256**width)


def lines_with(rows: np.ndarray, width: int) -> int:
    """How many of a column's cache lines hold one of the rows that are true."""
    if width == 0:
        return 0
    return int(np.logical_or.reduceat(rows, np.arange(0, len(rows), LINE_BYTES // width)).sum())


def least_lines(table: Path, sql: str) -> int:
    """The cache lines that the query reads if its filters run in the best order, each on one column,
    and a column is read only where a row is still alive."""
    query = sqlglot.parse_one(sql, dialect="duckdb")
    stored = duckdb.read_parquet(str(table))
    everything = np.ones(len(stored), bool)
    passing: dict[str, np.ndarray] = {}
    if where := query.find(exp.Where):
        for test in where.this.flatten() if isinstance(where.this, exp.And) else [where.this]:
            (column,) = {column.name for column in test.find_all(exp.Column)}
            passes = stored.project(f"{test.sql('duckdb')} AS passes").fetchnumpy()["passes"]
            passing[column] = passing.get(column, everything) & passes
    others = {column.name for column in query.find_all(exp.Column)} & set(stored.columns) - set(passing)

    @cache
    def lines(column: str, after: frozenset[str]) -> int:
        alive = np.logical_and.reduce([everything, *(passing[earlier] for earlier in after)])
        return lines_with(alive, code_bytes(table, column))

    orders = itertools.permutations(passing)
    filtering = min(sum(lines(column, frozenset(order[:at])) for at, column in enumerate(order)) for order in orders)
    return filtering + sum(lines(column, frozenset(passing)) for column in others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sigla", default="target/release/sigla", help="its command")
    parser.add_argument("--scale", type=float, default=3, help="scale factor (default 3: 18 million rows)")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    duckdb.execute("SET enable_progress_bar = false")
    folder = datasets.prepare(Path(os.environ["YARDSTICK_CACHE"]), "ssb", arguments.scale, seed=1)
    table = folder / "lineorder_flat.parquet"
    queries = read_suite("ssb-flat", "")[1] | read_suite("lowcard", "")[1]

    limit = bandwidth(arguments.threads, arguments.runs)
    work = ({table.stem: table}, list(queries.values()), arguments.threads, arguments.runs)
    outcomes = engines.run_sigla(shlex.split(arguments.sigla), "memory", *work)
    print(f"{arguments.threads} threads read {limit / 1e9:.1f} GB a second")
    print(f"{'':<22}{'MB':>8}{'ms':>8}{'GB/s':>8}{'share':>8}")
    for (name, sql), outcome in zip(queries.items(), outcomes, strict=True):
        if outcome.error:
            sys.exit(f"{name}: {outcome.error}")
        size, seconds = least_lines(table, sql) * LINE_BYTES, min(outcome.times)
        rate = size / seconds
        print(f"{name:<22}{size / 1e6:>8.0f}{seconds * 1000:>8.2f}{rate / 1e9:>8.1f}{rate / limit:>8.0%}")


if __name__ == "__main__":
    main()
