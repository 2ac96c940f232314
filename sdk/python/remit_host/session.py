"""An agent at work in one workspace."""

import asyncio
import base64
import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Self, cast

from .connection import Connection, Json, RemitError
from .events import Event, RunResult
from .inbox import Inbox
from .results import Draft, Patch, ToolResult, ToolSpec, Undone

Prompt = str | Sequence[Mapping[str, Any]]
"""Text, or content blocks of the Agent Client Protocol, such as pictures."""


class PromptFailed(RemitError):
    """An error ended the prompt. The session can go on."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result.get("error"))
        self.result = result


class Session:
    """Made by `Remit.session`. Prompts run one at a time, and each continues the conversation."""

    def __init__(self, connection: Connection, inbox: Inbox) -> None:
        self.id = inbox.session_id
        self._connection = connection
        self._inbox = inbox
        self._prompting = asyncio.Lock()

    async def prompt(self, prompt: Prompt) -> RunResult:
        """Runs a prompt to its end. Raises `PromptFailed` if its status is `failed`. Cancelling this interrupts it."""
        async with self._prompting:
            result = await self._run(prompt)
        if result["status"] == "failed":
            raise PromptFailed(result)
        return result

    async def stream(self, prompt: Prompt) -> AsyncGenerator[Event, None]:
        """Runs a prompt and yields its events, the last of which is its `result`. Leaving early interrupts it."""
        result = None
        async with self._prompting:
            queue = self._inbox.queue = asyncio.Queue()
            running = asyncio.create_task(self._run(prompt))
            running.add_done_callback(lambda _: queue.put_nowait(None))
            try:
                while event := await queue.get():
                    self._inbox.note_read()
                    if event["type"] == "result":
                        result = event
                    else:
                        yield event
                await running
            finally:
                self._inbox.stop_streaming()
                running.cancel()
                await asyncio.gather(running, return_exceptions=True)
        # Held back until now, so that whoever reads it can undo or prompt at once.
        if result:
            yield result

    async def steer(self, message: Prompt) -> None:
        """Gives the agent a message, which it reads before its next request."""
        await self._request("_remit/steer", prompt=_blocks(message))

    def cancel(self) -> None:
        """Stops what is running. A prompt then ends with the status `interrupted`."""
        if self._is_open():
            self._connection.notify("session/cancel", {"sessionId": self.id})

    async def undo(
        self, *, agent: str | None = None, redo: bool = False, dry_run: bool = False, include_unconfirmed: bool = False
    ) -> Undone:
        """Rolls back the last prompt or call that changed something, or the work of the delegate with the id `agent`.

        What commands changed cannot be told from what somebody saved meanwhile, so it needs `include_unconfirmed`.
        """
        flags = {"redo": redo, "dryRun": dry_run, "includeUnconfirmed": include_unconfirmed}
        return cast(Undone, await self._request("_remit/undo", agent=agent, **flags))

    async def drafts(self) -> list[Draft]:
        """The drafts that hold a change: those of delegates, and the session's own if it has the option `draft`."""
        return list((await self._request("_remit/drafts"))["drafts"])

    async def patch(self, draft: str = "main") -> Patch:
        """A draft's changes. The workspace stays as it is."""
        answer = await self._request("_remit/patch", draft=draft)
        return {"data": base64.b64decode(answer["data"]), "left_out": answer["left_out"]}

    async def apply(self, draft: str = "main") -> ToolResult:
        """Brings a draft to the workspace as one step for undo, or names the conflict and changes nothing."""
        return cast(ToolResult, await self._request("_remit/apply", draft=draft))

    async def history(self) -> list[Event]:
        """Every stored event, those from before a resume included."""
        return list((await self._request("_remit/history"))["events"])

    async def tools(self) -> list[ToolSpec]:
        """What `call` can call, described as for a model."""
        return list((await self._request("_remit/tools"))["tools"])

    async def call(self, tool: str, arguments: Mapping[str, Any] | str) -> ToolResult:
        """Calls a tool with no model. It is confined, asked about and logged as a model's call is."""
        text = arguments if isinstance(arguments, str) else json.dumps(dict(arguments))
        return cast(ToolResult, await self._request("_remit/call", tool=tool, arguments=text))

    async def close(self) -> None:
        """Stops what is running, and lets go of the session so that it can be resumed."""
        if self._is_open():
            try:
                await self._request("session/close")
            except RemitError:
                pass  # Remit has ended, and the session with it.
            finally:
                if self._is_open():
                    del self._connection.listeners[self.id]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _is_open(self) -> bool:
        """Another session may have this id by now."""
        return self._connection.listeners.get(self.id) is self._inbox

    async def _run(self, prompt: Prompt) -> RunResult:
        return cast(RunResult, (await self._request("session/prompt", prompt=_blocks(prompt)))["_meta"]["remit"])

    async def _request(self, method: str, **params: Any) -> Json:
        if not self._is_open():
            raise RemitError(f"session {self.id} is closed")
        return await self._connection.request(method, {"sessionId": self.id, **params})


def _blocks(prompt: Prompt) -> list[Mapping[str, Any]]:
    return [{"type": "text", "text": prompt}] if isinstance(prompt, str) else list(prompt)
