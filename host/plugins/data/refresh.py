#!/usr/bin/env python3
"""Rewrites models.tsv from the data file in the newest `litellm` wheel. The wheel is read, never run."""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

DATA = "litellm/model_prices_and_context_window_backup.json"
# litellm's name for each provider, then ours. A name that is looked up without a vendor takes its first row.
VENDORS = {
    **{name: name for name in ("anthropic", "openai", "gemini", "deepseek", "mistral", "xai", "groq")},
    "bedrock_converse": "bedrock",
    "azure": "azure",
    "openrouter": "openrouter",
}
LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")


def thinking_levels(vendor: str, name: str, entry: Entry) -> str:
    """The levels that the model accepts: `-` for none, and empty where its adapter knows better than the data."""
    if not entry.get("supports_reasoning"):
        return "-"
    if listed := entry.get("reasoning_effort_levels"):
        return ",".join(level for level in LEVELS if level.replace("off", "none") in listed)
    if vendor not in ("openai", "azure", "gemini", "groq") and "claude" not in name:
        return ""
    usual = {"low", "medium", "high"}
    if "claude" in name and not entry.get("supports_adaptive_thinking"):
        usual = set(LEVELS)  # a budget can be any size
    if ("claude" in name or name.startswith("gemini-2")) and not entry.get("thinking_always_on"):
        usual.add("off")
    flag = "supports_{}_reasoning_effort".format
    return ",".join(level for level in LEVELS if entry.get(flag(level.replace("off", "none")), level in usual))


def row(vendor: str, name: str, entry: Entry) -> str:
    prices: list[Any] = [entry.get("input_cost_per_token")] * 3 + [entry.get("output_cost_per_token")]
    prices[1] = entry.get("cache_read_input_token_cost") or prices[1]
    prices[2] = entry.get("cache_creation_input_token_cost") or prices[2]
    cells = [vendor, name, *(str(int(entry.get(key) or 0) or "") for key in ("max_input_tokens", "max_output_tokens"))]
    cells += ["" if None in prices else f"{price * 1e6:.6g}" for price in prices]
    # The data leaves this flag out of most models that lack it, and out of a few recent ones that have it.
    takes_images = entry.get("supports_vision", name.startswith(("gpt-5", "gpt-6")))
    return "\t".join([*cells, "true" if takes_images else "false", thinking_levels(vendor, name, entry)])


def rows(data: dict[str, Entry]) -> list[str]:
    found: list[str] = []
    for source, vendor in VENDORS.items():
        models = {
            key.removeprefix(f"{source}/"): entry
            for key, entry in data.items()
            if entry.get("litellm_provider") == source
            and entry.get("mode") in ("chat", "responses")
            and entry.get("supports_function_calling")
            and not key.startswith("ft:")
        }
        # Elsewhere a slash marks a regional price, not a model.
        names = (name for name in models if "/" not in name or vendor in ("groq", "openrouter"))
        found += [row(vendor, name, models[name]) for name in sorted(names)]
    return found


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = ["pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder, "litellm"]
        subprocess.run([sys.executable, "-m", *download], check=True)
        (wheel,) = Path(folder).glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            data = json.loads(archive.read(DATA))
    head = [
        f"# From {DATA} in litellm {wheel.name.split('-')[1]} (MIT, copyright Berri AI). Rewrite with refresh.py.",
        "# vendor, model, window, longest reply, $ per million (input, cache read, write, output), images, thinking",
    ]
    Path(__file__).with_name("models.tsv").write_text("\n".join([*head, *rows(data), ""]))


if __name__ == "__main__":
    main()
