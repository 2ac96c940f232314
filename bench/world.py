"""Running the binary in a throw-away home, and measuring it."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from report import Cost

REPOSITORY = Path(__file__).resolve().parent.parent
Json = dict[str, Any]


def check(condition: object, evidence: object) -> None:
    """Voids the group unless the work was done."""
    if not condition:
        raise RuntimeError(f"the work was not done: {str(evidence)[-2000:]}")


def since(began: float) -> float:
    return (time.perf_counter() - began) * 1000


def peak_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@dataclass(frozen=True)
class Bench:
    remit: Path
    example: Path
    real_tree: Path
    scratch: Path
    shrink: int

    def sizes(self, large: int) -> tuple[int, int]:
        """A small input, and ten times as much."""
        small = max(1, large // self.shrink // 10)
        return small, 10 * small

    @contextmanager
    def world(self, workspace: Path | None = None) -> Iterator["World"]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as root:
            yield World(self.remit, Path(root), workspace)


class World:
    """A home in which Remit has never run, and a workspace."""

    def __init__(self, remit: Path, root: Path, workspace: Path | None) -> None:
        self.remit, self.root, self.workspace = remit, root, workspace or root / "workspace"
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "TERM": "xterm-256color"}
        for variable in ("HOME", "REMIT_HOME", "TMPDIR"):
            self.env[variable] = str(root / variable.lower())
            Path(self.env[variable]).mkdir()
        self.state = Path(self.env["REMIT_HOME"])
        self.workspace.mkdir(exist_ok=True)

    def configure(self, config: Json) -> None:
        (self.state / "config.yaml").write_text(json.dumps(config))

    def run(self, *args: str, program: Path | str | None = None) -> tuple[str, Cost]:
        """The output and cost of a whole process."""
        # A child inherits its parent's peak memory, so a small parent must stand between.
        peak, out = self.root / "peak", self.root / "stdout"
        command = ["time", "-f", "%M", "-o", str(peak), str(program or self.remit), *args]
        with out.open("w") as stdout:
            began = time.perf_counter()
            done = subprocess.run(
                command,
                cwd=self.workspace,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=subprocess.PIPE,
            )
            ms = since(began)
        output = out.read_text(errors="replace")
        # For ripgrep, 1 means that nothing matched.
        check(done.returncode in ((0, 1) if program == "rg" else (0,)), (args, output[-1000:], done.stderr[-1000:]))
        return output, Cost(ms, int(peak.read_text().split()[-1]) * 1024 / 1e6)

    @contextmanager
    def serving(self, *args: str) -> Iterator["Peer"]:
        """A process that takes and gives lines of JSON."""
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [self.remit, *args], cwd=self.workspace, env=self.env, stdin=pipe, stdout=pipe
        ) as process:
            yield Peer(process)

    @contextmanager
    def tools(self, *flags: str) -> Iterator["Peer"]:
        """`remit tool`, once it has started."""
        with self.serving("tool", "--allow", "edit,bash", *flags) as peer:
            peer.call("Glob", pattern="missing/file")
            yield peer

    @contextmanager
    def mcp(self) -> Iterator["Peer"]:
        """`remit mcp`, after its handshake."""
        with self.serving("mcp", "--allow", "edit,bash") as peer:
            client = {"name": "bench", "version": "1"}
            peer.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
            peer.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
            yield peer


class Peer:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.process, self.stdin, self.stdout = process, process.stdin, process.stdout
        self.requests = 0

    def send(self, message: Json) -> None:
        self.stdin.write(json.dumps(message).encode() + b"\n")
        self.stdin.flush()

    def receive(self) -> Json:
        line = self.stdout.readline()
        check(line, "the process ended")
        message: Json = json.loads(line)
        return message

    def cost(self, began: float) -> Cost:
        return Cost(since(began), peak_mb(self.process.pid))

    def call(self, tool: str, **args: object) -> tuple[str, Cost]:
        """A call through `remit tool`."""
        began = time.perf_counter()
        self.send({"tool": tool, "args": args})
        outcome, cost = self.receive(), self.cost(began)
        check(outcome["ok"], outcome)
        return outcome["output"], cost

    def request(self, method: str, **params: object) -> tuple[list[Json], Cost]:
        """A JSON-RPC request. Its notifications come first, and its response last."""
        self.requests += 1
        began, messages = time.perf_counter(), list[Json]()
        self.send({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params})
        while not messages or "method" in messages[-1]:
            messages.append(self.receive())
        cost = self.cost(began)
        check("result" in messages[-1], messages[-1])
        return messages, cost

    def finish(self) -> Cost:
        """The time from the end of its input to its exit."""
        began = time.perf_counter()
        self.stdin.close()
        check(self.process.wait() == 0, "a failure at the end")
        return Cost(since(began), None)
