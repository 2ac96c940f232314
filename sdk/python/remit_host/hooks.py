"""Functions that watch the main agent and every delegate. They can block or add context, but allow nothing."""

from collections.abc import Awaitable, Callable
from typing import TypedDict, TypeVar

from .connection import Json
from .results import ToolResult


class Reaction(TypedDict, total=False):
    """What a hook returns. `None` lets everything go on."""

    block: str
    """Blocks what is happening, for this reason. After a tool, the reason is added to its result."""
    context: str
    """Text for the model."""
    notice: str
    """Text for the user, as a `notice` event."""
    interrupt: bool
    arguments: Json
    """Before a tool: run it with these instead. They are checked as the model's would be."""
    ask: str
    """Before a tool: put it to `approve`, for this reason, even if it is allowed."""


class Moment(TypedDict):
    agent: str
    """A delegate's name, or `main`."""


class SessionStart(Moment):
    is_resumed: bool


class BeforePrompt(Moment):
    text: str


class BeforeTool(Moment):
    tool: str
    arguments: Json


class AfterTool(BeforeTool):
    result: ToolResult


class BeforeStop(Moment):
    answer: str
    is_repeat: bool
    """Whether the agent has already gone on for a hook."""


When = TypeVar("When")
Hook = Callable[[When], Reaction | None | Awaitable[Reaction | None]]


class Hooks(TypedDict, total=False):
    """If `prompt` or `before_tool` raises, what it guards is blocked."""

    session_start: Hook[SessionStart]
    prompt: Hook[BeforePrompt]
    before_tool: Hook[BeforeTool]
    after_tool: Hook[AfterTool]
    stop: Hook[BeforeStop]
