"""JSON Schemas from Python's types. Pydantic is slow to import, so only sessions that need it import this."""

import inspect
from collections.abc import Callable
from typing import Any, cast

import pydantic
import pydantic_core

from . import callbacks
from .connection import Json


def schema_of(kind: Any) -> Json:
    return pydantic.TypeAdapter(kind).json_schema()


class Function:
    """A function as a tool. Its name, docstring and annotated parameters describe it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not hasattr(function, "__name__"):
            raise TypeError(f"a tool is named after its function, and {function!r} has no name; wrap it in a def")
        self.name: str = function.__name__
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        if any(parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL) for parameter in parameters):
            raise TypeError(f"a model gives arguments by name, so {self.name} cannot take any by position only")

        # Has the signature of `function`, so Pydantic checks and converts the arguments without making the call.
        def collect(**arguments: Any) -> dict[str, Any]:
            return arguments

        by_name = [it.replace(kind=it.KEYWORD_ONLY) if it.kind == it.POSITIONAL_OR_KEYWORD else it for it in parameters]
        collect.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
        collect.__annotations__ = {it.name: it.annotation for it in parameters if it.annotation is not it.empty}
        collect.__name__ = self.name
        self._arguments = pydantic.TypeAdapter[dict[str, Any]](cast(Any, collect))
        self._function = function
        schema = self._arguments.json_schema()
        self.spec = {"name": self.name, "description": inspect.getdoc(function) or "", "schema": schema}

    async def call(self, arguments: Json) -> Json:
        result = await callbacks.run(self._function, **self._arguments.validate_python(arguments))
        text = result if isinstance(result, str) else pydantic_core.to_json(result).decode()
        return {"content": [{"type": "text", "text": text}]}
