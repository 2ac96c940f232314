"""What users wait for in a large repository, each as a multiple of a plain tool's time in the same run."""

import subprocess
import time
from collections.abc import Iterator
from statistics import median

from inputs import NEEDLES, TREE_FILES, source_path, tree, warm
from model import Reply, call, model, say
from report import Cost, Sample, typical
from world import Bench, World, check

from .shell import echoes

TIERS = ("full", "reduced")
ROUNDS = 5
THINKING_SECONDS = 1


def beside(what: str, ms: float, other: str, other_ms: float) -> Sample:
    return Sample(what, f"{ms / other_ms:.2f}× {other}", Cost(ms, None))


def use_tier(world: World, tier: str) -> None:
    world.configure({"shell": {"min-tier": tier, "max-tier": tier}})


def searches(world: World) -> Iterator[Sample]:
    patterns = [f"needle{number}_[a-z]+" for number in range(NEEDLES)]
    rg = typical(world.run("--count", pattern, program="rg")[1] for pattern in patterns).ms
    with world.tools() as tools:
        calls = [tools.call("Grep", pattern=pattern, output="files") for pattern in patterns]
    check([output for output, _ in calls] == [source_path(number) for number in range(NEEDLES)], calls)
    yield Sample("`rg`", "", Cost(rg, None))
    yield beside("A repeated Grep", typical(cost for _, cost in calls[2:]).ms, "`rg`", rg)


def main_agent(bench: Bench, world: World, tier: str, git_status: float) -> Iterator[Sample]:
    with bench.world() as empty:
        use_tier(empty, tier)
        subprocess.run(["git", "init", "-q"], cwd=empty.workspace, check=True)
        with empty.tools() as tools:
            in_empty = echoes(tools, 21).ms
    use_tier(world, tier)
    with world.tools() as tools:
        yield beside(f"A later command, `{tier}`", echoes(tools, 21).ms, "an empty workspace", in_empty)
        yield beside(f"Leaving, `{tier}`", tools.finish().ms, "`git status`", git_status)


def worker(world: World, tier: str, git_status: float) -> Iterator[Sample]:
    use_tier(world, tier)
    made = world.workspace / "made.log"
    with world.tools("--as", "worker") as tools:
        yield Sample(f"A worker's first command, `{tier}`", "", tools.call("Bash", command="true")[1])
        yield beside(f"A worker's later command, `{tier}`", echoes(tools, 11).ms, "`git status`", git_status)
        writes = typical(tools.call("Bash", command=f"echo {number} >> {made.name}")[1] for number in range(ROUNDS))
        check(made.read_text().split() == list(map(str, range(ROUNDS))), "the writes did not arrive")
        made.unlink()
        yield beside(f"One that changes a file, `{tier}`", writes.ms, "`git status`", git_status)
        yield beside(f"Leaving after a worker, `{tier}`", tools.finish().ms, "`git status`", git_status)


def prompts(world: World, git_status: float) -> Iterator[Sample]:
    """Through `remit mcp` each call is a prompt, with its baseline and its end."""
    use_tier(world, "full")
    made, command = world.workspace / "made.log", {"command": "echo line >> made.log"}
    with world.mcp() as peer:
        calls = [peer.request("tools/call", name="Bash", arguments=command) for _ in range(1 + ROUNDS)]
    check(made.read_text() == "line\n" * len(calls), calls)
    made.unlink()
    ms = typical(cost for _, cost in calls[1:]).ms
    yield beside("A prompt that changes a file: Bash through `remit mcp`", ms, "`git status`", git_status)


def first_command(world: World, tier: str) -> float:
    """From the reply of a model that has taken a second, to the request that has the command's output."""
    times: list[float] = []

    def answer(body: bytes) -> Reply:
        if times:
            times.append(time.perf_counter())
            return say("Right." if b"6 times 7 is 42" in body else "Wrong.")
        time.sleep(THINKING_SECONDS)
        times.append(time.perf_counter())
        return call("Bash", {"command": "echo 6 times 7 is $((6 * 7))"})

    with model(world, answer, more={"shell": {"min-tier": tier, "max-tier": tier}}):
        output, _ = world.run("run", "--allow", "bash", "Multiply")
    check("Right." in output, output)
    return (times[1] - times[0]) * 1000


def beside_plain_tools(bench: Bench) -> Iterator[Sample]:
    files = TREE_FILES // 2 // bench.shrink
    root = warm(tree(bench, files))
    commit = "git add -A; git -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0 commit -qm first"
    subprocess.run(
        ["bash", "-ec", f"git rev-parse -q --verify HEAD > /dev/null || {{ {commit}; }}"], cwd=root, check=True
    )
    with bench.world(root) as world:
        git_status = median(world.run("status", program="git")[1].ms for _ in range(ROUNDS))
        yield Sample("`git status`", f"{files:,} files", Cost(git_status, None))
        yield from searches(world)
        yield Sample("The first command ever, after a second's thought", "", Cost(first_command(world, "full"), None))
        for tier in TIERS:
            yield Sample(f"A later session's first command, `{tier}`", "", Cost(first_command(world, tier), None))
            yield from main_agent(bench, world, tier, git_status)
        yield from prompts(world, git_status)
        # Last, since its copy is still being removed when it has left.
        for tier in TIERS:
            yield from worker(world, tier, git_status)
