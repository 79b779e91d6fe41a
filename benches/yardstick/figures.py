"""Writes a figure so that the same figures give the same file."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def save(figure: Figure, image: Path) -> None:
    image.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "sigla"}):
        figure.savefig(image, metadata={"Date": None})
