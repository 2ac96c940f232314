"""What Remit sends about one session: its events, and its calls of the embedder's functions."""

import asyncio
from typing import cast

from . import callbacks
from .connection import Connection, Json
from .events import Event
from .options import Options, camel_case

# Remit pauses a session that is 1,024 events ahead of what it has been told was read.
EVENTS_A_RECEIPT = 128


class Inbox:
    def __init__(self, connection: Connection, options: Options) -> None:
        self.session_id = ""
        self.queue: asyncio.Queue[Event | None] | None = None
        """Set while somebody streams."""
        self.functions = {}
        self.specs: list[Json] = []
        if options.get("functions"):
            from .schemas import Function

            functions = [Function(function) for function in options["functions"]]
            self.functions = {function.name: function for function in functions}
            self.specs = [function.spec for function in functions]
        self._connection = connection
        self._options = options
        hooks = cast(Json, options.get("hooks") or {})
        self._hooks = {camel_case(moment): hook for moment, hook in hooks.items()}
        self._read = 0

    def hear(self, event: Event) -> None:
        if self.queue is None:
            self.note_read()
        else:
            self.queue.put_nowait(event)

    def note_read(self) -> None:
        self._read += 1
        if self._read == EVENTS_A_RECEIPT:
            self._connection.notify("_remit/read", {"sessionId": self.session_id, "events": self._read})
            self._read = 0

    def stop_streaming(self) -> None:
        queue, self.queue = self.queue, None
        while queue and not queue.empty():
            if queue.get_nowait():
                self.note_read()

    async def answer(self, method: str, params: Json) -> Json:
        match method:
            case "_remit/function":
                return await self.functions[params["name"]].call(params["arguments"])
            case "_remit/hook":
                reaction = await callbacks.run(self._hooks[params["moment"]], params["input"])
                return {} if reaction is None else dict(**reaction)
            case "session/request_permission":
                return await callbacks.approve(self._options["approve"], params)
        raise NotImplementedError(method)
