import asyncio
import os

import pytest

from remit_host import Remit


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    return tmp_path_factory.mktemp("compiled")


@pytest.fixture
def env(tmp_path, compiled):
    """A home of its own, but for the compiled adapters."""
    (tmp_path / "home").mkdir()
    return {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(compiled)}


@pytest.fixture
def start(env):
    return lambda **more: Remit(os.environ["REMIT"], env | more)


@pytest.fixture
async def remit(start):
    async with start() as remit:
        yield remit


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def said(request, role):
    return [str(message["content"]) for message in request["messages"] if message["role"] == role]


async def last_result(model):
    return said((await model.requests())[-1], "tool")[-1]
