#!/usr/bin/env python3
"""Times Remit as its users call it, on small inputs and on ten times as much, and prints a Markdown table.

Every figure is checked: a call that did not do its work voids its group and makes the exit status 1.
Needs Linux, Python 3.11, pytest, Rust, git, ripgrep, openssl and GNU time.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import traceback
from pathlib import Path

from report import Sample, hardware, table
from scenarios import GROUPS
from world import REPOSITORY, Bench

SCRATCH = Path.home() / ".cache" / "remit-bench"


def build(*target: str) -> Path:
    command = ["cargo", "build", "--quiet", "--release", "--message-format=json-render-diagnostics", *target]
    messages = map(json.loads, subprocess.check_output(command, cwd=REPOSITORY).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    registry = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")) / "registry" / "src"
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--remit", type=Path, metavar="PATH", help="the binary (default: build it)")
    parser.add_argument("--example", type=Path, metavar="PATH", help="the many_sessions example (default: build it)")
    parser.add_argument("--tree", type=Path, default=registry, metavar="DIR", help="a real tree, which is only read")
    parser.add_argument("--scratch", type=Path, default=SCRATCH, metavar="DIR", help="keeps 1 GB of generated trees")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide every input by N, for a quick check")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no group is named {', '.join(unknown)}; choose from {', '.join(GROUPS)}")
    return args


def main() -> int:
    args = arguments()
    groups = args.groups or list(GROUPS)
    remit = args.remit or build("--bin", "remit")
    example = args.example or (build("--example", "many_sessions") if "library" in groups else Path())
    samples: list[Sample] = []
    failed = []
    args.scratch.mkdir(parents=True, exist_ok=True)
    bench = Bench(remit.resolve(), example.resolve(), args.tree.resolve(), args.scratch.resolve(), args.shrink)
    print(hardware(bench.scratch), end="\n\n")
    for name in groups:
        began = time.monotonic()
        try:
            samples += list(GROUPS[name](bench))
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(table(samples))
    if failed:
        print(f"\nVoid, since the work was not done: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
