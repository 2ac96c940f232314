"""Generated inputs. They are the same on every run, and trees, which are slow to make and to delete, are kept."""

import os
import random
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from world import Bench

LINE_BYTES = 50
TREE_FILES = 200_000
NEEDLES = 7


def amount(size: int) -> str:
    return f"{size / 1e9:g} GB" if size >= 1e9 else f"{size / 1e6:g} MB"


def source_path(number: int) -> str:
    return f"crate{number // 1000}/mod{number // 20 % 50}/f{number}.rs"


@cache
def code() -> list[str]:
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(3, 9))) for _ in range(2000)]
    return ["    let {} = {}.{}({});\n".format(*rng.choices(words, k=4)) for _ in range(5000)]


def source(rng: random.Random, lines: int) -> str:
    start = rng.randrange(len(code()) - lines)
    return "".join(code()[start : start + lines])


def tree(bench: Bench, files: int) -> Path:
    """A repository of 1 KB files, 20 to a folder, with a secret. File `N` of the first few holds `needleN_found`."""
    root, rng = bench.scratch / f"tree{files}", random.Random(0)
    whole = root / ".git" / "generated"
    if whole.exists():
        return root
    shutil.rmtree(root, ignore_errors=True)
    for number in range(files):
        path = f"{root}/{source_path(number)}"
        if number % 20 == 0:
            os.makedirs(os.path.dirname(path))
        with open(path, "wb", buffering=0) as file:
            file.write((source(rng, 25) + (f"// needle{number}_found\n" if number < NEEDLES else "")).encode())
    (root / ".gitignore").write_text("/target\n*.log\n.env\n")
    (root / ".env").write_text("KEY=made-up\n")
    subprocess.run(["git", "init", "-q", "-b", "main", root], check=True)
    whole.touch()
    os.sync()
    return root


def warm(root: Path) -> Path:
    """Brings a tree into the page cache, so that no figure is the disk's."""
    subprocess.run(["rg", "--hidden", "--glob=!.git", "--count", "matches nothing", root], stdout=subprocess.DEVNULL)
    return root


def trees(bench: Bench, largest: int = TREE_FILES) -> Iterator[tuple[int, str, Path]]:
    for files in bench.sizes(largest):
        yield files, f"{files:,} files", warm(tree(bench, files))


def line(label: object) -> bytes:
    return f"line {label}".ljust(LINE_BYTES - 1, ".").encode() + b"\n"


def log(path: Path, size: int, last: bytes) -> int:
    """Writes `size` bytes of lines that end with `last`, and returns their number."""
    block = b"".join(map(line, range(20_000)))
    with path.open("wb") as file:
        while room := size - len(last) - file.tell():
            file.write(block[:room])
        file.write(last)
        os.fsync(file.fileno())
    return size // LINE_BYTES
