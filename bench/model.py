"""A scripted model on loopback that speaks Chat Completions. It parses no request, so it adds little to a timing."""

import itertools
import json
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from world import Json, World

Reply = Iterable[bytes]
CALL_IDS = itertools.count()


def event(delta: Json, finish: str | None = None) -> bytes:
    text = f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': finish}]})}\n\n"
    return (text + ("data: [DONE]\n\n" if finish else "")).encode()


def say(text: str) -> Reply:
    return [event({"content": text}, "stop")]


def call(tool: str, *each: Json) -> Reply:
    """Calls `tool` once with each of these arguments."""
    calls = [
        {"index": index, "id": f"call_{next(CALL_IDS)}", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        for index, arguments in enumerate(each)
    ]
    return [event({"tool_calls": calls}, "tool_calls")]


def certify(folder: Path) -> ssl.SSLContext:
    """A context for a server on loopback, whose certificate is left in `folder`."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem"
    subject = "-subj /CN=bench -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(f"{command} {subject}".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    return context


@contextmanager
def model(
    world: World, answer: Callable[[bytes], Reply], tls: bool = False, more: Json | None = None
) -> Iterator[None]:
    """Makes `answer`, which is given each request's body, the model of `world`. `more` joins its config."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            # Remit does not wait to close its connections when it exits.
            with suppress(ConnectionError, ssl.SSLError):
                super().handle()

        def do_POST(self) -> None:
            reply = answer(self.rfile.read(int(self.headers["content-length"])))
            self.wfile.write(
                b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
            )
            for piece in reply:
                last = b"0\r\n\r\n" if piece.endswith(b"[DONE]\n\n") else b""
                self.wfile.write(b"%x\r\n%s\r\n%s" % (len(piece), piece, last))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        provider: Json = {"adapter": "openai-chat", "models": {"model": {"context-window": 200_000}}}
        provider["base-url"] = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/v1"
        if tls:
            server.socket = certify(world.state).wrap_socket(server.socket, server_side=True)
            provider["ca-file"] = "ca.pem"
        world.configure({"model": "bench/model", "providers": {"bench": provider}, **(more or {})})
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield
        finally:
            server.shutdown()
