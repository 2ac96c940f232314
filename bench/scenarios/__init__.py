"""The groups of scenarios. Each yields its figures, and raises if the work behind one was not done."""

from collections.abc import Callable, Iterator

from report import Sample
from world import Bench

from . import confinement, drafts, exec, files, interfaces, large, search, sessions, shell, start, terminal

GROUPS: dict[str, Callable[[Bench], Iterator[Sample]]] = {
    "start": start.starts,
    "search": search.searches,
    "shell": shell.commands,
    "large": large.beside_plain_tools,
    "confinement": confinement.beside_bash,
    "drafts": drafts.beside_worktrees,
    "exec": exec.beside_peers,
    "files": files.large_files,
    "sessions": sessions.long_sessions,
    "terminal": terminal.keystrokes,
    "protocols": interfaces.protocols,
    "library": interfaces.library,
}
