"""A Remit tool that sorts the lines of a workspace file; change it to do your job.

wit/tool.wit documents every type. Import all that you need up here: there are no files at run time.
"""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import handler
from wit_world.imports import host

SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}},
    "required": ["path"],
    "additionalProperties": False,
}


class Handler(exports.Handler):
    def define(self) -> handler.Definition:
        capabilities = [handler.Capability.READ, handler.Capability.EDIT]
        description = "Sort the lines of a text file in place."
        return handler.Definition("SortLines", description, json.dumps(SCHEMA), capabilities)

    def run(self, arguments: str) -> str:
        """A request that the host denies raises Err, which reaches the model as it is."""
        path = json.loads(arguments)["path"]
        try:
            text = host.read_file(path).decode()
        except UnicodeDecodeError:
            raise Err(host.Failure("invalid_arguments", "The file is not UTF-8 text.")) from None
        body = text.removeprefix("\ufeff")
        mark, ending = text.removesuffix(body), "\r\n" if "\r\n" in body else "\n"
        lines = sorted(body.removesuffix(ending).split(ending))
        host.write_file(path, mark + ending.join(lines) + (ending if body.endswith(ending) else ""))
        return f"Sorted the {len(lines)} lines of {path}."
