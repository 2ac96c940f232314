"""Resuming and showing a long session, which is made by really running it."""

import random
from collections.abc import Iterator

from inputs import amount, source
from model import Reply, call, model, say
from report import Sample, typical
from world import Bench, World, check

FILES, READS_A_ROUND = 50, 5


def converse(world: World, size: int) -> None:
    """Reads files until the log holds `size` bytes, with the compactions that this brings."""
    rng = random.Random(0)
    for number in range(FILES):
        (world.workspace / f"f{number}.rs").write_text(source(rng, 250))

    def answer(request: bytes) -> Reply:
        if b"<transcript>" in request:
            return say("Many files were read.")
        if next(world.state.glob("sessions/*/main.jsonl")).stat().st_size >= size:
            return say("The survey is over.")
        limit = rng.randrange(2000, 10**9)  # a model that repeated its calls would be stopped
        return call("Read", *({"path": f"f{rng.randrange(FILES)}.rs", "limit": limit} for _ in range(READS_A_ROUND)))

    with model(world, answer):
        world.run("run", "Survey the files")


def remember(request: bytes) -> Reply:
    return say("Remembered." if b"Survey the files" in request and b"The survey is over." in request else "Forgotten.")


def long_sessions(bench: Bench) -> Iterator[Sample]:
    commands = {
        "Resume a session, to the next answer": (["run", "--continue", "Go on"], "Remembered."),
        "`remit show`": (["show"], "The survey is over."),
        "`remit show --html`": (["show", "--html"], "The survey is over."),
    }
    for size in bench.sizes(100_000_000):
        with bench.world() as world:
            converse(world, size)
            with model(world, remember):
                for what, (args, expected) in commands.items():
                    runs = [world.run(*args) for _ in range(3)]
                    check(all(expected in output for output, _ in runs), runs[0][0])
                    yield Sample(what, amount(size), typical(cost for _, cost in runs))
