"""The one process that holds the sessions."""

import asyncio
import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from typing import Self, Unpack

from .connection import Connection, Json, RemitError
from .inbox import Inbox
from .options import Options, to_wire
from .scripted import Reply, ScriptedModel
from .session import Session

EXTENSION_VERSION = 1


class Remit:
    """Use it with `async with`. Leaving that closes every session, and ends their commands."""

    def __init__(self, binary: str | os.PathLike[str] | None = None, env: Mapping[str, str] | None = None) -> None:
        """`binary` is by default the one in this package, or else on `PATH`. `env` replaces the environment."""
        self._binary = binary
        self._env = env
        self._started: Connection | None = None

    async def __aenter__(self) -> Self:
        pipe = asyncio.subprocess.PIPE
        command = [self._binary or installed_binary(), "acp", "--sdk"]
        # In a session of its own, so that Ctrl-C is for this program to handle.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, env=self._env, start_new_session=True, limit=sys.maxsize
        )
        self._started = Connection(process)
        try:
            greeting = await self._started.request("initialize", {"protocolVersion": 1})
            if greeting["agentCapabilities"].get("_meta", {}).get("remit", {}).get("version") != EXTENSION_VERSION:
                raise RemitError(f"{command[0]} is not the version that this SDK needs; install both from one release")
        except BaseException:
            await self._started.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()

    @property
    def pid(self) -> int:
        return self._connection.process.pid

    async def wait(self) -> int:
        """Waits for the process to end, which it does by itself only if it is killed, and returns its exit code."""
        return await self._connection.process.wait()

    async def session(self, workspace: str | os.PathLike[str], **options: Unpack[Options]) -> Session:
        """Opens a session in the folder `workspace`. It can only read until it is allowed more."""
        connection = self._connection
        inbox = Inbox(connection, options)
        described = {**to_wire(options), "functions": inbox.specs}
        params = {"cwd": os.path.abspath(workspace), "mcpServers": [], "_meta": {"remit": described}}

        async def close(opened: Json) -> None:
            await connection.request("session/close", {"sessionId": opened["sessionId"]})

        inbox.session_id = (await connection.request("session/new", params, if_abandoned=close))["sessionId"]
        connection.listeners[inbox.session_id] = inbox
        return Session(connection, inbox)

    async def script(self, script: Mapping[str, Sequence[str | Reply]]) -> ScriptedModel:
        """A model that plays each list of replies, turn by turn, after a prompt or a brief that contains its key."""
        cues = [(cue, [{"text": it} if isinstance(it, str) else it for it in turns]) for cue, turns in script.items()]
        started = await self._connection.request("_remit/script", {"cues": cues})
        return ScriptedModel(self._connection, started["script"], started["baseUrl"])

    @property
    def _connection(self) -> Connection:
        if self._started is None:
            raise RemitError("Remit has not started; use `async with Remit() as remit:`")
        return self._started


def installed_binary() -> str:
    """The wheel puts it among the environment's scripts, which need not be on `PATH`."""
    found = shutil.which("remit", path=sysconfig.get_path("scripts")) or shutil.which("remit")
    if found is None:
        raise RemitError("the program `remit` is not on PATH; install the wheel that holds it, or give `binary`")
    return found
