"""Times queries whose state does not fit a memory limit, beside DuckDB under the same limit."""

import argparse
import io
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import answers
import datasets
import duckdb
import processes
import pyarrow as pa

QUERIES = {
    "group-by": "SELECT count(*) AS n, max(n) AS most, max(url) AS u, max(email) AS e"
                " FROM (SELECT url, email, count(*) AS n FROM visits GROUP BY url, email) g",
    "distinct": "SELECT count(DISTINCT url || id) AS n FROM visits",
    "self-join": "SELECT count(*) AS n, max(a.url) AS u, sum(length(b.url)) AS l"
                 " FROM visits a JOIN visits b ON a.id = b.id",
    "sort": "SELECT url, id FROM visits ORDER BY url, id LIMIT 10 OFFSET {middle}",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sigla", default="target/release/sigla", help="its binary")
    parser.add_argument("--memory-limit", default="400MB")
    parser.add_argument("--scale", type=float, default=3, help="scale factor (default 3: 6 million rows)")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="a pattern of query names")
    parser.add_argument("--alone", action="store_true", help="leave out DuckDB, and so the check of the answers")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def run_sigla(arguments: argparse.Namespace, view: str, query: str) -> tuple[float, float, pa.Table]:
    """The best time in milliseconds, the process's peak in megabytes, and the answer."""
    script = "; ".join([view, *[query] * arguments.runs])
    limit = ["--memory-limit", arguments.memory_limit]
    done = processes.run([arguments.sigla, *limit, "--format", "arrow", "--timing", "-c", script])
    times = [float(ms) for ms in re.findall(r"^Time: ([\d.]+) ms$", done.messages, re.MULTILINE)]
    return min(times[1:]), done.peak_bytes / 1e6, pa.ipc.open_stream(io.BytesIO(done.output)).read_all()


def run_duckdb(arguments: argparse.Namespace, view: str, query: str) -> tuple[float, pa.Table]:
    """The best time, and the answer. A query that it cannot run under the limit takes for ever."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"temp_directory": folder}) as db:
        db.execute(f"SET enable_progress_bar = false; {view}")
        db.execute("SET memory_limit = ?", [arguments.memory_limit])
        times = []
        try:
            for _ in range(arguments.runs):
                start = time.perf_counter()
                answer = db.sql(query).to_arrow_table()
                times.append((time.perf_counter() - start) * 1000)
        except duckdb.OutOfMemoryException:
            db.execute("SET memory_limit = '8GB'")
            return float("inf"), db.sql(query).to_arrow_table()
        return min(times), answer


def main() -> None:
    arguments = parse_arguments()
    folder = datasets.prepare(Path(os.environ["YARDSTICK_CACHE"]), "shop", arguments.scale, seed=1)
    path = str(folder / "visits.parquet").replace("'", "''")
    view = f"CREATE VIEW visits AS SELECT * FROM '{path}'"
    print(f"{'':<12}{'sigla ms':>10}{'peak MB':>10}{'DuckDB ms':>11}{'ratio':>8}")
    for name, text in QUERIES.items():
        if not re.search(arguments.only, name):
            continue
        query = text.format(middle=int(1_000_000 * arguments.scale))
        own, peak, answer = run_sigla(arguments, view, query)
        line = f"{name:<12}{own:>10.0f}{peak:>10.0f}"
        if not arguments.alone:
            peer, expected = run_duckdb(arguments, view, query)
            if wrong := answers.difference(query, expected, answer):
                sys.exit(f"sigla is wrong on {name}: {wrong}")
            line += f"{peer:>11.0f}{peer / own:>8.2f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
