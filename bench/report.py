"""Figures, and the tables that show them."""

import os
import platform
import subprocess
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Cost(NamedTuple):
    ms: float
    peak_mb: float | None


class Sample(NamedTuple):
    """Two with the same `what` make one row: the small input first, then ten times as much."""

    what: str
    size: str
    cost: Cost


def typical(costs: Iterable[Cost]) -> Cost:
    """The median time and the highest peak."""
    times, peaks = zip(*costs, strict=True)
    return Cost(median(times), max(filter(None, peaks), default=None))


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 10 else 1 if value >= 1 else 2}f}"


def markdown(head: list[str], rows: list[list[str]]) -> str:
    rule = ["---:" if name in ("ms", "MB") else "---" for name in head]
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, rule, *rows]) if rows else ""


def table(samples: list[Sample]) -> str:
    by_name: dict[str, list[Sample]] = {}
    for sample in samples:
        by_name.setdefault(sample.what, []).append(sample)
    single, paired = [], []
    for what, (small, *larger) in by_name.items():
        cells = [what, *(cell for each in (small, *larger) for cell in (each.size, *map(number, each.cost)))]
        if larger:
            paired.append([*cells, f"{larger[0].cost.ms / small.cost.ms:.1f}×" if small.cost.ms else ""])
        else:
            single.append(cells)
    tables = [
        markdown(["What", "Input", "ms", "MB"], single),
        markdown(["What", "Input", "ms", "MB", "Ten times", "ms", "MB", "Time grows"], paired),
    ]
    return "\n".join(filter(None, tables))


def hardware(scratch: Path) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next(
        (line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine()
    )
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    system = subprocess.check_output(["df", "--output=fstype", scratch], text=True).split()[-1]
    cores, kernel = len(os.sched_getaffinity(0)), ".".join(platform.release().split(".")[:2])
    load = os.getloadavg()[0]
    return f"{processor}, {cores} cores, {memory:.0f} GB, Linux {kernel}, {system}; load {load:.1f} at the start."
