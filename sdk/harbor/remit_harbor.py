"""Remit as an agent of the Harbor harness, which runs Terminal-Bench and SWE-bench. See docs/evaluation.md."""

import json
import shlex
import tempfile
from pathlib import Path
from typing import Annotated, Any, override

import yaml
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field, FilePath

INSTALLED = "/installed-agent"
PROGRAM = f"{INSTALLED}/remit"
HOME = f"{INSTALLED}/home"
INSTRUCTION = f"{INSTALLED}/instruction"
SESSION = "harbor"
EVERYTHING = "edit,bash,git,net=any,read=/,write=/,workspace,tool=any"
# With these the agent has had its try, and the verifier should judge it: a need was denied, or a limit was reached.
FAIR_ENDINGS = "3|4"


class RemitOptions(InstalledAgentOptions):
    binary: FilePath = Field(description="A built `remit` for the tasks' processor, on this machine.")
    confined: bool = Field(default=False, description="Keep Remit's own sandbox on inside the container.")
    reasoning_effort: Annotated[str | None, Cli("--thinking")] = None
    max_cost: Annotated[float | None, Cli("--max-cost")] = Field(default=None, description="US dollars for a task.")
    max_turns: Annotated[int | None, Cli("--max-turns")] = Field(default=None, description="Turns for a task.")


class Remit(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True, native_config=True, reasoning_effort=True)
    options_model = RemitOptions
    options: RemitOptions

    @staticmethod
    @override
    def name() -> str:
        return "remit"

    @override
    def get_version_command(self) -> str:
        return f"{PROGRAM} --version"

    @override
    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    @override
    async def install(self, environment: BaseEnvironment) -> None:
        if (await environment.exec("test -s /etc/ssl/certs/ca-certificates.crt")).return_code != 0:
            await self.ensure_system_dependencies(environment, ("ca_certificates",))
        await environment.upload_file(self.options.binary, PROGRAM)
        # An image whose C library is too old for the binary fails here, and not as the agent's fault.
        await self.exec_as_root(environment, f"chmod 755 {PROGRAM} && {PROGRAM} --version && mkdir -p -m 777 {HOME}")
        await self._upload(environment, f"{HOME}/config.yaml", json.dumps(self._settings()))

    @with_prompt_template
    @override
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        if not self.model_name:
            raise ValueError("name a model with --model PROVIDER/MODEL")
        # As a file, since an instruction can be longer than an argument may be.
        await self._upload(environment, INSTRUCTION, instruction)
        logs = shlex.quote(str(self.environment_logs_dir))
        remit = f"REMIT_HOME={HOME} {PROGRAM}"
        flags = f"--session-id {SESSION} --model {shlex.quote(self.model_name)} --allow {EVERYTHING}"
        run = f"{remit} run {flags} {self.build_cli_flags()} < {INSTRUCTION} > {logs}/answer.txt"
        try:
            command = f"{run} || {{ code=$?; case $code in {FAIR_ENDINGS}) ;; *) exit $code ;; esac; }}"
            await self.exec_as_agent(environment, command, env=self._provider_variables())
        finally:
            # Also after a timeout, which cancels this.
            await environment.exec(f"{remit} show {SESSION} --atif > {logs}/trajectory.json")
            await environment.exec(f"{remit} show {SESSION} --html > {logs}/review.html")

    @override
    def populate_context_post_run(self, context: AgentContext) -> None:
        file = self.logs_dir / "trajectory.json"
        if file.exists() and (text := file.read_text()):
            totals = json.loads(text)["final_metrics"]
            context.n_input_tokens = totals["total_prompt_tokens"]
            context.n_cache_tokens = totals["total_cached_tokens"]
            context.n_output_tokens = totals["total_completion_tokens"]
            context.cost_usd = totals["total_cost_usd"]

    def _settings(self) -> dict[str, Any]:
        source = self.config_source
        settings: dict[str, Any] = (yaml.safe_load(source.read_text()) if isinstance(source, Path) else source) or {}
        # Tasks install packages and start servers all over their container, which is then the boundary.
        settings.setdefault("shell", {}).setdefault("unconfined", not self.options.confined)
        return settings

    def _provider_variables(self) -> dict[str, str]:
        """The key and the address of the model's own provider. Others are passed with Harbor's --agent-env."""
        prefix = str(self.model_name).partition("/")[0].upper()
        return {name: value for name in (f"{prefix}_API_KEY", f"{prefix}_BASE_URL") if (value := self._get_env(name))}

    async def _upload(self, environment: BaseEnvironment, path: str, text: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "upload")
            file.write_text(text)
            await environment.upload_file(file, path)
        await self.exec_as_root(environment, f"chmod 644 {path}")
