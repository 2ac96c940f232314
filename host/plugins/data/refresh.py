#!/usr/bin/env python3
"""Rewrites models.tsv from the data file in the newest `litellm` wheel. The wheel is read, never run."""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from datetime import datetime
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

DATA = "litellm/model_prices_and_context_window_backup.json"
# litellm's name for each provider, then ours. A name that is looked up without a vendor takes its first row in MAKERS.
MAKERS = {
    **{name: name for name in ("anthropic", "openai", "gemini", "deepseek", "mistral", "xai", "groq")},
    "bedrock_converse": "bedrock",
    **{name: name for name in ("azure", "openrouter", "moonshot", "zai", "minimax")},
}
HOSTS = {
    "vertex_ai-language-models": "vertex",
    "vertex_ai": "vertex",
    "vertex_ai-anthropic_models": "vertex-claude",
    "cerebras": "cerebras",
    "cloudflare": "cloudflare",
    "fireworks_ai": "fireworks",
    "together_ai": "together",
}
# Elsewhere a slash in a name marks a regional price, not a model.
SLASHES = ("groq", "openrouter", "cloudflare", "fireworks", "together")
LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")


def thinking_levels(vendor: str, name: str, entry: Entry) -> str:
    """The levels that the model accepts: `-` for none, and empty where its adapter knows better than the data."""
    if not entry.get("supports_reasoning"):
        return "-"
    if listed := entry.get("reasoning_effort_levels"):
        return ",".join(level for level in LEVELS if level.replace("off", "none") in listed)
    if vendor == "xai":  # the data does not say which Groks take an effort
        return "low,medium,high,xhigh" if re.match(r"grok-(4\.[3-9]|[5-9])", name) else "-"
    if vendor not in ("openai", "azure", "gemini", "vertex", "groq") and "claude" not in name:
        return ""
    usual = {"low", "medium", "high"}
    if "claude" in name and not entry.get("supports_adaptive_thinking"):
        usual = set(LEVELS)  # a budget can be any size
    if ("claude" in name or name.startswith("gemini-2")) and not entry.get("thinking_always_on"):
        usual.add("off")
    flag = "supports_{}_reasoning_effort".format
    return ",".join(level for level in LEVELS if entry.get(flag(level.replace("off", "none")), level in usual))


def tiers(entry: Entry) -> list[tuple[int, Entry]]:
    """The prices above each size of input, under the usual keys."""
    if ranges := entry.get("tiered_pricing"):
        return [(int(tier["range"][0]), tier) for tier in ranges]
    found = [(0, entry)]
    matches = (re.fullmatch(r"input_cost_per_token_above_(\d+)k_tokens", key) for key in entry)
    for size in sorted(int(match[1]) for match in matches if match):
        suffix = f"_above_{size}k_tokens"
        dearer = {key.removesuffix(suffix): value for key, value in entry.items() if key.endswith(suffix)}
        found.append((size * 1000, {"output_cost_per_token": entry.get("output_cost_per_token"), **dearer}))
    return found


def rate(above: int, prices: Entry) -> str | None:
    fresh, output = prices.get("input_cost_per_token"), prices.get("output_cost_per_token")
    if fresh is None or output is None:
        return None
    read = prices.get("cache_read_input_token_cost") or fresh
    write = prices.get("cache_creation_input_token_cost") or fresh
    write_for_an_hour = prices.get("cache_creation_input_token_cost_above_1hr") or (
        fresh * 2 if write > fresh else write
    )
    return ",".join([str(above), *(f"{price * 1e6:.6g}" for price in (fresh, read, write, write_for_an_hour, output))])


def rates(entry: Entry) -> str:
    """Every tier at first, and again from each date on which one of them changes."""
    found: list[str] = []
    latest: list[str | None] = []
    changes: list[Entry] = sorted(entry.get("scheduled_pricing", []), key=lambda change: change["effective_at"])
    for change in [{}, *changes]:
        entry = entry | change
        start = int(datetime.fromisoformat(change["effective_at"]).timestamp()) if change else 0
        previous, latest = latest, [rate(above, prices) for above, prices in tiers(entry)]
        if latest != previous and None not in latest:
            found += [f"{start},{tier}" for tier in latest]
    return " ".join(found) or "-"


def row(vendor: str, name: str, entry: Entry) -> str:
    limits = (str(int(entry.get(key) or 0) or "") for key in ("max_input_tokens", "max_output_tokens"))
    # The data leaves this flag out of most models that lack it, and out of a few recent ones that have it.
    images = "true" if entry.get("supports_vision", name.startswith(("gpt-5", "gpt-6"))) else "false"
    return "\t".join([vendor, name, *limits, images, thinking_levels(vendor, name, entry), rates(entry)])


def rows(data: dict[str, Entry], vendors: dict[str, str]) -> list[str]:
    models: dict[str, dict[str, Entry]] = {vendor: {} for vendor in vendors.values()}
    for key, entry in data.items():
        source = entry.get("litellm_provider", "")
        vendor, name = vendors.get(source), key.removeprefix(f"{source.split('-')[0]}/")
        is_agent = entry.get("mode") in ("chat", "responses") and entry.get("supports_function_calling")
        if vendor and is_agent and not key.startswith("ft:") and ("/" not in name or vendor in SLASHES):
            models[vendor][name] = entry
    return [row(vendor, name, entries[name]) for vendor, entries in models.items() for name in sorted(entries)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = ["pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder, "litellm"]
        subprocess.run([sys.executable, "-m", *download], check=True)
        (wheel,) = Path(folder).glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            data = json.loads(archive.read(DATA))
    head = [
        f"# From {DATA} in litellm {wheel.name.split('-')[1]} (MIT, copyright Berri AI). Rewrite with refresh.py.",
        "# vendor, model, window, longest reply, images, thinking levels, rates",
        "# A rate: from (Unix time), above (input tokens), $ per million (input, cache read, write, for 1 h, output)",
    ]
    lines = [*head, *rows(data, MAKERS), "# hosted", *rows(data, HOSTS), ""]
    Path(__file__).with_name("models.tsv").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
