"""The measured program: `embedder.py SDK WORKSPACE...` runs a session in each at once, and prints its figures."""

import asyncio
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from messages import ANSWER, prompt

MODEL = "claude-sonnet-4-5"

Converse = Callable[[str], AsyncIterator[str]]
"""Opens a session and leaves it open. Yields for each event that comes from the model, and at last the answer."""


@dataclass
class Figures:
    first_event_ms: float
    all_done_ms: float
    shared_out_mb: float
    resident_mb: float
    first_command_ms: float | None = None
    later_command_ms: float | None = None


def memory_kib(pid: int, field: str) -> int:
    """Of a process and all below it."""
    with suppress(FileNotFoundError, ProcessLookupError):
        rows = (row.split() for row in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
        children = (it for file in Path(f"/proc/{pid}/task").glob("*/children") for it in file.read_text().split())
        return sum(int(row[1]) for row in rows if row[0] == field) + sum(memory_kib(int(it), field) for it in children)
    return 0


def ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


async def measure(converse: Converse, workspaces: list[str], start: float) -> Figures:
    async def first_event_ms(workspace: str) -> float:
        heard = [(ms_since(start), text) async for text in converse(workspace)]
        if heard[-1][1] != ANSWER:
            raise RuntimeError(f"the work was not done: {heard[-1][1]}")
        return heard[0][0]

    first = statistics.median(await asyncio.gather(*map(first_event_ms, workspaces)))
    done = ms_since(start)
    return Figures(first, done, *(memory_kib(os.getpid(), field) / 1024 for field in ["Pss:", "Rss:"]))


async def with_remit(workspaces: list[str], start: float) -> Figures:
    from remit_host import Remit, Session

    async def converse(workspace: str) -> AsyncIterator[str]:
        session = await remit.session(workspace, model=f"anthropic/{MODEL}", key="none", allow=["edit", "bash"])
        async for event in session.stream(prompt(workspace)):
            if event["type"] == "assistant":
                yield ""
            elif event["type"] == "result":
                yield event.get("error") or event["text"]

    async def command_ms(session: Session) -> float:
        start = time.perf_counter()
        if (result := await session.call("Bash", {"command": "echo hi"}))["text"] != "hi\n":
            raise RuntimeError(f"the command failed: {result}")
        return ms_since(start)

    async with Remit(os.environ["REMIT"]) as remit:
        figures = await measure(converse, workspaces, start)
        firsts, laters = [], []
        for _ in range(15):
            async with await remit.session(workspaces[0], allow=["edit", "bash"]) as session:
                firsts.append(await command_ms(session))
                laters += [await command_ms(session) for _ in range(5)]
        figures.first_command_ms, figures.later_command_ms = statistics.median(firsts), statistics.median(laters)
        return figures


async def with_claude(workspaces: list[str], start: float) -> Figures:
    from claude_agent_sdk import AssistantMessage, ClaudeAgentOptions, ClaudeSDKClient, ResultMessage

    async def converse(workspace: str) -> AsyncIterator[str]:
        options = ClaudeAgentOptions(cwd=workspace, model=MODEL, allowed_tools=["Read", "Edit", "Bash"])
        client = await clients.enter_async_context(ClaudeSDKClient(options))
        await client.query(prompt(workspace))
        async for message in client.receive_response():
            if isinstance(message, AssistantMessage):
                yield ""
            elif isinstance(message, ResultMessage):
                yield message.result or ""

    async with AsyncExitStack() as clients:
        return await measure(converse, workspaces, start)


if __name__ == "__main__":
    _, sdk, *folders = sys.argv
    # Imported before the clock starts, since a program does that only once.
    importlib.import_module(sdk)
    run = with_remit if sdk == "remit_host" else with_claude
    print(json.dumps(asdict(asyncio.run(run(folders, time.perf_counter())))))
