"""The same small Read through each way in, a tool component, and the library under load."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from model import call, model, say
from report import Cost, Sample, typical
from world import REPOSITORY, Bench, Peer, check

WORD = "persimmon"
SORT_LINES = REPOSITORY / "host/plugins/tests/components/sort-lines.wasm"


def through_tool(peer: Peer) -> Cost:
    output, cost = peer.call("Read", path="note")
    check(WORD in output, output)
    return cost


def through_mcp(peer: Peer) -> Cost:
    [response], cost = peer.request("tools/call", name="Read", arguments={"path": "note"})
    check(WORD in str(response), response)
    return cost


def through_acp(peer: Peer, session: str) -> Cost:
    messages, cost = peer.request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Read it"}])
    check(WORD in str(messages) and messages[-1]["result"]["stopReason"] == "end_turn", messages)
    return cost


def through_component(peer: Peer, path: Path) -> Cost:
    lines = [f"{number:03}\n" for number in range(100)]
    path.write_text("".join(reversed(lines)))
    output, cost = peer.call("SortLines", path=path.name)
    check(path.read_text() == "".join(lines), output)
    return cost


def protocols(bench: Bench) -> Iterator[Sample]:
    with bench.world() as world:
        (world.workspace / "note").write_text(f"{WORD}\n" * 40)
        with world.tools() as peer:
            yield Sample("A Read through `remit tool`", "400 bytes", typical(through_tool(peer) for _ in range(500)))
        with world.mcp() as peer:
            yield Sample("A Read through `remit mcp`", "400 bytes", typical(through_mcp(peer) for _ in range(500)))
        turns = itertools.count()
        with model(world, lambda _: say("Done.") if next(turns) % 2 else call("Read", {"path": "note"})):
            world.run("run", "Fill the cache")
            with world.serving("acp") as peer:
                peer.request("initialize", protocolVersion=1, clientCapabilities={})
                messages, _ = peer.request("session/new", cwd=str(world.workspace), mcpServers=[])
                prompts = (through_acp(peer, messages[-1]["result"]["sessionId"]) for _ in range(50))
                yield Sample("A prompt through `remit acp`", "a Read and two replies", typical(prompts))
        world.run("plugin", "add", str(SORT_LINES))
        world.configure({"plugins": {"SortLines": {"grant": ["read", "edit"]}}})
        with world.tools() as peer:
            costs = (through_component(peer, world.workspace / "list") for _ in range(100))
            yield Sample("A tool component that reads and writes", "100 lines", typical(costs))


def library(bench: Bench) -> Iterator[Sample]:
    for sessions in bench.sizes(1000):
        with bench.world() as world:
            output, _ = world.run(str(sessions), program=bench.example)
        figures = re.search(r"each: (\S+), peak (\d+) MB.*longest (\S+).*longest (\S+)", output, re.DOTALL)
        if not figures:
            raise RuntimeError(f"the example printed: {output}")
        size = f"{sessions:,} sessions"
        yield Sample("Library: all at once, 4 delegates each", size, Cost(ms(figures[1]), int(figures[2])))
        yield Sample("Library: longest computation on an async thread", size, Cost(ms(figures[3]), None))
        yield Sample("Library: longest wait on an async thread", size, Cost(ms(figures[4]), None))


def ms(duration: str) -> float:
    """From the way in which Rust prints a duration."""
    value = duration.rstrip("nµms")
    return float(value) * {"ns": 1e-6, "µs": 1e-3, "ms": 1, "s": 1e3}[duration.removeprefix(value)]
