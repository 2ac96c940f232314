import subprocess

import pytest

from remit_host import RemitError, call


async def test_a_session_in_a_draft_gives_a_patch_and_changes_nothing_until_it_is_applied(remit, work, tmp_path):
    model = await remit.script({"go": [call("Bash", command=r"printf 'caf\351\n' > a"), "Done."]})
    session = await remit.session(work, model=model, draft=True, allow=["edit", "bash"])
    assert (await session.patch())["data"] == b""
    await session.prompt("go")
    assert await session.drafts() == [{"id": "main", "files": ["a"]}] and list(work.iterdir()) == []

    subprocess.run(["git", "apply"], input=(await session.patch())["data"], cwd=tmp_path, check=True)
    assert (await session.apply())["code"] == "ok"
    assert (work / "a").read_bytes() == (tmp_path / "a").read_bytes() == b"caf\xe9\n"
    assert (await session.undo())["complete"] and list(work.iterdir()) == []


async def test_the_program_picks_among_its_delegates_drafts(remit, work):
    tries = {"calls": [("Task", {"agent": "worker", "task": colour, "draft": True}) for colour in ["red", "blue"]]}
    script = {colour: [call("Write", path="a", content=colour), "Painted."] for colour in ["red", "blue"]}
    session = await remit.session(work, model=await remit.script({"Try": [tries, "Tried."], **script}), allow=["edit"])
    await session.prompt("Try both")
    red, blue = [draft["id"] for draft in await session.drafts()]
    assert b"+blue" in (await session.patch(blue))["data"]
    assert [(await session.apply(draft))["code"] for draft in [blue, red]] == ["ok", "conflict"]
    assert (work / "a").read_text() == "blue"
    with pytest.raises(RemitError, match="no draft `main`"):
        await session.patch()
