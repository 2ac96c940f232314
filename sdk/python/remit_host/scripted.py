"""A model that follows a script, for tests. The adapter, the tools and the sandbox all run for real."""

from dataclasses import dataclass
from typing import Any, TypedDict

from .connection import Connection, Json


class Reply(TypedDict, total=False):
    """What the model says in one turn. A string stands for `{"text": ...}`."""

    text: str
    calls: list[tuple[str, Json]]
    delay: float
    """Seconds to wait first."""
    status: int
    """Answer with this HTTP error, and `text` as its message."""


def call(tool: str, /, **arguments: Any) -> Reply:
    """A turn that calls one tool."""
    return {"calls": [(tool, arguments)]}


@dataclass(frozen=True)
class ScriptedModel:
    """Give it as `model` to any sessions of the `Remit` that made it."""

    _connection: Connection
    number: int
    base_url: str
    """Where it serves Chat Completions."""

    async def requests(self) -> list[Json]:
        """The bodies of the requests so far, oldest first."""
        answer = await self._connection.request("_remit/script_requests", {"script": self.number})
        return list(answer["requests"])
