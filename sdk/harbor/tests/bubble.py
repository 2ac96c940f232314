"""Stands in for Docker: each command runs under bubblewrap, in a root that borrows this machine's programs."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities


class Bubble(BaseEnvironment):
    @staticmethod
    def type():
        return "bubble"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self.root = Path(tempfile.mkdtemp())
        for folder in ["app", "tmp", "root", "logs/agent", "logs/verifier", "logs/artifacts"]:
            (self.root / folder).mkdir(parents=True)

    async def stop(self, delete):
        shutil.rmtree(self.root)

    def outside(self, path):
        return self.root / str(path).lstrip("/")

    async def upload_file(self, source_path, target_path):
        shutil.copyfile(source_path, self.outside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self.outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copyfile(self.outside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self.outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        inside = ["bwrap", "--unshare-user", "--disable-userns", "--unshare-pid", "--die-with-parent"]
        inside += ["--bind", self.root, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", cwd or "/app"]
        for folder in ["/usr", "/bin", "/lib", "/lib64", "/etc"]:
            inside += ["--ro-bind-try", folder, folder]
        variables = {"PATH": "/usr/bin", "HOME": "/root", **(self._merge_env(env) or {})}
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *inside, "bash", "-c", command, env=variables, stdout=pipe, stderr=pipe
        )
        try:
            output, errors = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        return ExecResult(stdout=output.decode(), stderr=errors.decode(), return_code=process.returncode)
