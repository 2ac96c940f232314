"""The servers that the projects use, all on loopback: a mirror for each package manager, and PostgreSQL."""

import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def put(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if path.read_bytes().startswith(b"#!"):
        path.chmod(0o755)


def archive(folder: Path, name: str) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.add(folder, name, filter=lambda entry: None if "node_modules" in entry.name else entry)
    return packed.getvalue()


def python_index(root: Path, wheels: Path) -> None:
    for wheel in wheels.iterdir():
        folder = root / wheel.name.split("-")[0]
        put(folder / wheel.name, wheel.read_bytes())
        put(folder / "index.html", f'<!DOCTYPE html><a href="{wheel.name}">{wheel.name}</a>')


def npm_registry(root: Path, url: str, installed: Path) -> None:
    versions: dict[str, dict[str, object]] = {}
    for place in filter(None, json.loads((installed / "package-lock.json").read_text())["packages"]):
        about = json.loads((installed / place / "package.json").read_text())
        packed, file = archive(installed / place, "package"), f"-/{about['name']}-{about['version']}.tgz"
        put(root / file, packed)
        about["dist"] = {"tarball": f"{url}/{file}", "shasum": hashlib.sha1(packed).hexdigest()}
        versions.setdefault(about["name"], {})[about["version"]] = about
    for name, known in versions.items():
        put(root / name, json.dumps({"name": name, "dist-tags": {"latest": max(known)}, "versions": known}))


def cargo_registry(root: Path, url: str) -> None:
    put(root / "source/Cargo.toml", '[package]\nname = "tiny"\nversion = "1.0.0"\nedition = "2021"\n')
    put(root / "source/src/lib.rs", "pub const ANSWER: u8 = 42;\n")
    packed = archive(root / "source", "tiny-1.0.0")
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(packed).hexdigest()}
    put(root / "tiny.tgz", packed)
    put(root / "ti/ny/tiny", json.dumps(entry))
    put(root / "config.json", json.dumps({"dl": f"{url}/{{crate}}.tgz"}))


def go_proxy(root: Path) -> None:
    folder, module = root / "example.com/tiny/@v", "module example.com/tiny\n"
    put(folder / "list", "v1.0.0\n")
    put(folder / "v1.0.0.info", '{"Version": "v1.0.0"}')
    put(folder / "v1.0.0.mod", module)
    with zipfile.ZipFile(folder / "v1.0.0.zip", "w") as packed:
        packed.writestr("example.com/tiny@v1.0.0/go.mod", module)
        packed.writestr("example.com/tiny@v1.0.0/tiny.go", "package tiny\n\nconst Answer = 42\n")


def git_repository(root: Path) -> None:
    """It serves as a submodule, and as a repository of hooks."""
    put(root / ".pre-commit-hooks.yaml", "- {id: stamp, name: stamp, entry: check, language: script}\n")
    put(root / "check", '#!/bin/sh\n! grep -l FORBIDDEN "$@"\n')
    commit = "git -c user.name=Library -c user.email=library@example.com commit -qm first"
    script = f"git init -qb main; git add .; {commit}; git tag v1; git update-server-info"
    subprocess.run(["bash", "-ec", script], cwd=root, check=True)


@contextmanager
def mirrors(root: Path, tools: Path) -> Iterator[str]:
    """Yields their host and port."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(root)))
    place = f"127.0.0.1:{server.server_port}"
    python_index(root / "python", tools / "wheels")
    npm_registry(root / "npm", f"http://{place}/npm", tools / "packages")
    cargo_registry(root / "cargo", f"http://{place}/cargo")
    go_proxy(root / "go")
    git_repository(root / "library")
    (root / "maven").symlink_to("/usr/share/maven-repo")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield place
    finally:
        server.shutdown()


@contextmanager
def postgres(folder: Path) -> Iterator[int]:
    """Yields its port."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    with socket.create_server(("127.0.0.1", 0)) as trial:
        port: int = trial.getsockname()[1]
    folder.mkdir()
    # It refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)
    run = partial(subprocess.run, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
    run([programs / "initdb", "--no-sync", "--auth=trust", "--username=app", "data"])
    options = f"-p {port} -h 127.0.0.1 -k ''"
    run([programs / "pg_ctl", "-D", "data", "-l", "log", "-o", options, "start"])
    try:
        yield port
    finally:
        run([programs / "pg_ctl", "-D", "data", "-m", "immediate", "stop"])
