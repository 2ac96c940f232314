"""Coding agents with confined tools. One `Remit` is one process, which holds any number of sessions."""

from .callbacks import ALLOW, ALLOW_FOR_SESSION, Answer, Approval, deny
from .connection import RemitError
from .events import Event, RunResult
from .hooks import Hooks, Reaction
from .host import Remit
from .options import Options
from .results import Draft, Patch, ToolResult, ToolSpec, Undone
from .scripted import Reply, ScriptedModel, call
from .session import PromptFailed, Session

__all__ = [
    "ALLOW",
    "ALLOW_FOR_SESSION",
    "Answer",
    "Approval",
    "Draft",
    "Event",
    "Hooks",
    "Options",
    "Patch",
    "PromptFailed",
    "Reaction",
    "Remit",
    "RemitError",
    "Reply",
    "RunResult",
    "ScriptedModel",
    "Session",
    "ToolResult",
    "ToolSpec",
    "Undone",
    "call",
    "deny",
]
