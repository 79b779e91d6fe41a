"""Times a filter from 0.01% to 99% of the rows, and a group-by from 2 to 10 million groups, and draws both."""

import argparse
import os
import shlex
import sys
from pathlib import Path

import answers
import datasets
import duckdb
import engines
import figures
from matplotlib.figure import Figure

PERCENTS = [0.01, 0.03, 0.1, 0.3, 1, 2, 3, 5, 7, 9, 11, 15, 20, 30, 50, 70, 90, 99]
FILTER = "SELECT mode, sum(amount) AS total FROM t WHERE chance < {} GROUP BY mode"
# Every group is computed but none is returned, so that the time is not that of writing them out.
GROUP = "SELECT max(n) AS n, max(total) AS total FROM (SELECT count(*) AS n, sum(amount) AS total FROM t GROUP BY {})"
# For each panel and each line in it, the query at each point.
PANELS: dict[str, dict[str, dict[float, str]]] = {
    "Rows kept (%)": {"filter, then 7 groups": {percent: FILTER.format(round(percent * 100)) for percent in PERCENTS}},
    "Groups": {
        f"{keys} keys": {count: GROUP.format(f"{keys}_{count}") for count in datasets.GROUP_COUNTS}
        for keys in ("dense", "sparse")
    },
}


def measure(arguments: argparse.Namespace, table: Path) -> dict[str, float]:
    """Each query's best time in milliseconds. Exits unless every answer is DuckDB's."""
    queries = [sql for lines in PANELS.values() for points in lines.values() for sql in points.values()]
    command = shlex.split(arguments.sigla)
    outcomes = engines.run_sigla(command, "memory", {"t": table}, queries, arguments.threads, arguments.runs)
    db = duckdb.connect()
    db.execute("SET enable_progress_bar = false")
    db.read_parquet(str(table)).create_view("t")
    for sql, outcome in zip(queries, outcomes, strict=True):
        if wrong := outcome.error or answers.difference(sql, db.sql(sql).to_arrow_table(), outcome.result):
            sys.exit(f"{sql}: {wrong}")
    return {sql: min(outcome.times) * 1000 for sql, outcome in zip(queries, outcomes, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sigla", default="target/release/sigla", help="its command")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--image", type=Path, default=Path("docs/images/sweeps.svg"))
    arguments = parser.parse_args()
    folder = datasets.prepare(Path(os.environ["YARDSTICK_CACHE"]), "sweeps", scale=3, seed=1)
    times = measure(arguments, folder / "t.parquet")

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        for label, points in lines.items():
            print(f"{label}:", ", ".join(f"{point:,} in {times[sql]:.1f} ms" for point, sql in points.items()))
            axes.loglog(list(points), [times[sql] for sql in points.values()], "o-", label=label)
        axes.set(xlabel=title, ylabel="ms")
        axes.xaxis.set_major_formatter("{x:,.10g}")
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.grid(alpha=0.3)
        axes.legend()
    figures.save(figure, arguments.image)


if __name__ == "__main__":
    main()
