import asyncio
import json
import os
import signal
from contextlib import aclosing
from dataclasses import dataclass

import pytest
from conftest import last_result, said, until

from remit_host import PromptFailed, Remit, RemitError, call

SLEEP = call("Bash", command="touch began; sleep 600")


async def test_a_prompt_streams_its_events_and_the_next_one_continues(remit, work):
    model = await remit.script({"first": [call("Write", path="a", content="A"), "One two."], "second": ["Three."]})
    session = await remit.session(work, model=model, allow=["edit"])
    events = [event async for event in session.stream("first")]
    assert "".join(event["text"] for event in events if event["type"] == "text_delta") == "One two."
    assert [event["code"] for event in events if event["type"] == "tool_end"] == ["ok"]
    assert (events[-1]["type"], events[-1]["status"], events[-1]["files_changed"]) == ("result", "completed", ["a"])
    assert (await session.prompt("second"))["text"] == "Three."
    assert said((await model.requests())[-1], "user") == ["first", "second"]


async def test_prompts_at_once_each_get_their_own_events(remit, work):
    session = await remit.session(work, model=await remit.script({"red": ["Rose."], "blue": ["Sky."]}))

    async def text_of(prompt):
        return [event["text"] async for event in session.stream(prompt) if event["type"] == "text_delta"]

    assert await asyncio.gather(text_of("red"), text_of("blue")) == [["Rose."], ["Sky."]]


async def test_steering_is_read_before_the_next_request(remit, work):
    async def pause() -> str:
        await session.steer("use tabs")
        return "paused"

    model = await remit.script({"tabs": ["Tabs then."], "format": [call("pause"), "Spaces."]})
    session = await remit.session(work, model=model, functions=[pause])
    assert (await session.prompt("format it"))["text"] == "Tabs then."


@pytest.mark.parametrize("how", ["cancel", "task", "leave"])
async def test_an_interrupted_prompt_ends_its_command_and_the_session_goes_on(remit, work, how):
    model = await remit.script({"sleep": [SLEEP], "wake": ["Awake."]})
    session = await remit.session(work, model=model, allow=["edit", "bash"])
    if how == "leave":
        async with aclosing(session.stream("sleep")) as events:
            async for event in events:
                if event["type"] == "tool_start":
                    break
    else:
        running = asyncio.create_task(session.prompt("sleep"))
        await until((work / "began").exists)
        (session if how == "cancel" else running).cancel()
        await asyncio.wait([running])
        assert running.cancelled() == (how == "task")
    assert (await session.history())[-1]["status"] == "interrupted"
    assert [event["text"] async for event in session.stream("wake") if event["type"] == "result"] == ["Awake."]


async def test_undo_and_redo(remit, work):
    (work / "a").write_text("old")
    model = await remit.script({"go": [call("Read", path="a"), call("Write", path="a", content="new"), "Done."]})
    session = await remit.session(work, model=model, allow=["edit"])
    async for event in session.stream("go"):
        if event["type"] == "result":
            preview = await session.undo(dry_run=True)
    assert preview["files"] == [{"path": "a", "action": "restore", "status": "ready"}]
    assert (work / "a").read_text() == "new"
    assert (await session.undo())["complete"] and (work / "a").read_text() == "old"
    with pytest.raises(RemitError, match="nothing|Nothing"):
        await session.undo()
    assert (await session.undo(redo=True))["complete"] and (work / "a").read_text() == "new"


async def test_undo_keeps_what_may_be_somebodys_save_unless_told(remit, work):
    session = await remit.session(work, allow=["edit", "bash"])
    await session.call("Bash", {"command": "echo hi > made"})
    assert not (await session.undo())["complete"] and (work / "made").exists()
    assert (await session.undo(include_unconfirmed=True))["complete"] and not (work / "made").exists()


async def test_undo_is_refused_while_a_prompt_runs(remit, work):
    session = await remit.session(work, model=await remit.script({"go": [SLEEP]}), allow=["edit", "bash"])
    running = asyncio.create_task(session.prompt("go"))
    await until((work / "began").exists)
    with pytest.raises(RemitError, match="still running"):
        await session.undo()
    await session.close()
    assert (await running)["status"] == "interrupted"


async def test_the_confined_tools_work_with_no_model(remit, work, tmp_path):
    (work / ".env").write_text("KEY=hidden")
    (tmp_path / "outside").write_text("hidden")
    session = await remit.session(work, allow=["edit", "bash"])
    tools = {tool["name"]: tool for tool in await session.tools()}
    assert "command" in tools["Bash"]["schema"]["properties"] and "Task" not in tools
    result = await session.call("Bash", {"command": f"cat .env {tmp_path}/outside; echo hi > a; exit 3"})
    assert (result["exit_code"], "hidden" in result["text"], (work / "a").read_text()) == (3, False, "hi\n")
    assert (await session.call("Read", '{"path": ".env"}'))["code"] == "denied"
    assert (await session.call("Read", "{"))["code"] == "invalid_arguments"


async def test_the_system_prompt_and_the_tools_are_the_sessions_own(remit, work):
    def own() -> None: ...

    model = await remit.script({"go": ["Done."]})
    words = {"system_prompt": "You are a poet.", "append_system_prompt": "Rhyme."}
    session = await remit.session(work, model=model, tools=["Read"], functions=[own], **words)
    await session.prompt("go")
    [request] = await model.requests()
    [system] = said(request, "system")
    assert system.startswith("You are a poet.") and system.strip().endswith("Rhyme.")
    assert [tool["function"]["name"] for tool in request["tools"]] == ["Read", "own"]
    assert (await session.call("Glob", {"pattern": "*"}))["code"] == "denied"


