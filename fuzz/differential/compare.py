"""Runs generated tables and queries through the `sigla` program and DuckDB, and compares them."""

import argparse
import itertools
import math
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import pyarrow as pa

Row = tuple[Any, ...]
# The rows of a result, or the message of an error.
Outcome: TypeAlias = pa.Table | str

MEMORY = "2GB"
TIMEOUT_SECONDS = 120
# A few of the queries take DuckDB far longer than all the others together.
DUCKDB_SECONDS = 10
# A run in which fewer queries than this give rows in both engines has shown too little.
LEAST_AGREEING = 0.98

# The errors that a query with unguarded arithmetic, casts or subqueries may meet in sigla.
VALUE_ERROR = re.compile("overflow|out of range|cannot (cast|convert)|more than one row")

# The functions that DuckDB lacks, as StarRocks documents them.
MACROS = """
CREATE MACRO substring_index(s, d, n) AS CASE
    WHEN n > 0 THEN array_to_string(string_split(s, d)[:n], d)
    WHEN n < 0 THEN array_to_string(string_split(s, d)[n:], d) END;
CREATE MACRO append_trailing_char_if_absent(s, c) AS
    CASE WHEN s = '' OR ends_with(s, c) THEN s ELSE s || c END;
"""


@dataclass
class Step:
    """A statement, as the generator's `export` describes it."""

    kind: str
    sql: str
    ordered_columns: int = 0
    may_fail: bool = False


@dataclass
class Scenario:
    """One seed's files."""

    folder: Path
    primary_keys: dict[str, str] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    def file(self, table: str) -> Path:
        return self.folder / f"{table}.arrow"

    def table_options(self) -> list[str]:
        """What makes the `sigla` program load the tables."""
        options = []
        for name, key in self.primary_keys.items():
            options += ["--table", f"{name}={self.file(name)}"]
            options += ["--primary-key", f"{name}={key}"] if key else []
        return options


def read_scenario(folder: Path) -> Scenario:
    scenario = Scenario(folder)
    for line in (folder / "steps.tsv").read_text(encoding="utf-8").split("\n"):
        match line.split("\t"):
            case ["table", name, key]:
                scenario.primary_keys[name] = key
            case ["query", ordered, may_fail, sql]:
                scenario.steps.append(Step("query", sql, int(ordered), may_fail == "true"))
            case [kind, sql]:
                scenario.steps.append(Step(kind, sql))
    return scenario


