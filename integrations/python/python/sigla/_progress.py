"""A line at the terminal for long work, which the native module draws at each tick and clears at the end."""

import sys
import threading

SPINNER = "|/-\\"
WIDTH = 48


def show(seconds: float, rows: int) -> None:
    count = f", {rows:,} rows" if rows else ""
    _write(f"{SPINNER[int(seconds * 8) % len(SPINNER)]} sigla: {seconds:.0f} s{count}")


def clear() -> None:
    _write("")


def _write(line: str) -> None:
    try:
        if threading.current_thread() is threading.main_thread() and sys.stderr.isatty():
            sys.stderr.write(f"\r{line:<{WIDTH}}\r")
            sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        # Standard error is missing or closed, which is no reason to fail a query.
        pass
