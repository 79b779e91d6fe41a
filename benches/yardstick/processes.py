"""Runs a command, and measures the whole process."""

import subprocess
import sys
from dataclasses import dataclass

# A child's peak memory starts at its parent's, so a small process stands between this one and it.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak, file=sys.stderr)
sys.exit(status)
"""


@dataclass(frozen=True)
class Finished:
    """What a process wrote, and what it took."""

    output: bytes
    messages: str
    seconds: float
    peak_bytes: float


def run(command: list[str]) -> Finished:
    """Exits if the command fails."""
    done = subprocess.run([sys.executable, "-S", "-c", MEASURE, *command], capture_output=True, check=False)
    messages = done.stderr.decode(errors="replace")
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{messages}")
    seconds, peak = map(float, messages.split()[-2:])
    return Finished(done.stdout, messages, seconds, peak)
