"""Times UPDATE, DELETE, INSERT … SELECT and COPY beside DuckDB, and checks that both leave the same rows."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import datasets
import duckdb
import pyarrow as pa

# They run in this order, on one table. DuckDB writes no Arrow files, so pyarrow does that for it.
STATEMENTS = {
    "copy-parquet": "COPY visits TO '{folder}/out.parquet'",
    "copy-csv": "COPY visits TO '{folder}/out.csv'",
    "copy-arrow": "COPY visits TO '{folder}/out.arrow'",
    "insert-narrow": "INSERT INTO narrow SELECT id, city, quantity, due, price FROM visits",
    "insert-wide": "INSERT INTO wide SELECT * FROM visits",
    "update-all": "UPDATE visits SET quantity = quantity + 1",
    "update-tenth": "UPDATE visits SET price = price * 2, category = 'sale' WHERE lot < 100",
    "update-few": "UPDATE visits SET score = 0 WHERE lot = 500 AND quantity < 5",
    "delete-tenth": "DELETE FROM visits WHERE lot >= 900",
    "delete-most": "DELETE FROM visits WHERE lot >= 200",
}
SET_UP = [
    "CREATE TABLE narrow AS SELECT id, city, quantity, due, price FROM visits LIMIT 0",
    "CREATE TABLE wide AS SELECT * FROM visits LIMIT 0",
]
CHECK = """SELECT count(*), sum(quantity), sum(price), count(DISTINCT category), count_if(score = 0),
    (SELECT sum(price) FROM narrow), (SELECT max(url) FROM wide) FROM visits"""

Outcome = tuple[list[float], list[object]]


def in_sigla(command: list[str], table: Path, threads: int, statements: list[str]) -> Outcome:
    options = ["--threads", str(threads), "--table", f"visits={table}", "--timing", "--format", "arrow"]
    script = ";\n".join([*SET_UP, *statements, CHECK]).encode()
    run = subprocess.run([*command, *options], input=script, capture_output=True, check=True)
    times = [float(ms) for ms in re.findall(r"^Time: ([\d.]+) ms$", run.stderr.decode(), re.MULTILINE)]
    output = pa.BufferReader(run.stdout)
    while output.tell() < output.size():
        last = pa.ipc.open_stream(output).read_all()
    return times[len(SET_UP) : -1], [column[0].as_py() for column in last.columns]


def in_duckdb(table: Path, threads: int, statements: list[str]) -> Outcome:
    db = duckdb.connect(config={"threads": threads})
    db.execute("SET enable_progress_bar = false")
    db.read_parquet(str(table)).create("visits")
    db.execute(";".join(SET_UP))
    times = []
    for sql in statements:
        start = time.perf_counter()
        if path := re.search(r"'(.*\.arrow)'", sql):
            batches = db.sql("FROM visits").to_arrow_reader()
            with pa.ipc.new_file(path[1], batches.schema) as writer:
                for batch in batches:
                    writer.write(batch)
        else:
            db.execute(sql)
        times.append(1000 * (time.perf_counter() - start))
    return times, list(db.sql(CHECK).fetchall()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sigla", default="target/release/sigla", help="its command")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    table = datasets.prepare(Path(os.environ["YARDSTICK_CACHE"]), "shop", arguments.scale, seed=1) / "visits.parquet"
    ours, theirs = [], []
    for _ in range(arguments.runs):
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            for_sigla, for_duckdb = ([sql.format(folder=it) for sql in STATEMENTS.values()] for it in (first, second))
            our_times, our_rows = in_sigla(shlex.split(arguments.sigla), table, arguments.threads, for_sigla)
            their_times, their_rows = in_duckdb(table, arguments.threads, for_duckdb)
        if our_rows != their_rows:
            sys.exit(f"sigla leaves {our_rows}, and DuckDB {their_rows}")
        ours.append(our_times)
        theirs.append(their_times)
    print(f"{'ms':16}{'sigla':>10}{'duckdb':>10}{'ratio':>8}")
    for at, name in enumerate(STATEMENTS):
        a, b = (min(run[at] for run in runs) for runs in (ours, theirs))
        print(f"{name:16}{a:10.1f}{b:10.1f}{b / a:8.2f}")


if __name__ == "__main__":
    main()
