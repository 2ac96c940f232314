"""Many tasks over many workers, with Temporal as the scheduler.

    python fleet.py work                   on each machine
    python fleet.py run NAME tasks.json    once; the file is a list of {"workspace": ..., "prompt": ...}

Every worker must reach the workspaces, and the folder that FLEET_STORE names. TEMPORAL_ADDRESS names the server.
"""

import asyncio
import json
import os
import sys
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from remit_host import Remit, Session

QUEUE = "remit"
HEARTBEAT = timedelta(seconds=2)
GO_ON = "You were interrupted. Check what was done, and go on from there."


@dataclass
class Task:
    workspace: str
    prompt: str


@dataclass
class Outcome:
    status: str
    text: str


@dataclass
class Agents:
    """A worker's activities, which share one Remit process."""

    remit: Remit
    store: str

    @activity.defn
    async def solve(self, task: Task) -> Outcome:
        beating = asyncio.create_task(beat())
        # Every attempt has this id, so a retry resumes. It is refused while an earlier attempt still lives.
        name = f"{activity.info().workflow_run_id}-{activity.info().activity_id}"
        try:
            session = await self.remit.session(task.workspace, id=name, store=self.store, allow=["edit", "bash"])
            async with session:
                return await finish(session, task)
        finally:
            beating.cancel()


async def beat() -> None:
    """By the clock, since a command or a model can be silent for minutes."""
    while True:
        activity.heartbeat()
        await asyncio.sleep(HEARTBEAT.total_seconds())


async def finish(session: Session, task: Task) -> Outcome:
    past = await session.history()
    results = [event for event in past if event["type"] == "result"]
    # An earlier attempt may have ended, and died before Temporal heard of it.
    if results and results[-1]["status"] not in ("interrupted", "failed"):
        return Outcome(results[-1]["status"], results[-1]["text"])
    has_begun = any(event["type"] == "user" for event in past)
    result = await session.prompt(GO_ON if has_begun else task.prompt)
    if result["status"] == "interrupted":
        raise InterruptedError("Remit was told to stop")
    return Outcome(result["status"], result["text"])


@workflow.defn
class Fleet:
    @workflow.run
    async def run(self, tasks: list[Task]) -> list[Outcome]:
        return await asyncio.gather(*map(self.attempt, tasks))

    async def attempt(self, task: Task) -> Outcome:
        try:
            return await workflow.execute_activity_method(
                Agents.solve,
                task,
                start_to_close_timeout=timedelta(hours=2),
                heartbeat_timeout=5 * HEARTBEAT,
                retry_policy=RetryPolicy(maximum_attempts=6),
            )
        except ActivityError as error:
            return Outcome("failed", str(error.cause))


async def work(client: Client) -> None:
    async with Remit() as remit:
        agents = Agents(remit, os.environ["FLEET_STORE"])
        async with Worker(client, task_queue=QUEUE, workflows=[Fleet], activities=[agents.solve]):
            # A worker without its Remit would take tasks only to fail them.
            sys.exit(f"Remit ended with code {await remit.wait()}")


async def main() -> None:
    address = os.environ.get("TEMPORAL_ADDRESS", "localhost:7233")
    match sys.argv[1:]:
        case ["work"]:
            await work(await Client.connect(address))
        case ["run", name, file]:
            tasks = [Task(**task) for task in json.loads(Path(file).read_text())]
            client = await Client.connect(address)
            outcomes = await client.execute_workflow(Fleet.run, tasks, id=name, task_queue=QUEUE)
            print(json.dumps([asdict(outcome) for outcome in outcomes], indent=2))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    asyncio.run(main())
