"""Compares the instruction counts of `cargo bench` with the committed ones, or replaces those."""

import argparse
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

BASELINE = Path(__file__).with_name(f"counts-{platform.machine()}.json")
ALLOWED_RISE = 0.10
BENCH = """cargo bench --locked --profile counts -p sigla-benches --bench instructions
    --no-default-features --features runtime"""


def measure() -> dict[str, int]:
    command = [*BENCH.split(), "--", "--output-format=json", "--callgrind-args=--cache-sim=no"]
    output = subprocess.run(command, cwd=BASELINE.parent, stdout=subprocess.PIPE, check=True).stdout
    counts = {}
    for summary in map(json.loads, output.splitlines()):
        metrics = summary["profiles"][0]["summaries"]["total"]["summary"]["Callgrind"]["Ir"]["metrics"]
        # With a run before this one, the runner gives the new count and then the old.
        count = metrics["Left"] if "Left" in metrics else metrics["Both"][0]
        counts[f"{summary['function_name']}/{summary['id']}"] = count["Int"]
    return counts


def faults(baseline: dict[str, int], counts: dict[str, int]) -> list[str]:
    found = [f"{name} is only in one of the baseline and the benchmark" for name in sorted(baseline.keys() ^ counts)]
    for name, count in counts.items():
        if name in baseline and count > baseline[name] * (1 + ALLOWED_RISE):
            found.append(f"{name} rose by {count / baseline[name] - 1:.0%}, from {baseline[name]:,} to {count:,}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help=f"write {BASELINE.name}")
    parser.add_argument("--build", action="store_true", help="only build the benchmark")
    arguments = parser.parse_args()
    if arguments.build:
        os.execvp("cargo", [*BENCH.split(), "--no-run", f"--manifest-path={BASELINE.with_name('Cargo.toml')}"])
    if arguments.update:
        BASELINE.write_text(json.dumps(measure(), indent=1) + "\n")
        return 0
    if not BASELINE.exists():
        sys.exit(f"There is no {BASELINE.name}. `.ci/run baseline` writes it.")
    counts = measure()
    if found := faults(json.loads(BASELINE.read_text()), counts):
        sys.exit("\n".join([*found, "If that is intended, `.ci/run baseline` updates the baseline."]))
    print(f"None of {len(counts)} instruction counts rose by more than {ALLOWED_RISE:.0%}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
