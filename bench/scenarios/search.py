"""Glob and Grep, beside ripgrep, which also says what they must find."""

from collections.abc import Iterator

from inputs import NEEDLES, trees, warm
from report import Cost, Sample, typical
from world import Bench, Peer, World, check

RG = ["--hidden", "--no-require-git", "--glob=!.git"]
REAL_PATTERNS = [r"fn from_raw_f\w+", "(?i)livelock", "Semaphore::new|Barrier::new", r"impl\s+Drop for T", "TODO: rem"]


def agree(output: str, expected: set[str]) -> None:
    """A result may be cut, but then it must give the total."""
    *rows, last = output.split("\n")
    if last.startswith(("No matches", "No files match")):
        check(not expected, expected)
    elif last.startswith("[Cut"):
        check(set(rows) <= expected and f" {len(expected)} files" in last, (last, len(expected)))
    else:
        check({*rows, last} == expected, (output, expected))


def search(world: World, patterns: list[str], glob: str, size: str, where: str) -> Iterator[Sample]:
    def rg(*args: str) -> tuple[set[str], Cost]:
        output, cost = world.run(*RG, *args, program="rg")
        return set(output.splitlines()), cost

    def grep(tools: Peer, pattern: str) -> Cost:
        output, cost = tools.call("Grep", pattern=pattern, output="count")
        agree(output, found[pattern][0])
        return cost

    def first(pattern: str) -> Cost:
        with world.tools() as tools:
            return grep(tools, pattern)

    found = {pattern: rg("--count", pattern) for pattern in patterns}
    yield Sample(f"`rg`{where}", size, typical(cost for _, cost in found.values()))
    yield Sample(f"Grep{where}, first", size, typical(map(first, patterns[:3])))
    with world.tools() as tools:
        names, _ = rg("--files", f"--glob={glob}")
        listings = [tools.call("Glob", pattern=glob) for _ in range(3)]
        agree(listings[0][0], names)
        grep(tools, patterns[0])
        yield Sample(f"Grep{where}, second, which indexes", size, grep(tools, patterns[1]))
        yield Sample(f"Grep{where}, later", size, typical(grep(tools, pattern) for pattern in patterns[2:]))
        yield Sample(f"Glob{where}", size, typical(cost for _, cost in listings))


def searches(bench: Bench) -> Iterator[Sample]:
    for _, size, root in trees(bench):
        with bench.world(root) as world:
            yield from search(world, [f"needle{number}_[a-z]+" for number in range(NEEDLES)], "*17.rs", size, "")
    with bench.world(warm(bench.real_tree)) as world:
        listing, _ = world.run(*RG, "--files", program="rg")
        files = listing.count("\n")
        yield from search(world, REAL_PATTERNS, "**/src/**/lib.rs", f"{files:,} files", " in a real tree")
