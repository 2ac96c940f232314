"""A Remit provider. It speaks the core of Chat Completions; change it to speak your API.

wit/provider.wit documents every type. Import all that you need up here: there are no files at run time.
"""

import json
from typing import Any

from wit_world import exports
from wit_world.exports import codec

Json = dict[str, Any]

PATH = "/chat/completions"


def text_of(content: list[codec.Content]) -> str:
    return "\n".join(piece.value if isinstance(piece, codec.Content_Text) else "[image]" for piece in content)


def messages_of(turn: codec.Turn) -> list[Json]:
    if isinstance(turn, codec.Turn_User):
        said = [{"role": "user", "content": text_of(turn.value.content)}] if turn.value.content else []
        results = turn.value.results
        return [
            {"role": "tool", "tool_call_id": one.call_id, "content": text_of(one.content)} for one in results
        ] + said
    text = "".join(part.value.text for part in turn.value if isinstance(part, codec.Part_Text))
    message: Json = {"role": "assistant", "content": text}
    if calls := [part.value for part in turn.value if isinstance(part, codec.Part_ToolCall)]:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in calls
        ]
    return [message]


def tool_of(tool: codec.ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.schema)}
    return {"type": "function", "function": function}


def failure(message: str) -> codec.Event:
    return codec.Event_Failure(codec.Failure(codec.FailureKind.SERVER, message, None))


class Reply:
    """One response. An error response gives no events, so the host classifies it by its status."""

    def __init__(self) -> None:
        self.unread = b""
        self.calls: list[codec.ToolCall] = []
        self.stop = codec.Stop.COMPLETE

    def feed(self, chunk: bytes) -> list[codec.Event]:
        *lines, self.unread = (self.unread + chunk).split(b"\n")
        return [event for line in lines if line.startswith(b"data:") for event in self.read(line[5:].strip())]

    def read(self, data: bytes) -> list[codec.Event]:
        if data == b"[DONE]":
            return [*map(codec.Event_ToolCall, self.calls), codec.Event_Finish(self.stop)]
        try:
            chunk = json.loads(data)
        except ValueError as error:
            return [failure(f"the reply is unreadable: {error}")]
        if chunk.get("error"):
            return [failure(json.dumps(chunk["error"]))]
        choice = (chunk.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        for call in delta.get("tool_calls") or []:
            function = call.get("function") or {}
            if function.get("name"):
                self.calls.append(codec.ToolCall(call.get("id") or "", function["name"], "", None))
            if self.calls:
                self.calls[-1].arguments += function.get("arguments") or ""
        if choice.get("finish_reason") == "length":
            self.stop = codec.Stop.LENGTH
        events: list[codec.Event] = [codec.Event_Text(delta.get("content") or "")]
        if usage := chunk.get("usage"):
            events.append(codec.Event_Usage(codec.Usage(usage["prompt_tokens"], 0, 0, usage["completion_tokens"])))
        return events


# The host's calls do not share an instance of Codec, so the state lives here.
reply = Reply()


class Codec(exports.Codec):
    def describe(self) -> codec.Description:
        return codec.Description("example-provider", "The core of Chat Completions", [PATH], codec.Auth.BEARER)

    def encode(self, request: codec.Request) -> codec.HttpRequest:
        messages = [{"role": "system", "content": request.system}]
        messages += [message for turn in request.turns for message in messages_of(turn)]
        body: Json = {"model": request.model, "stream": True, "stream_options": {"include_usage": True}}
        if request.max_output_tokens is not None:
            body["max_tokens"] = request.max_output_tokens
        if request.tools:
            body["tools"] = [tool_of(tool) for tool in request.tools]
            body["tool_choice"] = "none" if request.forbid_calls else "auto"
        return codec.HttpRequest(PATH, [], json.dumps({**body, "messages": messages}).encode())

    def begin(self, status: int, headers: list[codec.Header]) -> None:
        global reply
        reply = Reply()

    def decode(self, chunk: bytes) -> list[codec.Event]:
        return reply.feed(chunk)

    def end(self) -> list[codec.Event]:
        return reply.feed(b"\n")
