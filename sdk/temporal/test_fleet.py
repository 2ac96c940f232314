"""The example against a real Temporal server, which `temporal` on PATH must provide."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from fleet import GO_ON

from remit_host import Remit, call

FLEET = Path(__file__).with_name("fleet.py")
TASKS = 6


@pytest.fixture
def start():
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen(command, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


async def until(condition):
    while not condition():
        await asyncio.sleep(0.1)


def children(process):
    return [int(it) for file in Path(f"/proc/{process.pid}/task").glob("*/children") for it in file.read_text().split()]


@pytest.mark.parametrize("lost", ["worker", "machine"])
def test_another_worker_resumes_and_no_command_runs_twice(start, tmp_path, lost):
    asyncio.run(asyncio.wait_for(lose_a_worker(start, tmp_path, lost), 240))


async def lose_a_worker(start, folder, lost):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {"PATH": f"{Path(os.environ['REMIT']).parent}:{os.environ['PATH']}", "HOME": str(folder)}
    env |= {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), "FLEET_STORE": str(folder / "store")}
    env |= {"TEMPORAL_ADDRESS": f"127.0.0.1:{port}"}
    start("temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port), env=env)
    ready = ["temporal", "operator", "namespace", "describe", "--namespace", "default"]
    await until(lambda: subprocess.run(ready, env=env, capture_output=True).returncode == 0)

    works = [folder / f"work-{number}" for number in range(TASKS)]
    for work in works:
        work.mkdir()
    (folder / "tasks.json").write_text(json.dumps([{"workspace": str(work), "prompt": "Build it"} for work in works]))

    def ran(work):
        return (work / "ran").read_text().split() if (work / "ran").exists() else []

    async with Remit(os.environ["REMIT"], env) as server:
        before = [call("Bash", command="echo one >> ran"), call("Bash", command="echo two >> ran; sleep 100")]
        model = await server.script({GO_ON: [call("Bash", command="echo three >> ran"), "Built."], "Build it": before})
        config = {"model": "test/m", "providers": {"test": {"adapter": "openai-chat", "base-url": model.base_url}}}

        def worker(name):
            """With a home of its own, as on another machine."""
            (folder / name).mkdir()
            (folder / name / "config.yaml").write_text(json.dumps(config))
            return start(sys.executable, FLEET, "work", env=env | {"REMIT_HOME": str(folder / name)})

        first = worker("first")
        run = start(sys.executable, FLEET, "run", "build", folder / "tasks.json", env=env, stdout=subprocess.PIPE)
        await until(lambda: all("two" in ran(work) for work in works))
        worker("second"), worker("third")
        if lost == "machine":
            [remit] = children(first)
            os.kill(remit, 9)
        first.kill()

        printed, _ = await asyncio.to_thread(run.communicate, timeout=200)
        assert json.loads(printed) == [{"status": "completed", "text": "Built."}] * TASKS
        assert [ran(work) for work in works] == [["one", "two", "three"]] * TASKS

        # Each resumed model saw the first attempt, and what became of the command that was cut off.
        resumed = [json.dumps(request) for request in await model.requests() if GO_ON in json.dumps(request)]
        assert Counter("echo two" in request for request in resumed) == {True: 2 * TASKS}
        assert all(
            ("unknown" in request.partition("echo two")[2].partition(GO_ON)[0]) == (lost == "machine")
            for request in resumed
        )
