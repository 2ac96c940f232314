"""How a session is described."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from .callbacks import Approver
from .connection import Json
from .events import Mode
from .hooks import Hooks
from .scripted import ScriptedModel


class Options(TypedDict, total=False):
    id: str
    """Starts the session with this id, or resumes it if the store has it."""
    model: str | ScriptedModel
    """`PROVIDER/MODEL`, or an alias."""
    provider: Mapping[str, Any]
    """The settings of the provider that `model` names, as in the config."""
    key: str
    """That provider's key. A session with a `key` or a `provider` can use no other provider."""
    thinking: Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
    mode: Mode
    system_prompt: str
    append_system_prompt: str
    tools: Sequence[str]
    """The built-in tools to offer. By default all."""
    functions: Sequence[Callable[..., Any]]
    """Tools of your own. Nothing confines them, and nobody is asked before they run."""
    allow: Sequence[str]
    """What needs no asking, such as `edit=src` or `bash`."""
    deny: Sequence[str]
    """What no answer can allow."""
    approve: Approver
    """Decides what `allow` does not cover. Without it, that is refused."""
    hooks: Hooks
    draft: bool
    """Work in a private view, from which only `Session.apply` changes the workspace."""
    delegates: Mapping[str, str]
    """The Markdown of each definition, by name."""
    max_cost: float
    max_tokens: int
    max_turns: int
    output_schema: Mapping[str, Any] | type
    """A JSON Schema, or a type. A completed prompt's `text` is then JSON that satisfies it."""
    store: Literal["memory"] | str | os.PathLike[str]
    """The folder for the log and for undo. By default the user's own sessions."""


def to_wire(options: Options) -> Json:
    """The options that are plain data, as Remit takes them."""
    given: Json = {name: value for name, value in options.items() if value is not None}
    given.pop("functions", None)
    given["hooks"] = [camel_case(moment) for moment in given.get("hooks", {})]
    given["approves"] = given.pop("approve", None) is not None
    if "key" in options and not options["key"]:
        # As from a lookup that failed. Going on would spend the key in this process's environment.
        raise ValueError("the key is empty")
    if isinstance(given.get("model"), ScriptedModel):
        given["script"] = given.pop("model").number
    if given.get("store", "memory") != "memory":
        given["store"] = os.path.abspath(given["store"])
    if not isinstance(given.get("output_schema", {}), Mapping):
        from .schemas import schema_of

        given["output_schema"] = schema_of(given["output_schema"])
    return {camel_case(name): value for name, value in given.items()}


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)
