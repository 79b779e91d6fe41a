"""Draws each query's ratio to its best peer, from the files that `yardstick --json` writes."""

import argparse
import json
import statistics
from pathlib import Path

import figures
from main import RATIO_CAP
from matplotlib.figure import Figure


def ratios(path: Path) -> list[float]:
    setups = json.loads(path.read_text())
    own = setups.pop("sigla")
    return [min(time for peer in setups.values() for time in peer[key]) / min(times) for key, times in own.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="one for each suite, named after it")
    parser.add_argument("--image", type=Path, default=Path("docs/images/yardstick.svg"))
    arguments = parser.parse_args()

    figure = Figure(figsize=(8, 0.9 + 0.45 * len(arguments.files)), layout="constrained")
    axes = figure.subplots()
    for path in arguments.files:
        each = ratios(path)
        mean = statistics.geometric_mean(min(ratio, RATIO_CAP) for ratio in each)
        label = f"{path.stem}: {mean:.1f}x"
        dots = axes.scatter(each, [label] * len(each), color="C0", alpha=0.5)
        bar = axes.scatter([mean], [label], color="black", marker="|", s=400)
    axes.axvline(1, color="grey")
    axes.set(xscale="log", xlabel="Times as fast as the best peer")
    axes.set_xticks([1, 2, 5, 10, 20, 50], labels=["1", "2", "5", "10", "20", "50"])
    axes.margins(y=0.1)
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    axes.legend([dots, bar], ["One query", "Geometric mean"], loc="lower right", markerscale=0.6)
    figures.save(figure, arguments.image)


if __name__ == "__main__":
    main()
