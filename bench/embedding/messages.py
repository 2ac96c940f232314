"""A scripted model on loopback that speaks Anthropic's Messages API, which both SDKs can use."""

import asyncio
import json
import re
from contextlib import suppress
from typing import Any

Json = dict[str, Any]

ANSWER = "All five rounds are done."


def prompt(workspace: str) -> str:
    return f"Do the job in <{workspace}>"


def reply_to(request: Json) -> tuple[str, Json] | str:
    """The next call, or the answer. A host whose last result does not show the work gets no answer that counts."""
    job = re.search(r"Do the job in <(.*?)>", json.dumps(request["messages"]))
    if not job or not request.get("tools"):
        return "A side request, such as for a title."
    file = f"{job[1]}/notes.txt"
    rounds: list[tuple[str, tuple[str, Json] | str]] = [
        ("", ("Read", {"file_path": file})),
        ("first draft", ("Edit", {"file_path": file, "old_string": "first", "new_string": "second"})),
        ("", ("Bash", {"command": "echo third draft >> notes.txt; cat notes.txt"})),
        ("second draft", ("Read", {"file_path": file})),
        ("third draft", ANSWER),
    ]
    blocks = [
        it for message in request["messages"] if isinstance(message["content"], list) for it in message["content"]
    ]
    results = [json.dumps(block) for block in blocks if block["type"] == "tool_result"]
    expected, reply = rounds[len(results)]
    return reply if not expected or expected in results[-1] else f"`{expected}` is not in {results[-1]}"


def stream(request: Json) -> bytes:
    reply, turn = reply_to(request), len(request["messages"])
    block: Json
    if isinstance(reply, str):
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"toolu_{turn}", "name": reply[0], "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(reply[1])}, "tool_use"
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": request["model"], "content": []}
    events: list[Json] = [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"content-length: *(\d+)", head, re.IGNORECASE)
            body = await reader.readexactly(int(length[1]) if length else 0)
            is_message = re.match(rb"POST /v1/messages[ ?]", head)
            status, text = (b"200 OK", stream(json.loads(body))) if is_message else (b"404 Not Found", b"")
            headers = b"content-type: text/event-stream\r\ncontent-length: %d" % len(text)
            writer.write(b"HTTP/1.1 %s\r\n%s\r\n\r\n%s" % (status, headers, text))
    writer.close()
