"""Read and Edit on large files."""

from collections.abc import Iterator

from inputs import amount, line, log
from report import Cost, Sample, typical
from world import Bench, Peer, check


def read_end(tools: Peer, lines: int) -> Cost:
    output, cost = tools.call("Read", path="log", offset=lines - 99)
    check(f"\n{lines}\tline last" in output, output)
    return cost


def large_files(bench: Bench) -> Iterator[Sample]:
    for size in bench.sizes(1_000_000_000):
        with bench.world() as world:
            lines, firsts = log(world.workspace / "log", size, line("last")), []
            for _ in range(3):
                with world.tools() as tools:
                    firsts.append(read_end(tools, lines))
                    later = typical(read_end(tools, lines) for _ in range(5))
            yield Sample("Read at the end of a file, first", amount(size), typical(firsts))
            yield Sample("Read at the end of a file, later", amount(size), later)
    for size in bench.sizes(50_000_000):
        with bench.world() as world, world.tools() as tools:
            path = world.workspace / "log"
            log(path, size, line("v0"))
            before = path.read_bytes()
            costs = [tools.call("Edit", path="log", old_string=f"v{n}", new_string=f"v{n + 1}")[1] for n in range(6)]
            check(path.read_bytes() == before.replace(b"v0", b"v6"), "other bytes")
            yield Sample("Edit, first, which keeps a copy for undo", amount(size), costs[0])
            yield Sample("Edit, later", amount(size), typical(costs[1:]))
