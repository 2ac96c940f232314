"""What a session's methods return, besides events."""

from typing import Literal, NotRequired, TypedDict

from .connection import Json
from .events import Code, Content, Decision, DelegateResult


class ToolSpec(TypedDict):
    name: str
    description: str
    schema: Json


class ToolResult(TypedDict):
    code: Code
    text: str
    content: list[Content]
    decision: Decision
    touched: NotRequired[list[str]]
    diff: NotRequired[str]
    exit_code: NotRequired[int]
    delegate: NotRequired[DelegateResult]


class UndoneFile(TypedDict):
    path: str
    action: Literal["restore", "recreate", "delete"]
    status: Literal["ready", "unconfirmed", "done", "kept", "conflict", "failed"]


class Undone(TypedDict):
    subject: str
    complete: bool
    """Whether everything was rolled back."""
    files: list[UndoneFile]
    text: str
    """The same, for people."""


class Draft(TypedDict):
    id: str
    """That of the delegate that made it, or `main`."""
    files: list[str]


class Patch(TypedDict):
    data: bytes
    """What `git apply` takes."""
    left_out: list[str]
    """Changed paths that a patch does not hold: ignored files and empty folders."""