def run_sigla(program: Path, scenario: Scenario) -> list[Outcome]:
    """Each query's outcome. An error ends the program, so it starts again after that query."""
    command = [str(program), "--format", "arrow", "--threads", "3", "--memory-limit", MEMORY, *scenario.table_options()]
    queries = [step for step in scenario.steps if step.kind == "query"]
    outcomes: list[Outcome] = []
    while len(outcomes) < len(queries):
        done = {id(query) for query in queries[: len(outcomes)]}
        script = ";\n".join(step.sql for step in scenario.steps if id(step) not in done)
        run = subprocess.run(
            command,
            input=script.encode(),
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        output = pa.BufferReader(run.stdout)
        while output.tell() < output.size():
            outcomes.append(pa.ipc.open_stream(output).read_all())
        if run.returncode != 0:
            outcomes.append(run.stderr.decode().partition("\n")[0] or f"status {run.returncode}")
    return outcomes


def load_duckdb(scenario: Scenario) -> duckdb.DuckDBPyConnection:
    spill = str(scenario.folder / "spill")
    connection = duckdb.connect(config={"threads": 1, "memory_limit": MEMORY, "temp_directory": spill})
    connection.execute(MACROS)
    connection.execute("SET TimeZone = 'UTC'; SET order_by_non_integer_literal = true")
    for name, key in scenario.primary_keys.items():
        connection.from_arrow(pa.ipc.open_file(scenario.file(name)).read_all()).create(name)
        if key:
            connection.execute(f"ALTER TABLE {name} ADD PRIMARY KEY ({key})")
    return connection


@contextmanager
def interrupted(connection: duckdb.DuckDBPyConnection, seconds: float) -> Iterator[None]:
    """Makes a query that runs for longer fail."""
    timer = threading.Timer(seconds, connection.interrupt)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def ask(connection: duckdb.DuckDBPyConnection, sql: str) -> Outcome:
    try:
        return connection.sql(sql).to_arrow_table()
    except duckdb.Error as error:
        return str(error).partition("\n")[0]


def cells(column: pa.ChunkedArray) -> list[Any]:
    """Values that Python can sort, each behind a number that sets NULL and NaN apart."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.int32())
    elif pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us")).cast(pa.int64())
    elif isinstance(column.type, pa.UuidType):
        # DuckDB gives a UUID to Arrow as text.
        column = pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    values = column.to_pylist()
    if pa.types.is_interval(column.type):
        # Any spelling of a length may stand for its group. Casts to text show the spellings.
        day = 86_400 * 10**9
        return [(0,) if v is None else (1, (30 * v[0] + v[1]) * day + v[2]) for v in values]
    if pa.types.is_list(column.type):
        return [(0,) if value is None else (1, repr(value)) for value in values]
    if pa.types.is_floating(column.type):
        return [(0,) if v is None else (2,) if math.isnan(v) else (1, v) for v in values]
    return [(0,) if value is None else (1, value) for value in values]


def rows(table: pa.Table, ordered_columns: int) -> Iterator[Row]:
    """The rows, with each run that ties on the ordered columns sorted."""
    unsorted = zip(*map(cells, table.columns), strict=True)
    for _, run in itertools.groupby(unsorted, lambda row: row[:ordered_columns]):
        yield from sorted(run)


def is_close(a: Row, b: Row, slack: float) -> bool:
    are_floats = isinstance(a[-1], float) and isinstance(b[-1], float)
    return a == b or are_floats and math.isclose(a[-1], b[-1], rel_tol=1e-9, abs_tol=slack)


def difference(step: Step, ours: Outcome, theirs: Outcome) -> str | None:
    if isinstance(ours, str):
        is_allowed = step.may_fail and VALUE_ERROR.search(ours)
        is_too_large = "out of memory" in ours and isinstance(theirs, str)
        return None if is_allowed or is_too_large else f"sigla failed: {ours}"
    if isinstance(theirs, str):
        return None
    if ours.shape != theirs.shape:
        return f"sigla's rows and columns are {ours.shape}, and DuckDB's {theirs.shape}"
    pairs = zip(rows(ours, step.ordered_columns), rows(theirs, step.ordered_columns), strict=True)
    # Terms that cancel leave a rounding error that is not small beside their sum.
    slack = 1e-7 if re.search(r"\b(sum|avg|corr|entropy|skewness|(covar|regr)_\w+)\(", step.sql) else 0.0
    for a, b in pairs:
        if a != b and not all(is_close(*cells, slack) for cells in zip(a, b, strict=True)):
            return f"sigla has {a} where DuckDB has {b}"
    return None


def unoptimized(connection: duckdb.DuckDBPyConnection, sql: str) -> Outcome:
    connection.execute("PRAGMA disable_optimizer")
    with interrupted(connection, TIMEOUT_SECONDS):
        outcome = ask(connection, sql)
    connection.execute("PRAGMA enable_optimizer")
    return outcome


def compare(program: Path, scenario: Scenario, verbose: bool) -> Iterator[str]:
    """A verdict for each query. Differences are printed too."""
    outcomes, connection = iter(run_sigla(program, scenario)), load_duckdb(scenario)
    for step in scenario.steps:
        if step.kind == "write":
            connection.execute(step.sql)
        if step.kind != "query":
            continue
        ours = next(outcomes)
        with interrupted(connection, DUCKDB_SECONDS):
            theirs = ask(connection, step.sql)
        found = difference(step, ours, theirs)
        if found and not isinstance(ours, str):
            second = unoptimized(connection, step.sql)
            is_settled = not isinstance(second, str) and not difference(step, ours, second)
            verdict = "agree only with DuckDB's optimizer off" if is_settled else "differ"
        elif found:
            verdict = "differ"
        elif isinstance(ours, str):
            verdict = "fail in both" if isinstance(theirs, str) else "may fail, and do in sigla"
        elif isinstance(theirs, str):
            verdict = "may fail, and do in DuckDB" if step.may_fail else "fail in DuckDB alone"
        else:
            verdict = "agree"
        if verdict == "differ" or verbose and verdict not in ("agree", "fail in both"):
            detail = found or (ours if isinstance(ours, str) else theirs)
            print(f"seed {scenario.folder.name} [{verdict}]: {detail}\n{step.sql}\n", flush=True)
        if isinstance(theirs, str) and theirs.startswith(("INTERNAL", "FATAL")):
            # DuckDB closes a database after a fault of its own.
            connection = load_duckdb(scenario)
            for write in itertools.takewhile(step.__ne__, scenario.steps):
                if write.kind == "write":
                    connection.execute(write.sql)
        yield verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="cargo's output folder")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many seeds")
    parser.add_argument("--queries", type=int, default=100, help="queries for each seed")
    parser.add_argument("--verbose", action="store_true", help="print all that do not agree")
    arguments = parser.parse_args()

    verdicts: Counter[str] = Counter()
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        with tempfile.TemporaryDirectory() as folder:
            options = [f"--seed={seed}", f"--queries={arguments.queries}", f"--export={folder}"]
            subprocess.run([arguments.programs / "sigla-differential", *options], check=True)
            scenario = read_scenario(Path(folder) / str(seed))
            verdicts.update(compare(arguments.programs / "sigla", scenario, arguments.verbose))
    for verdict, count in verdicts.most_common():
        print(f"{count:8} {verdict}")
    return int(verdicts["differ"] > 0 or verdicts["agree"] < LEAST_AGREEING * verdicts.total())


if __name__ == "__main__":
    sys.exit(main())
