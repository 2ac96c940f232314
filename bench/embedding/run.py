#!/usr/bin/env python3
"""One five-round session through Remit's Python SDK and through claude-agent-sdk, at several numbers at once.

Run it as root, who alone can read a sandbox's memory, with claude-agent-sdk installed. It moves into a network that
holds only loopback.
"""

import argparse
import asyncio
import json
import os
import resource
import statistics
import sys
import tempfile
from pathlib import Path

from embedder import Figures
from messages import serve

CLONE = Path(__file__).resolve().parents[2]
QUIET = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"]
REMIT, CLAUDE = "remit_host", "claude_agent_sdk"

Table = dict[tuple[str, int], Figures]


async def run_once(sdk: str, sessions: int, env: dict[str, str]) -> dict[str, float | None]:
    with tempfile.TemporaryDirectory() as folder:
        workspaces = [Path(folder, str(number)) for number in range(sessions)]
        for workspace in workspaces:
            workspace.mkdir()
            (workspace / "notes.txt").write_text("first draft\n")
        command = [sys.executable, "-B", str(Path(__file__).with_name("embedder.py")), sdk, *map(str, workspaces)]
        embedder = await asyncio.create_subprocess_exec(*command, env=env, stdout=asyncio.subprocess.PIPE)
        printed, _ = await embedder.communicate()
    if embedder.returncode:
        sys.exit(f"{sdk} failed with {sessions} sessions")
    return dict(json.loads(printed))


async def run_all(binary: Path, cases: list[tuple[str, int]], runs: int) -> Table:
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=4096)
    table = {}
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": "/usr/bin:/bin", "SHELL": "/bin/bash", "REMIT": str(binary)}
        env |= {"PYTHONPATH": str(CLONE / "sdk/python"), "ANTHROPIC_API_KEY": "none", **dict.fromkeys(QUIET, "1")}
        env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for sdk in {sdk for sdk, _ in cases}:
            await run_once(sdk, 1, env)  # Fills its caches.
        for case in cases:
            each = [await run_once(*case, env) for _ in range(runs)]
            taken = {name: [value for run in each if (value := run[name]) is not None] for name in each[0]}
            table[case] = Figures(**{name: statistics.median(values) for name, values in taken.items() if values})
    return table


def added_mb(table: Table, sdk: str, sessions: int) -> float | None:
    return (table[sdk, sessions].shared_out_mb - table[sdk, 1].shared_out_mb) / (sessions - 1) if sessions > 1 else None


def show(table: Table) -> None:
    print(
        "| SDK | Sessions | First event, ms | All done, ms | Resident, MB | PSS, MB | PSS of an added session, MB ",
        end="",
    )
    print("| A first command, ms | A later one, ms |\n|---|" + "---:|" * 8)
    for (sdk, sessions), it in table.items():
        cells = [it.first_event_ms, it.all_done_ms, it.resident_mb, it.shared_out_mb, added_mb(table, sdk, sessions)]
        cells += [it.first_command_ms, it.later_command_ms]
        texts = ["" if cell is None else f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}" for cell in cells]
        print("|", " | ".join([sdk, f"{sessions:,}", *texts]), "|")
    print()
    for sessions in (sessions for sdk, sessions in table if sdk == CLAUDE):
        sooner = table[CLAUDE, sessions].first_event_ms / table[REMIT, sessions].first_event_ms
        print(f"At {sessions}, the first event comes {sooner:.1f} times sooner (target: 10).")
        if (theirs := added_mb(table, CLAUDE, sessions)) and (ours := added_mb(table, REMIT, sessions)):
            print(f"At {sessions}, an added session takes {theirs / ours:.1f} times less memory (target: 50).")
    most = max(sessions for sdk, sessions in table if sdk == REMIT)
    for name in ["first", "later"]:
        among, alone = (getattr(table[REMIT, sessions], f"{name}_command_ms") for sessions in [most, 1])
        print(f"Among {most:,} live sessions, a {name} command costs {among / alone:.2f} times as much (target: 2).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--remit", type=Path, default=CLONE / "target/release/remit", help="the binary")
    parser.add_argument("--sessions", type=int, nargs="+", default=[20, 1000], help="besides one alone")
    parser.add_argument("--peer-up-to", type=int, default=20, help="the most for claude-agent-sdk; 0 leaves it out")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    options = parser.parse_args()
    if "BENCH_IS_OFFLINE" not in os.environ:
        os.execve(CLONE / ".ci/offline", ["offline", sys.executable, *sys.argv], os.environ | {"BENCH_IS_OFFLINE": "1"})
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    counts = sorted({1, *options.sessions})
    cases = [(sdk, count) for count in counts for sdk in [REMIT, CLAUDE] if sdk == REMIT or count <= options.peer_up_to]
    show(asyncio.run(run_all(options.remit.resolve(), cases, options.runs)))


if __name__ == "__main__":
    main()
