"""Times generated queries on large tables, in the `sigla` program and in DuckDB, to find cliffs."""

import argparse
import math
import queue
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb

from compare import Scenario, ask, load_duckdb, read_scenario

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


class Sigla:
    """The program, with a scenario's tables loaded. It starts again after an error or a timeout."""

    def __init__(self, program: Path, scenario: Scenario, threads: int) -> None:
        self.command = [str(program), "--format", "arrow", "--keep-dictionaries", "--timing"]
        self.command += ["--threads", str(threads), *scenario.table_options()]
        self.process: subprocess.Popen[str] | None = None
        self.lines: queue.Queue[str] = queue.Queue()

    def time(self, sql: str, limit_ms: float) -> float | None:
        """Nothing for a query that fails."""
        if self.process is None:
            self.start()
            self.send("SELECT 1", None)
        try:
            line = self.send(sql, limit_ms / 1000)
        except queue.Empty:
            self.stop()
            return math.inf
        if not line.startswith("Time:"):
            self.stop()
            return None
        return float(line.split()[1])

    def start(self) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            self.command, stdin=pipe, stdout=subprocess.DEVNULL, stderr=pipe, text=True
        )
        errors, lines = self.process.stderr, queue.Queue[str]()
        self.lines = lines

        def read() -> None:
            for line in errors or ():
                lines.put(line)
            lines.put("")

        threading.Thread(target=read, daemon=True).start()

    def send(self, sql: str, seconds: float | None) -> str:
        assert self.process and self.process.stdin
        print(f"{sql};", file=self.process.stdin, flush=True)
        return self.lines.get(timeout=seconds)

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None


def time_duckdb(connection: duckdb.DuckDBPyConnection, sql: str, limit_ms: float) -> float | None:
    """Nothing for a query that fails or is stopped."""
    timer = threading.Timer(limit_ms / 1000, connection.interrupt)
    timer.start()
    start = time.perf_counter()
    outcome = ask(connection, sql)
    elapsed = 1000 * (time.perf_counter() - start)
    timer.cancel()
    return None if isinstance(outcome, str) else elapsed


def time_seed(seed: int, arguments: argparse.Namespace) -> list[Timing]:
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--seed={seed}", f"--queries={arguments.queries}", f"--rows={arguments.rows}"]
        generator = arguments.programs / "sigla-differential"
        subprocess.run([generator, *options, f"--export={folder}"], check=True)
        scenario = read_scenario(Path(folder) / str(seed))
        connection = load_duckdb(scenario)
        connection.execute(f"SET threads = {arguments.threads}; RESET memory_limit")
        sigla, timings = Sigla(arguments.programs / "sigla", scenario, arguments.threads), []
        for sql in (it.sql for it in scenario.steps if it.kind == "query" and not it.may_fail):
            if (theirs := time_duckdb(connection, sql, arguments.limit)) is None:
                continue
            if (ours := sigla.time(sql, 2 * FACTOR * theirs + arguments.limit)) is None:
                print(f"seed {seed}: sigla failed\n{sql}\n", flush=True)
                ours = math.inf
            timing = Timing(seed, sql, ours, theirs)
            # A first run also builds dictionaries, and any one may be disturbed.
            if timing.is_cliff and ours < math.inf:
                timing.ours = min(ours, sigla.time(sql, 2 * ours + arguments.limit) or ours)
            timings.append(timing)
        sigla.stop()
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
