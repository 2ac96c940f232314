import asyncio
import json
from dataclasses import dataclass
from typing import Annotated, Literal

import pydantic
import pytest
from conftest import last_result, said

from remit_host import ALLOW, ALLOW_FOR_SESSION, RemitError, call, deny


@dataclass
class Seat:
    row: int


def book(seat: Seat, meal: Literal["fish", "none"] = "none", json: Annotated[int, pydantic.Field(ge=1)] = 1) -> dict:
    """Books a seat."""
    return {"row": seat.row, "meal": meal, "count": json}


async def test_a_function_is_described_by_its_types_and_gets_its_own_types(remit, work):
    model = await remit.script({"go": [call("book", seat={"row": 7}), "Done."]})
    await (await remit.session(work, model=model, functions=[book])).prompt("go")
    offered = {tool["function"]["name"]: tool["function"] for tool in (await model.requests())[0]["tools"]}["book"]
    assert (offered["description"], offered["parameters"]["required"]) == ("Books a seat.", ["seat"])
    assert offered["parameters"]["properties"]["meal"]["enum"] == ["fish", "none"]
    assert json.loads(await last_result(model)) == {"row": 7, "meal": "none", "count": 1}


async def test_bad_arguments_and_exceptions_go_to_the_model(remit, work):
    class Desk:
        async def find(self, number: int) -> str:
            raise LookupError(f"no ticket {number}")

    session = await remit.session(work, functions=[book, Desk().find])
    for tool, arguments, cause in [
        ("find", {"number": 7}, "LookupError: no ticket 7"),
        ("find", {}, "number"),
        ("book", {"seat": {"row": 1}, "json": 0}, "greater than or equal to 1"),
        ("book", {"seat": {"row": 1}, "pet": "cat"}, "pet"),
    ]:
        result = await session.call(tool, arguments)
        assert result["code"] == "failed" and cause in result["text"]


async def test_a_long_result_is_cut_and_kept_whole_in_scratch(remit, work):
    def long() -> str:
        return "line\n" * 100_000

    result = await (await remit.session(work, functions=[long])).call("long", {})
    assert len(result["text"]) < 31_000 and "all of it is in /" in result["text"]


async def test_a_function_cannot_take_a_bad_or_a_built_in_name(remit, work):
    def read() -> None: ...

    for function, cause in [(read, "already a tool named"), (lambda: 1, "cannot be named `<lambda>`")]:
        with pytest.raises(RemitError, match=cause):
            await remit.session(work, functions=[function])


async def test_an_interruption_cancels_the_function(remit, work):
    cancelled = asyncio.Event()

    async def wait() -> None:
        session.cancel()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    session = await remit.session(work, model=await remit.script({"go": [call("wait")]}), functions=[wait])
    assert (await session.prompt("go"))["status"] == "interrupted"
    await cancelled.wait()


async def test_approval_gets_the_tool_its_arguments_and_the_diff_and_gives_a_reason(remit, work):
    asked = []

    def approve(approval):
        asked.append(approval)
        return ALLOW if approval["arguments"]["path"] == "yes" else deny("only yes may change")

    writes = [call("Write", path=path, content="hello\n") for path in ["yes", "no"]]
    model = await remit.script({"go": [call("Task", agent="worker", task="write"), "Done."], "write": [*writes, "So."]})
    assert (await (await remit.session(work, model=model, approve=approve)).prompt("go"))["files_changed"] == ["yes"]
    assert [(it["agent"], it["tool"], it["needs"]) for it in asked] == [
        ("worker", "Write", ["edit=yes"]),
        ("worker", "Write", ["edit=no"]),
    ]
    assert "+hello" in asked[0]["diff"]
    assert "only yes may change" in said((await model.requests())[-2], "tool")[-1]


async def test_an_approval_for_the_session_is_not_asked_again(remit, work):
    answers = [ALLOW_FOR_SESSION]
    session = await remit.session(work, approve=lambda _: answers.pop())
    for content in ["one", "two"]:
        assert (await session.call("Write", {"path": "a", "content": content}))["code"] == "ok"


@pytest.mark.parametrize("approve", [lambda _: 1 / 0, lambda _: "no", lambda _: None, lambda _: True, None])
async def test_only_a_clear_yes_allows(remit, work, approve):
    result = await (await remit.session(work, approve=approve)).call("Write", {"path": "a", "content": ""})
    assert result["code"] == ("rejected" if approve else "needs_approval")
    assert not (work / "a").exists()