async def test_an_id_resumes_in_another_process_and_folder(start, work, tmp_path):
    for place, prompt in [(work, "first"), (tmp_path / "elsewhere", "second")]:
        place.mkdir(exist_ok=True)
        async with start() as remit:
            model = await remit.script({prompt: ["Heard."]})
            await (await remit.session(place, id="task-7", model=model, store=tmp_path / "kept")).prompt(prompt)
            [request] = await model.requests()
    assert said(request, "user")[0] == "first" and "second" in said(request, "user")[-1]


@pytest.mark.parametrize("store", [None, "memory"])
async def test_an_id_has_one_holder_at_a_time(remit, work, store):
    first = await remit.session(work, id="task-7")
    await first.call("Glob", {"pattern": "*"})
    with pytest.raises(RemitError, match="session task-7 is open"):
        await remit.session(work, id="task-7", store=store)
    await first.close()
    second = await remit.session(work, id="task-7", store=store)
    await first.close()
    with pytest.raises(RemitError, match="is closed"):
        await first.history()
    assert (await second.call("Glob", {"pattern": "*"}))["code"] == "ok"


async def test_an_opening_that_is_cancelled_holds_nothing(remit, work):
    opening = asyncio.create_task(remit.session(work, id="task-7"))
    await asyncio.sleep(0)
    opening.cancel()
    await asyncio.wait([opening])
    assert opening.cancelled() and (await remit.session(work, id="task-7")).id == "task-7"


async def test_a_delegate_is_defined_in_place(remit, work):
    definition = "---\ndescription: Counts things\ntools: Read\n---\nYou are the counter."
    model = await remit.script({"go": [call("Task", agent="counter", task="count"), "Done."], "count": ["Seven."]})
    session = await remit.session(work, model=model, delegates={"counter": definition})
    assert {event.get("agentName") async for event in session.stream("go")} == {None, "counter"}
    assert "You are the counter." in said((await model.requests())[1], "system")[0]
    assert "Seven." in await last_result(model)


@pytest.mark.parametrize(
    ("limit", "status"),
    [({"max_tokens": 10}, "over_budget"), ({"max_cost": 0.0}, "over_budget"), ({"max_turns": 1}, "out_of_turns")],
)
async def test_a_budget_ends_the_prompt(remit, work, limit, status):
    session = await remit.session(work, model=await remit.script({"go": [call("Glob", pattern="*"), "So."]}), **limit)
    assert (await session.prompt("go"))["status"] == status


@dataclass
class Verdict:
    approve: bool


@pytest.mark.parametrize("schema", [Verdict, {"properties": {"approve": {"type": "boolean"}}}])
async def test_an_answer_is_held_to_the_output_schema(remit, work, schema):
    model = await remit.script({"judge": ['{"approve": "maybe"}', '{"approve": true}']})
    session = await remit.session(work, model=model, output_schema=schema)
    assert json.loads((await session.prompt("judge"))["text"]) == {"approve": True}


@pytest.mark.parametrize("store", ["memory", "folder"])
async def test_a_store_of_its_own_leaves_nothing_among_the_users_sessions(remit, work, tmp_path, store):
    place = tmp_path / "kept" if store == "folder" else store
    session = await remit.session(work, model=await remit.script({"go": ["Done."]}), store=place)
    assert await session.history() == []
    await session.prompt("go")
    assert (await session.history())[-1]["text"] == "Done."
    assert list(tmp_path.rglob("main.jsonl")) == ([place / session.id / "main.jsonl"] if store == "folder" else [])


async def test_the_users_own_allow_does_not_widen_a_program(start, work, tmp_path):
    (tmp_path / "remit").mkdir()
    (tmp_path / "remit/config.yaml").write_text("allow: [edit]")
    async with start(XDG_CONFIG_HOME=str(tmp_path)) as remit:
        session = await remit.session(work)
        assert (await session.call("Write", {"path": "a", "content": ""}))["code"] == "needs_approval"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"alow": ["edit"]}, "unknown field `alow`"),
        ({"allow": ["everything"]}, "`everything` is not a permission"),
        ({"allow": "edit"}, "allow: .*expected a sequence"),
        ({"model": "nobody/model"}, "no provider is called nobody"),
        ({"key": "k"}, "PROVIDER/MODEL"),
        ({"model": "mine/m", "provider": {"adapter": "openai-chat"}}, "base-url is missing"),
        ({"output_schema": {"type": 7}}, "not a usable JSON Schema"),
        ({"tools": ["Raed"]}, "no tool is named Raed"),
        ({"id": "../x"}, "id"),
        ({"max_cost": -1}, "negative"),
    ],
)
async def test_a_bad_option_is_refused_by_name(remit, work, options, cause):
    with pytest.raises(RemitError, match=cause):
        await remit.session(work, **options)


async def test_a_failed_prompt_raises_with_its_result(remit, work):
    model = await remit.script({"again": ["Fine."], "fail": [{"status": 401, "text": "bad key"}]})
    session = await remit.session(work, model=model)
    with pytest.raises(PromptFailed, match="bad key") as failure:
        await session.prompt("fail")
    assert failure.value.result["status"] == "failed"
    assert (await session.prompt("again"))["text"] == "Fine."


async def test_whoever_waits_hears_that_the_process_died(remit, work):
    session = await remit.session(work, model=await remit.script({"go": [{"delay": 600}]}))
    with pytest.raises(RemitError, match="ended with code -9"):
        async for event in session.stream("go"):
            if event["type"] == "user":
                os.kill(remit.pid, signal.SIGKILL)
    with pytest.raises(RemitError, match="ended"):
        await remit.session(work)


async def test_a_program_that_is_not_remit_is_an_error():
    with pytest.raises(RemitError, match="ended with code 1"):
        async with Remit("false"):
            pass
