"""Sessions share a process, and nothing else."""

import asyncio
import os
import signal
import threading
from pathlib import Path

import pytest
from conftest import until

from remit_host import PromptFailed, RemitError, call


@pytest.fixture
async def gateway():
    """A server that refuses every request, and notes its key."""
    keys = []

    async def refuse(reader, writer):
        lines = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        await reader.readexactly(int(headers.get("content-length", 0)))
        keys.append(headers.get("authorization"))
        writer.write(b"HTTP/1.1 401 No\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", keys


async def test_each_session_sends_its_own_key_and_never_the_hosts(start, work, gateway):
    url, keys = gateway
    async with start(OPENAI_API_KEY="of-the-host", OPENAI_BASE_URL=url) as remit:
        for key in ["of-ann", "of-bob"]:
            with pytest.raises(PromptFailed, match="the session's key"):
                await (await remit.session(work, model="openai/gpt-5", key=key)).prompt("go")
        for key in [None, ""]:
            with pytest.raises(ValueError, match="the key is empty"):
                await remit.session(work, model="openai/gpt-5", key=key)

        model = await remit.script({"go": [call("Task", agent="pinned", task="spend"), "Done."], "spend": ["Spent."]})
        pinned = "---\ndescription: Spends\nmodel: openai/gpt-5\n---\nSpend."
        provider = {"adapter": "openai-chat", "base-url": model.base_url}
        session = await remit.session(work, model="mine/m", provider=provider, delegates={"pinned": pinned})
        assert (await session.prompt("go"))["text"] == "Done."
    assert set(keys) == {"Bearer of-ann", "Bearer of-bob"}


async def test_a_slow_reader_pauses_its_own_agent_and_loses_nothing(remit, work):
    searches = {"calls": [("Glob", {"pattern": str(number)}) for number in range(700)]}
    model = await remit.script(
        {"search": [searches, call("Write", path="a", content=""), "Done."], "quick": ["Quick."]}
    )
    slow = await remit.session(work, model=model, allow=["edit"])
    events = slow.stream("search")
    await anext(events)
    while len(await slow.history()) < 1024:
        await asyncio.sleep(0.1)

    other = await remit.session(work, model=model)
    for _ in range(20):
        assert (await other.prompt("quick"))["text"] == "Quick."
    assert len(await slow.history()) < 1030 and not (work / "a").exists()
    assert (await slow.call("Glob", {"pattern": "*"}))["code"] == "ok"

    ended = [event["tool"] async for event in events if event["type"] == "tool_end"]
    assert ended == ["Glob"] * 701 + ["Write"] and (work / "a").exists()


async def test_functions_that_block_hold_up_nobody_else(remit, work):
    release, blocked = threading.Event(), []

    def block() -> None:
        blocked.append(1)
        release.wait()

    def free() -> None:
        release.set()

    stuck = await remit.session(work, functions=[block])
    calls = asyncio.gather(*(stuck.call("block", {}) for _ in range(50)))
    await until(lambda: len(blocked) == 50)
    await (await remit.session(work, functions=[free])).call("free", {})
    assert {result["code"] for result in await calls} == {"ok"}


async def test_what_cannot_be_sent_fails_alone(remit, work):
    def huge() -> str:
        return "x" * (64 << 20)

    model = await remit.script({"go": ["Done.\u2028"]})
    session = await remit.session(work, model=model, functions=[huge])
    with pytest.raises(RemitError, match="64 MB"):
        await session.prompt(huge())
    assert "64 MB" in (await session.call("huge", {}))["text"]
    with pytest.raises(ValueError, match="JSON"):
        await remit.session(work, max_cost=float("nan"))
    assert (await session.prompt("go \udc80"))["text"] == "Done.\u2028"


async def test_a_sandbox_outlives_the_helper_that_it_came_from_and_the_next_gets_another(remit, work):
    async def works(session):
        return (await session.call("Bash", {"command": "echo hi"}))["text"] == "hi\n"

    first, second = [await remit.session(work, allow=["bash"]) for _ in range(2)]
    assert await works(first)
    [template] = [pid for pid in descendants(remit.pid) if Path(f"/proc/{pid}/comm").read_text() == "template\n"]
    os.kill(template, signal.SIGKILL)
    await until(lambda: "zombie" in Path(f"/proc/{template}/status").read_text())
    assert await works(first) and await works(second)
    await asyncio.gather(first.close(), second.close())
    assert len(descendants(remit.pid)) == 1


def descendants(pid):
    children = [int(it) for file in Path(f"/proc/{pid}/task").glob("*/children") for it in file.read_text().split()]
    return children + [below for child in children for below in descendants(child)]


def holds(pid, text):
    """Whether `text` is in memory that the process can write. Sandboxes let only root look."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, mode, *_ = line.split()
            start, end = (int(address, 16) for address in span.split("-"))
            if mode.startswith("rw") and memory.seek(start) and text.encode() in memory.read(end - start):
                return True
    return False


def private_kib(pid):
    return next(int(it.split()[1]) for it in Path(f"/proc/{pid}/status").read_text().splitlines() if "RssAnon" in it)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read a sandbox's memory")
async def test_a_sandbox_holds_no_key_or_text_and_does_not_grow_with_the_host(start, work):
    async def sandbox():
        """The processes that a new session's running command adds."""
        before = descendants(remit.pid)
        session = await remit.session(work, allow=["edit", "bash"])
        running = asyncio.create_task(session.call("Bash", {"command": "touch began; sleep 600"}))
        await until((work / "began").exists)
        (work / "began").unlink()
        calls.append(running)
        return [pid for pid in descendants(remit.pid) if pid not in before]

    secrets, calls = ["key-of-the-host", "key-of-a-neighbour", "words-of-a-neighbour"], []
    async with start(ANTHROPIC_API_KEY=secrets[0]) as remit:
        early = sum(map(private_kib, await sandbox()))
        small = private_kib(remit.pid)
        model = await remit.script({"words": ["Heard."]})
        provider = {"adapter": "openai-chat", "base-url": model.base_url}
        for _ in range(20):
            neighbour = await remit.session(work, model="mine/m", provider=provider, key=secrets[1])
            await neighbour.prompt(f"{secrets[2]} " * 50_000)
        growth = private_kib(remit.pid) - small
        late = await sandbox()

        assert len(late) >= 3 and all(holds(remit.pid, secret) for secret in secrets)
        assert [(pid, it) for pid in descendants(remit.pid) for it in secrets if holds(pid, it)] == []
        assert growth > 20_000 and sum(map(private_kib, late)) < early + 2_000
    await asyncio.gather(*calls, return_exceptions=True)
