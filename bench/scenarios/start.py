"""`remit run` with one reply, from start to exit."""

import shutil
from collections.abc import Iterator

from inputs import trees
from model import model, say
from report import Cost, Sample, typical
from world import Bench, World, check


def start(world: World, is_first: bool = False) -> Cost:
    if is_first:
        shutil.rmtree(world.state / "cache", ignore_errors=True)
    output, cost = world.run("run", "Hello")
    check(output == "Hello back\n", output)
    return cost


def starts(bench: Bench) -> Iterator[Sample]:
    with bench.world() as world:
        with model(world, lambda _: say("Hello back")):
            yield Sample("First start, empty cache", "one reply", typical(start(world, True) for _ in range(3)))
            yield Sample("Start", "one reply", typical(start(world) for _ in range(21)))
        with model(world, lambda _: say("Hello back"), tls=True):
            yield Sample("Start with TLS and the system's roots", "one reply", typical(start(world) for _ in range(21)))
    for _, size, root in trees(bench):
        with bench.world(root) as world, model(world, lambda _: say("Hello back")):
            start(world)
            yield Sample("Start in a tree", size, typical(start(world) for _ in range(11)))
