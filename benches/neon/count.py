"""Counts each kernel's AArch64 instructions for a row under QEMU, with NEON and with scalar lanes.

A count is the difference between runs of two passes and of one, so making the data is left out.
It needs what `.ci/run aarch64` installs.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
BUILD = """cargo build --locked --profile counts --target aarch64-unknown-linux-gnu -p sigla-benches
    --no-default-features --example passes --message-format json-render-diagnostics"""


def output(command: list[str]) -> str:
    return subprocess.run(command, cwd=HERE, stdout=subprocess.PIPE, text=True, check=True).stdout


def build_workloads() -> str:
    os.environ.setdefault("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
    messages = map(json.loads, output(BUILD.split()).splitlines())
    return next(str(message["executable"]) for message in messages if message.get("executable"))


def build_plugin(folder: str) -> str:
    major = int(re.findall(r"version (\d+)", output([*QEMU, "--version"]))[0])
    plugin = f"{folder}/plugin.so"
    output(["cc", "-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={1 if major < 9 else 2}", "plugin.c", "-o", plugin])
    return plugin


def count(program: list[str], name: str) -> tuple[float, float]:
    """The instructions for each row, and the share of them that use vector registers."""
    runs = [subprocess.run([*program, name, passes], capture_output=True, text=True, check=True) for passes in "12"]
    once, twice = ([int(number) for number in run.stderr.split()] for run in runs)
    instructions, vector = twice[0] - once[0], twice[1] - once[1]
    return instructions / int(runs[0].stdout), vector / instructions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default, those that benches/instructions.rs counts")
    counted = re.findall(r'^    \w+: "(.+)",$', (HERE.parent / "benches/instructions.rs").read_text(), re.MULTILINE)
    workloads = parser.parse_args().workloads or counted
    with tempfile.TemporaryDirectory() as folder:
        program = [*QEMU, "-plugin", build_plugin(folder), build_workloads()]
        print("| Workload | NEON | Of those, vector | Scalar |\n|---|---|---|---|")
        for name in workloads:
            (neon, share), (scalar, _) = count(program, f"{name}/neon"), count(program, f"{name}/scalar")
            print(f"| `{name}` | {neon:.2f} | {share:.0%} | {scalar:.2f} |", flush=True)


if __name__ == "__main__":
    main()
