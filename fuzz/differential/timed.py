"""Times generated queries on large tables, in the `sigla` program and in DuckDB, to find cliffs."""

import argparse
import math
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import duckdb
from compare import ask, interrupted, load_duckdb, read_scenario

# A query is a cliff if it takes this many times DuckDB's time, and this many milliseconds more.
FACTOR = 3.0
SLACK_MS = 5.0


@dataclass
class Timing:
    """Milliseconds, which are infinite for a query that was stopped."""

    seed: int
    sql: str
    ours: float
    theirs: float

    @property
    def is_cliff(self) -> bool:
        return self.ours > FACTOR * self.theirs + SLACK_MS


def time_sigla(command: list[str], timings: list[Timing], limit_ms: float) -> None:
    """Lowers each query's time to this run's. After an error or a timeout, the program starts again."""
    waiting = deque(timings)
    while waiting:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sql") as script:
            script.write(";\n".join(["SELECT 1", *(it.sql for it in waiting)]))
            script.flush()
            whole = [*command, "--file", script.name]
            with subprocess.Popen(whole, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
                assert process.stderr
                if not (line := process.stderr.readline()).startswith("Time:"):
                    sys.exit(f"sigla did not load the tables: {line}")
                while waiting and line.startswith("Time:"):
                    timing = waiting.popleft()
                    timer = threading.Timer((2 * FACTOR * timing.theirs + limit_ms) / 1000, process.kill)
                    timer.start()
                    line = process.stderr.readline()
                    timer.cancel()
                    if line.startswith("Time:"):
                        timing.ours = min(timing.ours, float(line.split()[1]))
                    elif line:
                        print(f"seed {timing.seed}: {line}{timing.sql}\n", flush=True)


def time_duckdb(connection: duckdb.DuckDBPyConnection, sql: str, limit_ms: float) -> float | None:
    """Nothing for a query that fails or is stopped."""
    with interrupted(connection, limit_ms / 1000):
        start = time.perf_counter()
        outcome = ask(connection, sql)
        elapsed = 1000 * (time.perf_counter() - start)
    return None if isinstance(outcome, str) else elapsed


def time_seed(seed: int, arguments: argparse.Namespace) -> list[Timing]:
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--seed={seed}", f"--queries={arguments.queries}", f"--rows={arguments.rows}"]
        generator = arguments.programs / "sigla-differential"
        subprocess.run([generator, *options, f"--export={folder}"], check=True)
        scenario = read_scenario(Path(folder) / str(seed))
        connection = load_duckdb(scenario)
        connection.execute(f"SET threads = {arguments.threads}; RESET memory_limit")
        queries = (it.sql for it in scenario.steps if it.kind == "query" and not it.may_fail)
        timed = ((sql, time_duckdb(connection, sql, arguments.limit)) for sql in queries)
        timings = [Timing(seed, sql, math.inf, theirs) for sql, theirs in timed if theirs is not None]
        connection.close()
        command = [str(arguments.programs / "sigla"), "--format=arrow", "--keep-dictionaries", "--timing"]
        command += [f"--threads={arguments.threads}", *scenario.table_options()]
        time_sigla(command, timings, arguments.limit)
        # A first run also builds dictionaries, and any one may be disturbed.
        time_sigla(command, [it for it in timings if it.is_cliff and it.ours < math.inf], arguments.limit)
        return timings


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="cargo's output folder")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20, help="how many seeds")
    parser.add_argument("--queries", type=int, default=100, help="queries for each seed")
    parser.add_argument("--rows", type=int, default=2_000_000, help="of the largest table")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--limit", type=float, default=2000, help="DuckDB's milliseconds at most")
    arguments = parser.parse_args()

    seeds = range(arguments.seed, arguments.seed + arguments.count)
    timings = [timing for seed in seeds for timing in time_seed(seed, arguments)]
    cliffs = sorted((it for it in timings if it.is_cliff), key=lambda it: it.theirs / it.ours)
    for it in cliffs:
        print(f"seed {it.seed}: {it.ours:.1f} ms, and DuckDB {it.theirs:.1f} ms\n{it.sql}\n")
    logs = [math.log(it.theirs / it.ours) for it in timings if 0 < it.ours < math.inf]
    mean = math.exp(sum(logs) / max(len(logs), 1))
    print(f"{len(cliffs)} of {len(timings)} queries take over {FACTOR:g}x + {SLACK_MS:g} ms")
    print(f"{mean:.2f}x DuckDB's speed on those that ended (geometric mean)")
    return int(bool(cliffs) or not timings)


if __name__ == "__main__":
    sys.exit(main())
