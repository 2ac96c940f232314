"""The start of `remit exec`, beside other sandboxes that run one program, if those are installed."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator

from report import Cost, Sample, typical
from world import Bench, check, since

ROUNDS = 21


def beside_peers(bench: Bench) -> Iterator[Sample]:
    """They take turns, so that other load falls on all alike. The first round only warms up."""
    with bench.world() as world:
        subprocess.run(["git", "init", "-q"], cwd=world.workspace, check=True)
        settings = world.root / "srt.json"
        files = {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
        settings.write_text(json.dumps({"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": files}))
        commands = {"`remit exec`": [str(bench.remit), "exec", "--"]}
        if codex := shutil.which("codex"):
            commands["`codex sandbox`"] = [codex, "sandbox", "--"]
        if srt := shutil.which("srt"):
            commands["sandbox-runtime's `srt`"] = [srt, "--settings", str(settings)]
        costs: dict[str, list[Cost]] = {name: [] for name in commands}
        for _ in range(1 + ROUNDS):
            for name, command in commands.items():
                began = time.perf_counter()
                done = subprocess.run(
                    [*command, "echo", "ran"], cwd=world.workspace, env=world.env, capture_output=True
                )
                costs[name].append(Cost(since(began), None))
                check(done.stdout == b"ran\n", done)
        for name, measured in costs.items():
            yield Sample(f"{name}, start to exit", "`echo`", typical(measured[1:]))
