"""Ordinary work in each tier, beside plain bash. The last three are the broker's worst cases."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

from inputs import TREE_FILES, tree
from report import Cost, Sample
from world import Bench, World, check, since

ROUNDS = 7
TIERS = ("full", "reduced")


class Work(NamedTuple):
    what: str
    command: str
    prints: str
    flags: tuple[str, ...] = ()


def populate(bench: Bench, root: Path) -> list[Work]:
    """Makes a committed repository with a secret, a crate, some tests and an archive."""
    files, parts = TREE_FILES // 10 // bench.shrink, max(1, 100 // bench.shrink)
    shutil.copytree(tree(bench, files), root, dirs_exist_ok=True)
    for folder in ("src", "tests"):
        (root / folder).mkdir()
    (root / "Cargo.toml").write_text('[package]\nname = "sums"\nedition = "2021"\n[workspace]\n')
    function = 'pub fn f{0}(all: &[u8]) -> Vec<String> {{ all.iter().map(|it| format!("{{it}}{0}")).collect() }}\n'
    (root / "src/lib.rs").write_text("".join(function.format(number) for number in range(10 * parts)))
    test = "def test_{0}(tmp_path):\n    (tmp_path / 'a').write_text('{0}')\n    assert sum(range(9999)) > {0}\n"
    for part in range(parts):
        (root / f"tests/test_{part}.py").write_text("".join(test.format(number) for number in range(5)))
    setup = """printf 'Cargo.lock\\n__pycache__\\n*.tar\\n' >> .gitignore
        git add -A && git -c user.name=Bench -c user.email=bench@example.com commit -qm first
        git ls-files | head -n 4000 | tar cf files.tar -T -"""
    subprocess.run(["bash", "-ec", setup], cwd=root, check=True)
    untar = "mkdir $TMPDIR/out && tar xf files.tar --no-same-owner -C $TMPDIR/out && rm -r $TMPDIR/out && echo done"
    return [
        Work("`cargo build`", "rm -rf target; cargo build --offline", "Finished"),
        Work(f"pytest, {5 * parts} tests", "python3 -m pytest -q -p no:cacheprovider tests", f"{5 * parts} passed"),
        Work(f"`git status`, {files:,} files", "git status", "nothing to commit"),
        Work("The same with `git` allowed", "git status", "nothing to commit", ("--allow", "git")),
        Work("`git add`, then the same", "git add Cargo.toml; git status", "nothing to commit", ("--allow", "git")),
        Work(f"Untar and remove {min(files, 4000):,} files", untar, "done"),
        Work(f"`rg` with a secret present, {files:,} files", "rg needle0_found .", "needle0_found"),
    ]


def plain(world: World, work: Work) -> float:
    began = time.perf_counter()
    # The sandbox sets this too.
    env = {**world.env, "GIT_OPTIONAL_LOCKS": "0"}
    done = subprocess.run(["bash", "-c", work.command], cwd=world.workspace, env=env, capture_output=True, text=True)
    check(work.prints in done.stdout + done.stderr, done)
    return since(began)


def compare(world: World, work: Work) -> Iterator[Sample]:
    """The three take turns, so that other load falls on all alike. The first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in ("plain", *TIERS)}
    with ExitStack() as stack:
        peers = {}
        for tier in TIERS:
            world.configure({"shell": {"min-tier": tier, "max-tier": tier}})
            peers[tier] = stack.enter_context(world.tools(*work.flags))
        for _ in range(1 + ROUNDS):
            times["plain"].append(plain(world, work))
            for tier, peer in peers.items():
                output, cost = peer.call("Bash", command=work.command)
                check(work.prints in output, output)
                times[tier].append(cost.ms)
    base = median(times["plain"][1:])
    yield Sample(f"{work.what}: plain bash", "", Cost(base, None))
    for tier in TIERS:
        ms = median(times[tier][1:])
        yield Sample(f"{work.what}: `{tier}`", f"{ms / base:.2f}× plain", Cost(ms, None))


def beside_bash(bench: Bench) -> Iterator[Sample]:
    with bench.world() as world:
        sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        world.env["PATH"] = os.pathsep.join([f"{sysroot}/bin", world.env["PATH"]])
        for work in populate(bench, world.workspace):
            yield from compare(world, work)