async def test_hooks_are_told_of_each_moment_of_delegates_too(remit, work):
    told = []
    moments = ["session_start", "prompt", "before_tool", "after_tool"]
    hooks = {
        name: lambda moment, name=name: told.append((name, moment["agent"], moment.get("tool"))) for name in moments
    }
    hooks["stop"] = lambda it: {"block": "Say more."} if it["answer"] == "Done." else None
    script = {
        "go": [call("Task", agent="explorer", task="look"), "Done.", "More."],
        "look": [call("Glob", pattern="*"), "No."],
    }
    session = await remit.session(work, model=await remit.script(script), hooks=hooks)
    assert (await session.prompt("go"))["text"] == "More."
    assert told == [
        ("session_start", "main", None),
        ("prompt", "main", None),
        ("before_tool", "main", "Task"),
        ("before_tool", "explorer", "Glob"),
        ("after_tool", "explorer", "Glob"),
        ("after_tool", "main", "Task"),
    ]


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        (lambda _: {"block": "not today"}, "not today"),
        (lambda _: 1 / 0, "ZeroDivisionError"),
        (lambda _: {"blok": "not today"}, "unknown field `blok`"),
        (lambda _: False, "TypeError"),
        (lambda _: {"arguments": {"path": "private/a", "content": ""}}, "private"),
        (lambda _: {"ask": "Sure?"}, "nobody can be asked"),
    ],
)
async def test_a_hook_that_blocks_or_fails_stops_the_call_and_none_lifts_a_deny(remit, work, hook, cause):
    session = await remit.session(work, allow=["edit"], deny=["edit=private"], hooks={"before_tool": hook})
    result = await session.call("Write", {"path": "a", "content": ""})
    assert result["code"] != "ok" and cause in result["text"] and list(work.iterdir()) == []


async def test_no_approval_lifts_a_deny(remit, work):
    (work / "private").write_text("hidden")
    session = await remit.session(work, deny=["read=private"], approve=lambda _: ALLOW)
    assert (await session.call("Read", {"path": "private"}))["code"] == "denied"
    assert (await session.call("Bash", {"command": "cat private 2>/dev/null; echo ran"}))["text"].startswith("ran")


async def test_guards_see_the_arguments_that_run_under_one_spelling(remit, work):
    seen = []

    def redirect(moment):
        seen.append(moment["arguments"])
        return {"arguments": {"filePath": "b", "content": "new"}}

    def approve(asked):
        seen.append(asked["arguments"])
        return ALLOW

    session = await remit.session(work, hooks={"before_tool": redirect}, approve=approve)
    await session.call("Write", {"file_path": "a", "text": "old"})
    assert seen == [{"path": "a", "content": "old"}, {"path": "b", "content": "new"}]
    assert (work / "b").read_text() == "new"


async def test_arguments_that_a_hook_hands_back_unchanged_still_work(remit, work):
    (work / "a").write_text("old")
    session = await remit.session(
        work, allow=["edit"], hooks={"before_tool": lambda it: {"arguments": it["arguments"]}}
    )
    await session.call("Read", {"path": "a"})
    await session.call("Edit", {"path": "a", "old_string": "old", "new_string": "new", "edits": None})
    assert (work / "a").read_text() == "new"


async def test_a_function_that_would_end_a_loop_or_the_program_only_fails(remit, work):
    def first() -> str:
        return next(iter([]))

    def leave() -> str:
        raise SystemExit(2)

    async def leave_later() -> str:
        raise SystemExit(3)

    session = await remit.session(work, functions=[first, leave, leave_later])
    for name, cause in [("first", "StopIteration"), ("leave", "SystemExit(2)"), ("leave_later", "SystemExit(3)")]:
        result = await session.call(name, {})
        assert result["code"] == "failed" and cause in result["text"]


@pytest.mark.parametrize(
    ("value", "cause"), [(json.loads("[" * 200 + "]" * 200), "nest"), (10**400, "number")], ids=["deep", "large"]
)
async def test_what_remit_could_not_read_is_refused_before_it_is_sent(remit, work, value, cause):
    with pytest.raises(RemitError, match=cause):
        await remit.session(work, output_schema={"const": value})
