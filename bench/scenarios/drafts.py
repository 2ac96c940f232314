"""How soon a worker can begin in a draft, beside `git worktree add`."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from itertools import product
from statistics import median

from inputs import TREE_FILES, source_path, tree, warm
from model import Reply, call, model, say
from report import Cost, Sample
from world import Bench, World, check, since

ROUNDS = 5
BRIEF = "Show the first file"
UNSAVED = "not committed yet"


def worktree(world: World) -> float:
    folder, began = world.root / "worktree", time.perf_counter()
    subprocess.run(["git", "worktree", "add", "-q", "--detach", folder], cwd=world.workspace, check=True)
    ms = since(began)
    check((folder / source_path(0)).exists(), "no file was checked out")
    subprocess.run(["git", "worktree", "remove", folder], cwd=world.workspace, check=True)
    return ms


def drafts(world: World, tier: str) -> list[float]:
    """For two drafts in turn, from the reply that calls `Task` to the request that has its first command's output."""
    task = {"agent": "worker", "task": BRIEF, "draft": True}
    command = {"command": f"cat {source_path(0)} unsaved; touch drafted"}
    replies = [reply for _ in range(2) for reply in (call("Task", task), call("Bash", command), say("Done."))]
    replies.append(say("Both are done."))
    bodies: list[bytes] = []
    times: list[float] = []

    def answer(body: bytes) -> Reply:
        bodies.append(body)
        times.append(time.perf_counter())
        return replies[len(bodies) - 1]

    with model(world, answer, more={"shell": {"min-tier": tier, "max-tier": tier}}):
        world.run("run", "--allow", "bash", "Delegate")
    for body in (bodies[2], bodies[5]):
        check(b"needle0_found" in body and UNSAVED.encode() in body, body)
    check(bodies[6].count(b"its draft changes drafted") == 2 and not (world.workspace / "drafted").exists(), bodies[6])
    return [(times[start + 2] - times[start]) * 1000 for start in (0, 3)]


def beside_worktrees(bench: Bench) -> Iterator[Sample]:
    files = TREE_FILES // 10 // bench.shrink
    with bench.world() as world:
        shutil.copytree(tree(bench, files), world.workspace, dirs_exist_ok=True)
        commit = "git add -A && git -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0 commit -qm first"
        subprocess.run(["bash", "-ec", f"{commit}; git repack -adq"], cwd=warm(world.workspace), check=True)
        (world.workspace / "unsaved").write_text(UNSAVED)
        # They take turns, so that other load falls on all alike. The first round only warms up.
        rounds = [[worktree(world), *drafts(world, "full"), *drafts(world, "reduced")] for _ in range(1 + ROUNDS)]
    by_git, *of_drafts = (median(times) for times in zip(*rounds[1:], strict=True))
    yield Sample("`git worktree add`", f"{files:,} files", Cost(by_git, None))
    cases = product(("full", "reduced"), ("with the session's first command", "later in the session"))
    for (tier, when), ms in zip(cases, of_drafts, strict=True):
        yield Sample(f"A draft in `{tier}`, {when}", f"{ms / by_git:.2f}× git", Cost(ms, None))
