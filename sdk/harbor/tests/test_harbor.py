"""The agent and the trajectories, against Harbor's own command line and validator."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harbor.utils.trajectory_validator import TrajectoryValidator

from remit_host import Remit, call

HERE = Path(__file__).parent
REMIT = os.environ["REMIT"]
WRITE = call("Bash", command="echo hello > /app/greeting; env > /logs/agent/seen")


def validated(trajectory):
    validator = TrajectoryValidator()
    assert validator.validate(trajectory), validator.get_errors()
    return trajectory


def trial(folder, script, *flags):
    """Runs the task through `harbor run`, and returns the trial's result and the agent's logs."""

    async def run():
        async with Remit(REMIT, {"HOME": str(folder)}) as remit:
            model = await remit.script(script)
            provider = {"adapter": "openai-chat", "base-url": model.base_url, "api-key-env": "TEST_API_KEY"}
            provider["models"] = {"m": {"price": {"input": 1, "output": 1}}}
            (folder / "config.yaml").write_text(json.dumps({"providers": {"test": provider}}))
            command = [
                Path(sys.executable).with_name("harbor"),
                "run",
                "--path",
                HERE / "task",
                "--env",
                "bubble:Bubble",
            ]
            command += ["--agent", "remit_harbor:Remit", "--model", "test/m", "--ak", f"binary={REMIT}"]
            command += ["--ak", f"config={folder}/config.yaml", "--jobs-dir", folder / "jobs", *flags]
            env = {"PATH": "/usr/bin", "HOME": folder, "PYTHONPATH": f"{HERE}:{HERE.parent}", "TEST_API_KEY": "the-key"}
            env |= {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "PYTHONDONTWRITEBYTECODE": "1"}
            subprocess.run(command, env=env, check=True, stdin=subprocess.DEVNULL)

    asyncio.run(run())
    [result] = folder.glob("jobs/*/*/result.json")
    return json.loads(result.read_text()), result.parent / "agent"


@pytest.mark.parametrize("confined", ["false", "true"])
def test_a_task_is_solved_and_accounted_for(tmp_path, confined):
    script = {"Write the word": [call("Task", agent="explorer", task="Look"), WRITE, "Done."], "Look": ["Empty."]}
    result, logs = trial(tmp_path, script, "--ak", f"confined={confined}")
    assert (result["exception_info"], result["verifier_result"]["rewards"]) == (None, {"reward": 1.0})
    assert "the-key" not in (logs / "seen").read_text()
    trajectory = validated(json.loads((logs / "trajectory.json").read_text()))
    steps = trajectory["steps"] + trajectory["subagent_trajectories"][0]["steps"]
    tokens = sum(step["metrics"]["prompt_tokens"] for step in steps if step["source"] == "agent")
    assert result["agent_result"]["n_input_tokens"] == tokens > 0 and result["agent_result"]["cost_usd"] > 0
    assert result["agent_info"]["version"] == trajectory["agent"]["version"]


def test_a_limit_is_no_error_and_the_verifier_judges(tmp_path):
    result, _ = trial(tmp_path, {"Write the word": [call("Glob", pattern="*"), "So far."]}, "--ak", "max_turns=1")
    assert (result["exception_info"], result["verifier_result"]["rewards"]) == (None, {"reward": 0.0})


def test_a_providers_failure_is_an_error_and_leaves_a_trajectory(tmp_path):
    result, logs = trial(tmp_path, {"Write the word": [WRITE, {"status": 401, "text": "Invalid API key"}]})
    assert result["exception_info"]["exception_type"] == "AgentAuthenticationError"
    assert len(validated(json.loads((logs / "trajectory.json").read_text()))["steps"]) == 2


def test_every_kind_of_session_gives_a_valid_trajectory(tmp_path):
    def show(name):
        printed = subprocess.run([REMIT, "show", "--atif", name], env=env, check=True, capture_output=True).stdout
        return validated(json.loads(printed))

    async def run():
        async with Remit(REMIT, env) as remit:
            script = {
                "Begin": [call("Task", agent="worker", task="Work"), {"calls": [("Read", [1])]}, "Done."],
                "Work": [call("Task", agent="explorer", task="Look"), "Worked."],
                "Look": ["Looked."],
            }
            session = await remit.session(tmp_path / "work", id="whole", model=await remit.script(script))
            await session.prompt("Begin")
            await session.call("Glob", {"pattern": "*"})

    env = {"HOME": str(tmp_path), "PATH": "/usr/bin"}
    (tmp_path / "work").mkdir()
    asyncio.run(run())
    whole = show("whole")
    [worker] = whole["subagent_trajectories"]
    [explorer] = worker["subagent_trajectories"]
    for parent, child in [(whole, worker), (worker, explorer)]:
        [result] = parent["steps"][1]["observation"]["results"]
        assert result["subagent_trajectory_ref"] == [{"trajectory_id": child["trajectory_id"]}]
        assert child["steps"][-1]["message"] in result["content"]
    assert whole["steps"][2]["tool_calls"][0]["extra"] == {"raw_arguments": "[1]"}
    assert (whole["steps"][-1]["llm_call_count"], whole["steps"][-1]["tool_calls"][0]["function_name"]) == (0, "Glob")
    assert show("whole/" + explorer["trajectory_id"])["steps"] == explorer["steps"]
    for stored in (HERE.parents[2] / "tests/stored").glob("*/remit/sessions/*/main.jsonl"):
        assert show(stored)["steps"]
