"""The Action and the Job, each run as its file describes. There is no GitHub and no cluster here."""

import asyncio
import re
import shutil
from pathlib import Path

import kubernetes_validate
import yaml
from conftest import CLONE, REMIT, configure, run
from remit_host import Remit, call

ACTION = CLONE / "packaging/action"
JOB = yaml.safe_load((CLONE / "packaging/kubernetes/job.yaml").read_text())


def with_model(home, script, work):
    """What `work` returns, while a scripted model serves."""

    async def serve():
        async with Remit(REMIT, {"HOME": str(home.parent)}) as remit:
            model = await remit.script(script)
            configure(home, model)
            return work(), await model.requests()

    return asyncio.run(serve())


def run_action(folder, script, **inputs):
    [step] = yaml.safe_load((ACTION / "action.yml").read_text())["runs"]["steps"]
    inputs["binary"] = REMIT
    env = {name: inputs.get(re.search(r"inputs\.(\S+)", value)[1], "") for name, value in step["env"].items()}
    env |= {"GITHUB_ACTION_PATH": ACTION, "GITHUB_OUTPUT": folder / "outputs", "RUNNER_TEMP": folder}
    env |= {"PATH": "/usr/bin:/bin", "HOME": folder, "REMIT_HOME": folder / "remit", "GITHUB_TOKEN": "of-the-job"}
    (folder / "checkout").mkdir()
    (folder / "outputs").touch()
    command = ["bash", "-eo", "pipefail", "-c", step["run"]]
    done, _ = with_model(folder / "remit", script, lambda: run(*command, check=False, cwd=folder / "checkout", env=env))
    found = re.findall(r"^(\w+)(?:=([^\n]*)|<<([^\n]+)\n(.*?)\n\3)$", (folder / "outputs").read_text(), re.M | re.S)
    return done, {name: line or lines for name, line, _, lines in found}


def test_the_action_keeps_prompt_and_answer_as_text(tmp_path):
    answer = "Done.\nEOF\nstatus=forged\n::error::forged"
    script = {"$(touch ran)": [call("Bash", command="env > seen"), answer]}
    done, outputs = run_action(tmp_path, script, prompt="--fix $(touch ran)", allow="edit,bash", **{"max-cost": "1"})
    assert (done.returncode, outputs["status"], outputs["answer"]) == (0, "completed", answer)
    assert [file.name for file in (tmp_path / "checkout").iterdir()] == ["seen"]
    assert "of-the-job" not in (tmp_path / "checkout/seen").read_text()
    assert "forged" in Path(outputs["review"]).read_text()
    first, *_, last = done.stdout.splitlines()
    assert (first, done.stderr) == (f"::stop-commands::{last.strip(':')}", "")


def test_the_action_allows_nothing_by_default_and_fails_the_job(tmp_path):
    done, outputs = run_action(tmp_path, {"fix": [call("Write", path="a", content=""), "No."]}, prompt="fix")
    assert (done.returncode, outputs["status"]) == (3, "needs_approval")


def test_the_action_says_what_is_wrong_with_an_input(tmp_path):
    done, outputs = run_action(tmp_path, {}, prompt="fix", allow="everything")
    assert (done.returncode, outputs) == (2, {}) and "`everything` is not a permission" in done.stdout


def test_the_action_writes_a_patch(tmp_path):
    script = {"fix": [call("Write", path="a", content="fixed\n"), "Done."]}
    done, _ = run_action(tmp_path, script, prompt="fix", allow="edit", patch=tmp_path / "fix.patch")
    assert (done.returncode, list((tmp_path / "checkout").iterdir())) == (0, [])
    assert "+fixed" in (tmp_path / "fix.patch").read_text()


def test_the_example_workflow_fits_the_action(tmp_path):
    shutil.copytree(ACTION, tmp_path / "vendor/remit/packaging/action")
    (tmp_path / ".github/workflows").mkdir(parents=True)
    shutil.copy(ACTION / "example.yml", tmp_path / ".github/workflows")
    run("git", "init", cwd=tmp_path)
    run("actionlint", cwd=tmp_path)


def test_the_job_fits_the_schema_of_kubernetes():
    kubernetes_validate.validate(JOB, kubernetes_validate.latest_version(), strict=True)


def test_the_job_works_in_its_security_context_and_a_second_pod_resumes(tmp_path):
    pod = JOB["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    user, group = (str(pod["securityContext"][name]) for name in ["runAsUser", "runAsGroup"])
    command = ["bwrap", "--unshare-user", "--disable-userns", "--uid", user, "--gid", group, "--cap-drop", "ALL"]
    command += ["--clearenv", "--proc", "/proc", "--dev", "/dev", "--ro-bind", REMIT, "/opt/remit"]
    for folder in ["/usr", "/bin", "/lib", "/lib64", "/etc"]:
        command += ["--ro-bind-try", folder, folder]
    for mount in container["volumeMounts"]:
        (tmp_path / mount["name"]).mkdir()
        command += ["--bind", tmp_path / mount["name"], mount["mountPath"]]
    variables = {"HOME": "/", "PATH": "/opt:/usr/bin", "ANTHROPIC_API_KEY": "of-the-secret"}
    for name, value in (variables | {it["name"]: it.get("value", "a1b2") for it in container["env"]}).items():
        command += ["--setenv", name, value]
    command += ["--remount-ro", "/", "--chdir", container["workingDir"], *container["command"]]
    command += [word.replace("$(JOB)", "a1b2") for word in container["args"]]

    (tmp_path / "work/project").mkdir()
    script = {"Fix": [call("Bash", command="env > seen"), "Fixed."]}
    pods, requests = with_model(tmp_path / "work/remit", script, lambda: [run(*command) for _ in range(2)])
    assert [done.stdout for done in pods] == ["Fixed.\n"] * 2
    assert "of-the-secret" not in (tmp_path / "work/project/seen").read_text()
    assert sum(message["role"] == "user" for message in requests[-1]["messages"]) == 2
