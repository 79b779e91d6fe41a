"""Says what sigla's speed owes to its widest instruction set, and to its threads."""

import argparse
import os
import shlex
import statistics
import sys
from pathlib import Path

import datasets
import engines
from main import read_suite, tables_of

SUITES = ["lowcard", "ssb-flat", "events", "ssb", "order", "tpch"]


def best_times(arguments: argparse.Namespace, suite: str) -> dict[str, list[float]]:
    """Each query's time as it is, with AVX2 at most, and on one thread. The three take turns, since a machine's
    speed drifts."""
    data, queries = read_suite(suite, "")
    tables = tables_of(datasets.prepare(Path(os.environ["YARDSTICK_CACHE"]), data, scale=3, seed=1), queries)
    command = shlex.split(arguments.sigla)
    setups = [(command, arguments.threads), (["env", "SIGLA_ISA=avx2", *command], arguments.threads), (command, 1)]
    best = {name: [float("inf")] * len(setups) for name in queries}
    for _ in range(arguments.turns):
        for place, (words, threads) in enumerate(setups):
            outcomes = engines.run_sigla(words, "memory", tables, list(queries.values()), threads, arguments.runs)
            for name, outcome in zip(queries, outcomes, strict=True):
                if outcome.error:
                    sys.exit(f"{name}: {outcome.error}")
                best[name][place] = min(best[name][place], *outcome.times)
    return best


def summary(ratios: dict[str, float]) -> str:
    lowest = min(ratios, key=lambda name: ratios[name])
    return f"{statistics.geometric_mean(ratios.values()):.2f}, lowest {ratios[lowest]:.2f} ({lowest})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES)
    parser.add_argument("--sigla", default="target/release/sigla", help="its command")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{'':<10}{'Speed with AVX2':<44}Speed against one thread")
    for suite in arguments.suites:
        times = best_times(arguments, suite)
        avx2 = {name: usual / narrow for name, (usual, narrow, _) in times.items()}
        threads = {name: alone / usual for name, (usual, _, alone) in times.items()}
        print(f"{suite:<10}{summary(avx2):<44}{summary(threads)}", flush=True)


if __name__ == "__main__":
    main()
