"""Times a load and a group-by on more and more distinct strings, as codes and as plain strings."""

import argparse
import io
import os
import re
import sys
from pathlib import Path

import answers
import datasets
import duckdb
import processes
import pyarrow as pa

# Every group is computed but few are returned, so that the time is not that of writing strings out.
QUERY = "SELECT name, count(*) AS n, sum(amount) AS total FROM t GROUP BY name ORDER BY total DESC, name LIMIT 10"
# Each threshold, and whether the strings are codes under it.
THRESHOLDS = {"'auto'": True, "1000": False}


def measure(sigla: str, table: Path, threshold: str, runs: int, expected: pa.Table) -> tuple[float, float]:
    """The load's time and the query's best, in milliseconds, from a process of their own."""
    statements = [
        f"SET low_cardinality_threshold = {threshold}",
        "CREATE TABLE t AS FROM '{}'".format(str(table).replace("'", "''")),
        f"EXPLAIN {QUERY}",
        *[QUERY] * runs,
    ]
    done = processes.run([sigla, "--format", "arrow", "--timing", "-c", "; ".join(statements)])
    output = io.BytesIO(done.output)
    plan, result = (pa.ipc.open_stream(output).read_all() for _ in range(2))
    if wrong := answers.difference(QUERY, expected, result):
        sys.exit(f"sigla is wrong on {table} with the threshold {threshold}: {wrong}")
    on_codes = any("Decode" in line for line in plan["plan"].to_pylist())
    if on_codes != THRESHOLDS[threshold]:
        sys.exit(f"with the threshold {threshold}, {table} {'is' if on_codes else 'is not'} grouped by codes")
    _, load, planning, *times = map(float, re.findall(r"^Time: ([\d.]+) ms$", done.messages, re.MULTILINE))
    # The first plan builds the global dictionary, which plain strings do without.
    return load + planning, min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sigla", default="target/release/sigla", help="its binary")
    parser.add_argument("--runs", type=int, default=5, help="of the query, in each process")
    parser.add_argument("--turns", type=int, default=2, help="processes for each figure")
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.turns) < 1:
        parser.error("--runs and --turns must be at least 1")
    folder = datasets.prepare(Path(os.environ["YARDSTICK_CACHE"]), "cardinality", scale=3, seed=1)
    print(f"{'distinct':>12}{'group-by on codes':>20}{'plain':>12}{'load as codes':>20}{'plain':>12}")
    for distinct in datasets.CARDINALITIES:
        table = folder / f"{distinct}.parquet"
        with duckdb.connect() as db:
            db.execute("SET enable_progress_bar = false")
            db.read_parquet(str(table)).create_view("t")
            expected = db.sql(QUERY).to_arrow_table()
        best = []
        for threshold in THRESHOLDS:
            turns = [measure(arguments.sigla, table, threshold, arguments.runs, expected) for _ in range(arguments.turns)]
            best.append([min(times) for times in zip(*turns, strict=True)])
        (load, query), (plain_load, plain_query) = best
        print(f"{distinct:>12,}{query:>17.0f} ms{plain_query:>9.0f} ms{load:>17.0f} ms{plain_load:>9.0f} ms", flush=True)


if __name__ == "__main__":
    main()
