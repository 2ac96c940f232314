"""Turns the Python SDK's wheel into one for a single platform, which also installs the binary."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WithBinary(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{self.config['platform']}"
        build_data["shared_scripts"] = {"remit": "remit"}
