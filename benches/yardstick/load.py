"""Times loading lineorder_flat beside Polars' read_parquet, and measures the memory that queries on it reach."""

import argparse
import os
import sys
from pathlib import Path

import datasets
import processes

SUITES = Path(__file__).with_name("suites")
POLARS = """
import polars, sys, time
start = time.perf_counter()
frame = polars.read_parquet(sys.argv[1])
print(time.perf_counter() - start)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sigla", default="target/release/sigla", help="its binary")
    parser.add_argument("--scale", type=float, default=3, help="scale factor (default 3: 18 million rows)")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    folder = datasets.prepare(Path(os.environ["YARDSTICK_CACHE"]), "ssb", arguments.scale, seed=1)
    table = folder / "lineorder_flat.parquet"
    sigla = [arguments.sigla, "--table", f"lineorder_flat={table}", "--format", "arrow"]

    ours, theirs = [], []
    for _ in range(arguments.runs):
        ours.append(processes.run([*sigla, "-c", "SELECT 1"]).seconds)
        theirs.append(float(processes.run([sys.executable, "-c", POLARS, str(table)]).output))
    print(f"load: sigla {min(ours):.2f} s for its whole process, Polars {min(theirs):.2f} s for the call")
    for suite in ["lowcard", "ssb-flat", "order"]:
        peak = processes.run([*sigla, "-f", str(SUITES / f"{suite}.sql")]).peak_bytes
        print(f"peak memory for the load and {suite}: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
