"""Times a group-by on more and more distinct strings, with and without codes, and draws the figures."""

import argparse
import io
import json
import os
import re
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import answers
import datasets
import duckdb
import figures
import processes
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

# Every group is computed but few are returned, so that the time is not that of writing strings out.
QUERY = "SELECT name, count(*) AS n, sum(amount) AS total FROM t GROUP BY name ORDER BY total DESC, name LIMIT 10"
# The command line loads first, and each of these rewrites a column that is still plain. Only the
# second can encode it, so only its time counts as part of the load.
ADMIT_ALL = [
    f"SET max_dictionary_bytes = {1 << 30}",
    f"SET low_cardinality_threshold = {max(datasets.CARDINALITIES)}",
]
SETUPS = {
    "rewrite on": ADMIT_ALL,
    "rewrite off": [*ADMIT_ALL, "SET cbo_enable_low_cardinality_optimize = false"],
    "default threshold": [],
}
PANELS = {
    "best_ms": "Group-by, best run (ms)",
    "first_ms": "Group-by, first run (ms)",
    "load_ms": "Load (ms)",
    "peak_mb": "Peak memory (MB)",
}


@dataclass(frozen=True)
class Measurement:
    """One set-up on one table. The load is all of the process's time outside its queries."""

    distinct: int
    setup: str
    best_ms: float
    first_ms: float
    load_ms: float
    peak_mb: float


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = ",".join(map(str, datasets.CARDINALITIES))
    parser.add_argument("--sigla", default="target/release/sigla", help="its binary")
    parser.add_argument("--distinct", default=sizes, help=f"the sizes to measure, among {sizes}")
    parser.add_argument("--scale", type=float, default=3, help="scale factor (default 3: 18 million rows)")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--image", type=Path, default=Path("docs/images/cardinality.svg"))
    arguments = parser.parse_args()
    if not set(arguments.distinct.split(",")) <= set(sizes.split(",")):
        parser.error(f"--distinct takes some of {sizes}")
    if max(map(int, arguments.distinct.split(","))) > 6_000_000 * arguments.scale:
        parser.error("at this --scale a table has too few rows; choose smaller sizes with --distinct")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def measure(sigla: str, table: Path, setup: str, runs: int, expected: pa.Table) -> Measurement:
    """Runs one set-up in a process of its own, and checks its answer and whether it ran on codes."""
    script = "; ".join([*SETUPS[setup], f"EXPLAIN {QUERY}", *[QUERY] * runs])
    command = [sigla, "--table", f"t={table}", "--format", "arrow", "--timing", "-c", script]
    done = processes.run(command)
    output = io.BytesIO(done.output)
    plan, result = (pa.ipc.open_stream(output).read_all() for _ in range(2))
    if wrong := answers.difference(QUERY, expected, result):
        sys.exit(f"sigla is wrong on {table} with {setup}: {wrong}")
    on_codes = any("Decode" in line for line in plan["plan"].to_pylist())
    if SETUPS[setup] and on_codes != (setup == "rewrite on"):
        sys.exit(f"with {setup}, the plan for {table} {'runs' if on_codes else 'does not run'} on codes")
    statements = [float(ms) for ms in re.findall(r"^Time: ([\d.]+) ms$", done.messages, re.MULTILINE)]
    planning, *times = statements[-runs - 1:]
    load = done.seconds * 1000 - planning - sum(times) - (statements[0] if SETUPS[setup] else 0)
    # Planning builds the global dictionary, which the first query would otherwise have paid for.
    return Measurement(int(table.stem), setup, min(times), planning + times[0], load, done.peak_bytes / 1e6)


def draw(measurements: list[Measurement], image: Path) -> None:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    for axes, (field, title) in zip(figure.subplots(2, 2).flat, PANELS.items(), strict=True):
        for setup, style in zip(SETUPS, ["o-", "s-", "x--"], strict=True):
            line = [each for each in measurements if each.setup == setup]
            axes.loglog([each.distinct for each in line], [getattr(each, field) for each in line], style, label=setup)
        axes.set(title=title, xlabel="Distinct strings")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(SETUPS))
    figures.save(figure, image)


def main() -> None:
    arguments = parse_arguments()
    folder = datasets.prepare(Path(os.environ["YARDSTICK_CACHE"]), "cardinality", arguments.scale, seed=1)
    for distinct in arguments.distinct.split(","):
        table, db = folder / f"{distinct}.parquet", duckdb.connect()
        db.execute("SET enable_progress_bar = false")
        db.read_parquet(str(table)).create_view("t")
        expected = db.sql(QUERY).to_arrow_table()
        db.close()
        measured = [asdict(measure(arguments.sigla, table, setup, arguments.runs, expected)) for setup in SETUPS]
        table.with_suffix(".json").write_text(json.dumps(measured))

    saved = sorted(folder.glob("*.json"), key=lambda path: int(path.stem))
    measurements = [Measurement(**each) for path in saved for each in json.loads(path.read_text())]
    print(f"{'distinct':>12}  {'set-up':<18}" + "".join(f"{field:>10}" for field in PANELS))
    for each in measurements:
        print(f"{each.distinct:>12,}  {each.setup:<18}" + "".join(f"{getattr(each, f):>10.1f}" for f in PANELS))
    draw(measurements, arguments.image)


if __name__ == "__main__":
    main()
