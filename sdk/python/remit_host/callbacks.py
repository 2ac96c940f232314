"""The embedder's functions, as a session calls them."""

import asyncio
import contextlib
import contextvars
import inspect
import sys
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from .connection import Json
from .events import PermissionRequest

# The default pool has only a few threads, which one session's blocked functions could use up.
_threads = ThreadPoolExecutor(max_workers=sys.maxsize, thread_name_prefix="remit")


class Ended(Exception):
    """A function raised what is meant to end a loop or the program."""


class Approval(PermissionRequest):
    """A question for `approve`."""

    arguments: Json
    """The arguments of the tool call that waits."""
    diff: str | None
    """What it would change, as a unified diff."""


@dataclass(frozen=True)
class Answer:
    """What `approve` returns: `ALLOW`, `ALLOW_FOR_SESSION` or `deny(reason)`."""

    option: str
    reason: str = ""


ALLOW = Answer("once")
ALLOW_FOR_SESSION = Answer("session")

Approver = Callable[[Approval], Answer | Awaitable[Answer]]


def deny(reason: str = "") -> Answer:
    """Refuses. The model is told `reason`."""
    return Answer("deny", reason)


async def run(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """Calls `function`, on a thread unless it is async, since it may block."""

    def call() -> Any:
        with _as_ordinary_error():
            return function(*arguments, **named)

    if inspect.iscoroutinefunction(function):
        result = call()
    else:
        result = await asyncio.get_running_loop().run_in_executor(_threads, contextvars.copy_context().run, call)
    with _as_ordinary_error():
        return await result if inspect.isawaitable(result) else result


@contextlib.contextmanager
def _as_ordinary_error() -> Iterator[None]:
    """A future cannot carry `StopIteration`, and `SystemExit`, as from `argparse`, would end every session."""
    try:
        yield
    except (StopIteration, SystemExit) as error:
        raise Ended(repr(error)) from error


async def approve(approver: Approver, params: Json) -> Json:
    answer = await run(approver, params["_meta"]["remit"])
    if not isinstance(answer, Answer):
        raise TypeError(f"approve must return ALLOW, ALLOW_FOR_SESSION or deny(reason), not {answer!r}")
    return {
        "outcome": {"outcome": "selected", "optionId": answer.option},
        "_meta": {"remit": {"reason": answer.reason}},
    }
