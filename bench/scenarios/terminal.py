"""How soon the interactive terminal shows a key while four delegates stream."""

import os
import select
import subprocess
import termios
import threading
import time
from collections.abc import Iterator

from model import Reply, call, event, model, say
from report import Cost, Sample, typical
from world import Bench, check, peak_mb, since

DELEGATES = 4
# Nothing else on the screen is Cyrillic, and each of these is typed once.
KEYS = [chr(code) for code in range(0x410, 0x450)]


def wait_for(screen: int, text: str, seconds: float) -> bool:
    """Reads what is drawn until `text` is, and answers as a terminal would where the cursor is."""
    drawn, deadline = b"", time.monotonic() + seconds
    while text.encode() not in drawn:
        left = deadline - time.monotonic()
        if left <= 0 or not select.select([screen], [], [], left)[0]:
            return False
        more = os.read(screen, 1 << 16)
        os.write(screen, b"\x1b[1;1R" * more.count(b"\x1b[6n"))
        drawn += more
    return True


def press(screen: int, key: str, pid: int) -> Cost:
    # The pause of a fast typist; any shorter, and the keys could be taken for a paste.
    wait_for(screen, key, 0.03)
    began = time.perf_counter()
    os.write(screen, key.encode())
    check(wait_for(screen, key, 60), f"{key} was never shown")
    return Cost(since(began), peak_mb(pid))


def keystrokes(bench: Bench) -> Iterator[Sample]:
    streaming, typed = list[None](), threading.Event()

    def report() -> Iterator[bytes]:
        streaming.append(None)
        while not typed.wait(0.005):
            yield event({"content": "one more word "})
        yield from say("Reported.")

    def answer(request: bytes) -> Reply:
        if b"Fill the cache" in request:
            return say("Filled.")
        if b"Fan out" not in request:
            return report()
        if typed.is_set():
            return say(f"Answers:{request.count(b'Reported.')}")
        return call("Task", *({"agent": "explorer", "task": f"Survey part {part}"} for part in range(DELEGATES)))

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (40, 120))
    with bench.world() as world, model(world, answer):
        world.run("run", "Fill the cache")
        command = ["setsid", "--ctty", str(world.remit), "Fan out"]
        remit = subprocess.Popen(
            command, cwd=world.workspace, env=world.env, stdin=terminal, stdout=terminal, stderr=terminal
        )
        os.close(terminal)
        try:
            deadline = time.monotonic() + 60
            while len(streaming) < DELEGATES:
                wait_for(screen, KEYS[0], 0.05)
                check(time.monotonic() < deadline, "the delegates did not all start")
            costs = [press(screen, key, remit.pid) for key in KEYS]
            typed.set()
            check(wait_for(screen, f"Answers:{DELEGATES}", 60), "the delegates did not all report")
        finally:
            typed.set()
            remit.kill()
            remit.wait()
            os.close(screen)
    size = f"{DELEGATES} delegates at 200 deltas/s"
    yield Sample("A key in the terminal, median", size, typical(costs))
    yield Sample(f"A key in the terminal, slowest of {len(KEYS)}", size, max(costs))
