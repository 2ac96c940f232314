"""JSON-RPC with a `remit acp` process, one message a line."""

import asyncio
import itertools
import json
import sys
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

Json = dict[str, Any]
Cleanup = Callable[[Json], Awaitable[object]]

# Remit hangs up on a longer message, which would end every session.
MAX_MESSAGE_BYTES = 64 << 20
MAX_DEPTH = 100
INTERNAL_ERROR = -32603
CANCELLED = -32800


class RemitError(Exception):
    """Remit refused a request, or has ended."""


class Listener(Protocol):
    """Takes the messages about one session."""

    def hear(self, event: Any) -> None: ...

    def answer(self, method: str, params: Json) -> Awaitable[Json]: ...


class Connection:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.process = process
        self.listeners: dict[str, Listener] = {}
        self._input = process.stdin
        self._ids = itertools.count()
        self._asked: dict[int, asyncio.Future[Json]] = {}
        self._answering: dict[object, asyncio.Task[None]] = {}
        self._ended: str | None = None
        self._reading = asyncio.create_task(self._read(process.stdout))

    async def request(self, method: str, params: Json, if_abandoned: Cleanup | None = None) -> Json:
        """If this is cancelled, it first waits for Remit to wind the work down.

        Should the work succeed all the same, `if_abandoned` gets its result.
        """
        if self._ended:
            raise RemitError(self._ended)
        number = next(self._ids)
        self._send({"id": number, "method": method, "params": params})
        answer = self._asked[number] = asyncio.get_running_loop().create_future()
        try:
            message = await asyncio.shield(answer)
        except asyncio.CancelledError:
            self.notify("$/cancel_request", {"requestId": number})
            message = await asyncio.shield(answer)
            if if_abandoned and "result" in message:
                await if_abandoned(message["result"])
            raise
        if "error" in message:
            raise RemitError(message["error"]["message"])
        result: Json = message["result"]
        return result

    def notify(self, method: str, params: Json) -> None:
        self._send({"method": method, "params": params})

    async def close(self) -> None:
        self._ended = self._ended or "this Remit has been closed"
        self._input.close()
        await asyncio.shield(self._reading)

    def _send(self, message: Json) -> None:
        # Remit could not tell whose message it failed to read, so no such message may reach it.
        _check_limits(message, MAX_DEPTH)
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, allow_nan=False).encode(errors="replace")
        if len(line) >= MAX_MESSAGE_BYTES:
            raise RemitError(f"a message to Remit cannot be over {MAX_MESSAGE_BYTES >> 20} MB; put the data in a file")
        if not self._ended:
            self._input.write(line + b"\n")

    async def _read(self, output: asyncio.StreamReader) -> None:
        """Waits for nothing but the pipe, so that no session can hold up another."""
        try:
            while (line := await output.readline()).endswith(b"\n"):
                self._receive(json.loads(line))
        finally:
            self._input.close()
            code = await self.process.wait()
            self._ended = self._ended or f"Remit ended with code {code}; it gives the cause on standard error"
            for answer in self._asked.values():
                answer.set_result({"error": {"message": self._ended}})
            for task in self._answering.values():
                task.cancel()

    def _receive(self, message: Json) -> None:
        method, params = message.get("method"), message.get("params", {})
        if method is None:
            if answer := self._asked.pop(message["id"], None):
                answer.set_result(message)
        elif "id" in message:
            task = self._answering[message["id"]] = asyncio.create_task(self._answer(message["id"], method, params))
            task.add_done_callback(lambda _: self._forget(message["id"], task))
        elif method == "$/cancel_request":
            if withdrawn := self._answering.get(params["requestId"]):
                withdrawn.cancel()
        elif method == "_remit/event" and (listener := self.listeners.get(params["sessionId"])):
            listener.hear(params["event"])

    async def _answer(self, number: object, method: str, params: Json) -> None:
        try:
            self._send({"id": number, "result": await self.listeners[params["sessionId"]].answer(method, params)})
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"[:10_000]
            self._send({"id": number, "error": {"code": INTERNAL_ERROR, "message": cause}})

    def _forget(self, number: object, task: asyncio.Task[None]) -> None:
        del self._answering[number]
        if task.cancelled():
            self._send({"id": number, "error": {"code": CANCELLED, "message": "It was cancelled."}})


def _check_limits(value: object, depth: int) -> None:
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise RemitError("a message to Remit cannot hold a number that large; send it as text")
    if isinstance(value, dict | list | tuple):
        if depth == 0:
            raise RemitError(f"a message to Remit cannot nest over {MAX_DEPTH} deep")
        for inner in value.values() if isinstance(value, dict) else value:
            _check_limits(inner, depth - 1)
