"""Bash in each view of the workspace, with the undo baseline, publishing and `remit undo`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from inputs import TREE_FILES, source_path, trees
from report import Cost, Sample, typical
from world import Bench, Peer, World, check

# What a command prints to show which view it has.
VIEW = """
if test -L .git; then echo copy
elif test $(stat -c %d .) != $DEVICE; then echo overlay
else echo direct; fi"""


def look(world: World, tools: Peer, view: str) -> Cost:
    output, cost = tools.call("Bash", command=f"DEVICE={world.workspace.stat().st_dev}{VIEW}")
    check(output.splitlines()[0] == view, output)
    return cost


def echoes(tools: Peer, count: int) -> Cost:
    calls = [tools.call("Bash", command=f"echo $((6 * {n}))") for n in range(count)]
    check([output.strip() for output, _ in calls] == [str(6 * n) for n in range(count)], calls)
    return typical(cost for _, cost in calls)


@contextmanager
def changing(root: Path, count: int) -> Iterator[list[Path]]:
    """Files for a command to change, which leave the tree as it was."""
    folder = root / "changing"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        paths = [folder / f"{number}.txt" for number in range(count)]
        for path in paths:
            path.write_text("old\n")
        yield paths
    finally:
        shutil.rmtree(folder)


def change(tools: Peer, paths: list[Path]) -> Cost:
    _, cost = tools.call("Bash", command="for file in changing/*; do echo new >>$file; done")
    check(all(path.read_text() == "old\nnew\n" for path in paths), "the changes did not reach the workspace")
    return cost


def direct(world: World, files: int, size: str) -> Iterator[Sample]:
    with changing(world.workspace, max(1, files // 200)) as paths:
        with world.tools() as tools:
            yield Sample("Bash, first ever, which copies the tree for undo", size, look(world, tools, "direct"))
        with world.tools() as tools:
            yield Sample("Bash, first of a later session", size, look(world, tools, "direct"))
            yield Sample("Bash, later", size, echoes(tools, 21))
            change(tools, paths)
            yield Sample("End of a prompt that ran commands", size, tools.finish())
        _, cost = world.run("undo", "--yes")
        check(all(path.read_text() == "old\n" for path in paths), "the changes were not undone")
        yield Sample("`remit undo`", f"{len(paths):,} changed", cost)
    with world.mcp() as peer:
        calls = [peer.request("tools/call", name="Bash", arguments={"command": "expr 6 '*' 7"}) for _ in range(4)]
        check(all(messages[-1]["result"]["content"][0]["text"].strip() == "42" for messages, _ in calls), calls)
        yield Sample("Bash through `remit mcp`, later", size, typical(cost for _, cost in calls[1:]))


def private(world: World, view: str, files: int, size: str) -> Iterator[Sample]:
    with changing(world.workspace, max(1, files // 200)) as paths, world.tools("--as", "worker") as tools:
        yield Sample(f"Bash in the {view} view, first", size, look(world, tools, view))
        output, _ = tools.call("Bash", command=f"cat {source_path(0)}")
        check("needle0_found" in output, output)
        yield Sample(f"Bash in the {view} view, later", size, echoes(tools, 11))
        yield Sample(f"Bash in the {view} view, publishing", f"{len(paths):,} of {size}", change(tools, paths))


def commands(bench: Bench) -> Iterator[Sample]:
    for files, size, root in trees(bench):
        with bench.world(root) as world:
            yield from direct(world, files, size)
            yield from private(world, "overlay", files, size)
    # To write and delete a copy of the largest tree would take longer than all else together.
    for files, size, root in trees(bench, TREE_FILES // 10):
        with bench.world(root) as world:
            world.configure({"shell": {"max-tier": "reduced"}})
            yield from private(world, "copy", files, size)
