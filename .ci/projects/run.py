"""Takes each project through install, test, change, test and commit: in plain bash, and in the sandbox's two tiers.

Every step must end alike, and so must the commit. The user must then be able to run the test on what the sandbox left.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from projects import HOME, TOKEN, Project, all_projects
from servers import mirrors, postgres, put

Result = tuple[bool, str]


class Machine(NamedTuple):
    remit: Path
    tools: Path
    folder: Path
    mirror: str
    database_port: int


class Mismatch(Exception):
    pass


class User:
    """A new home, and a repository that holds the project."""

    def __init__(self, machine: Machine, project: Project) -> None:
        self.machine, self.project = machine, project
        self.root = Path(tempfile.mkdtemp(dir=machine.folder))
        self.work = self.root / "work"
        rust = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        path = [f"{rust}/bin", f"{machine.tools}/pnpm/node_modules/.bin", "/usr/bin", "/bin", "/usr/local/bin"]
        self.env = {
            "HOME": str(self.root / "home"),
            "TMPDIR": str(self.root / "tmp"),
            "PATH": ":".join([*path, f"{machine.tools}/python/bin", f"{machine.tools}/gradle/bin"]),
            "LANG": "C.UTF-8",
            "DATABASE_URL": f"postgres://app@localhost:{machine.database_port}/postgres",
            "GRADLE_OPTS": f"-Duser.home={self.root}/home",
            "MAVEN_OPTS": f"-Duser.home={self.root}/home",
        }
        (self.root / "tmp").mkdir()
        for folder, files in (("home", HOME), ("work", project.files)):
            for name, text in files.items():
                put(self.root / folder / name, text.replace("MIRROR", machine.mirror))
        prepared = project.prepared.replace("MIRROR", machine.mirror)
        self.must(f"set -e; git init -qb main; git add .; git commit -qm first; {prepared}")

    def plain(self, command: str) -> Result:
        done = subprocess.run(
            ["bash", "-c", f"exec 2>&1 </dev/null; {command}"],
            cwd=self.work,
            env=self.env,
            capture_output=True,
            text=True,
        )
        return done.returncode == 0, done.stdout

    def must(self, command: str) -> str:
        succeeded, output = self.plain(command)
        if not succeeded:
            raise Mismatch(f"`{command}` fails for the user:\n{output}")
        return output

    def work_through(self, run: Callable[[str], Result]) -> str:
        """Returns what the repository then holds."""
        project = self.project
        steps = [(project.install, True), (project.test, False), (project.change, True), (project.test, True)]
        for command, should_succeed in [*steps, ("git add -A && git commit -m second", True)]:
            succeeded, output = run(command)
            if succeeded != should_succeed:
                raise Mismatch(f"`{command}` {'succeeds' if succeeded else 'fails'}:\n{output}")
        return self.must("git log --format='%ae %s'; git ls-tree -r HEAD; git status --short; git stash list")

    def work_confined(self, tier: str, flags: list[str]) -> str:
        machine = self.machine
        shell = {"min-tier": tier, "max-tier": tier, "pass-env": ["DATABASE_URL"], "toolchains": [str(machine.tools)]}
        put(self.root / "home/.config/remit/config.yaml", json.dumps({"shell": shell}))
        hosts = f",net={machine.mirror},net=localhost:{machine.database_port}" if self.project.is_online else ""
        command = [str(machine.remit), "tool", "--allow", f"edit,bash,git{hosts}", *flags]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=self.work, env=self.env, stdin=pipe, stdout=pipe, text=True) as agent:

            def run(command: str) -> Result:
                assert agent.stdin and agent.stdout
                print(json.dumps({"tool": "Bash", "args": {"command": command, "timeout": 600}}), file=agent.stdin)
                agent.stdin.flush()
                answer = json.loads(agent.stdout.readline())
                return answer["ok"], answer["output"]

            state = self.work_through(run)
            settings = "env; git config -l; cd; cat .npmrc .config/*/* .m2/*.xml $CARGO_HOME/config.toml"
            if TOKEN in run(settings)[1]:
                raise Mismatch("a command can read a token of the user's")
        # Compiled files keep the paths of their sources, which nothing follows.
        generated = "--exclude-dir=target --exclude-dir=build --exclude-dir=.git"
        if private := self.plain(f"grep -rIlF {generated} {self.root}/tmp/ .")[1]:
            raise Mismatch(f"these name a folder that has gone with the agent:\n{private}")
        self.must(self.project.test)
        return state


def compare(machine: Machine, name: str, project: Project, flags: list[str]) -> bool:
    began, problems, expected = time.monotonic(), [], ""
    for tier in ("plain", "full", "reduced"):
        try:
            user = User(machine, project)
            if tier == "plain":
                expected = user.work_through(user.plain)
            elif (state := user.work_confined(tier, flags)) != expected:
                raise Mismatch(f"the repository holds\n{state}and not\n{expected}")
        except Mismatch as mismatch:
            problems.append(f"  {tier}: {mismatch}")
    print(
        f"{name}: {'FAILED' if problems else 'ok'} ({time.monotonic() - began:.0f} s)", *problems, sep="\n", flush=True
    )
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--remit", type=Path, required=True)
    parser.add_argument("--tools", type=Path, required=True, help="what `.ci/checks/projects install` made")
    parser.add_argument("--worker", action="store_true", help="work as a worker, and not as the main agent")
    parser.add_argument("names", nargs="*", help="default: all")
    args = parser.parse_args()
    plugins = Path("/usr/share/maven-repo/org/apache/maven/plugins")
    names = ("maven-resources-plugin", "maven-compiler-plugin", "maven-surefire-plugin")
    projects = all_projects({name: max(os.listdir(plugins / name)) for name in names})
    flags = ["--as", "worker", "--own", "."] if args.worker else []
    with tempfile.TemporaryDirectory(dir="/var/tmp") as temporary:
        folder = Path(temporary)
        folder.chmod(0o755)
        with mirrors(folder / "mirrors", args.tools) as mirror, postgres(folder / "postgres") as port:
            machine = Machine(args.remit.resolve(), args.tools, folder, mirror, port)
            with ThreadPoolExecutor(2) as pool:
                verdicts = list(
                    pool.map(lambda name: compare(machine, name, projects[name], flags), args.names or projects)
                )
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
