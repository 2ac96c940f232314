"""Each package, installed outside the checkout."""

import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from conftest import CLONE, REMIT, run

NPM = ["npm", "install", "--no-audit", "--no-fund"]
FIRST_WORDS = {"python": "Done. ['hi.txt']\n", "typescript": "Done. [ 'hi.txt' ]\n"}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("strip", "-o", folder / "remit", REMIT)
    run(CLONE / "packaging/package", "--binary", folder / "remit", "--out", folder)
    yield lambda suffix: next(folder.glob(f"*{suffix}"))
    shutil.rmtree(folder)


@pytest.fixture
def git_url():
    """Of the last commit."""
    return f"git+file://{CLONE}", run("git", "rev-parse", "HEAD", cwd=CLONE).stdout.strip()


def as_a_user(folder, *command, path=""):
    (folder / "work").mkdir(exist_ok=True)
    return run(*command, cwd=folder / "work", env={"PATH": f"{path}/usr/bin:/bin", "HOME": str(folder)}).stdout


def runs_the_demo(folder, binary):
    assert '"status":"completed"' in as_a_user(folder, binary, "demo", "--json").splitlines()[-1]


def pip_install(folder, package):
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    run(sys.executable, "-Im", "pip", "--python", folder / "venv/bin/python", "install", "--no-compile", package)


def runs_the_python_example(folder, path=""):
    example = shutil.copy(CLONE / "sdk/python/examples/first.py", folder)
    assert as_a_user(folder, folder / "venv/bin/python", example, path=path) == FIRST_WORDS["python"]


def runs_the_typescript_example(folder, path=""):
    """Compiled against the types in the package."""
    tools = CLONE / "sdk/typescript/node_modules"
    shutil.copy(CLONE / "sdk/typescript/examples/first.ts", folder / "first.mts")
    flags = [
        "--strict",
        "--module",
        "nodenext",
        "--target",
        "es2022",
        "--types",
        "node",
        "--typeRoots",
        tools / "@types",
    ]
    run(tools / ".bin/tsc", *flags, "first.mts", cwd=folder)
    assert as_a_user(folder, shutil.which("node"), folder / "first.mjs", path=path) == FIRST_WORDS["typescript"]


def test_the_tarball(packages, tmp_path):
    run("tar", "-xzf", packages(".tar.gz"), "--strip-components", "1", cwd=tmp_path)
    runs_the_demo(tmp_path, tmp_path / "remit")


def test_the_wheel(packages, tmp_path):
    assert "manylinux" in packages(".whl").name
    pip_install(tmp_path, packages(".whl"))
    runs_the_demo(tmp_path, tmp_path / "venv/bin/remit")
    runs_the_python_example(tmp_path)


def test_the_npm_package(packages, tmp_path):
    run(*NPM, "--prefix", tmp_path, packages(".tgz"))
    runs_the_demo(tmp_path, tmp_path / "node_modules/.bin/remit")
    runs_the_typescript_example(tmp_path)


@pytest.mark.parametrize("apparmor", ["3.0", "4.0"])
def test_the_deb_adds_its_profile_only_where_apparmor_understands_it(packages, tmp_path, apparmor):
    run("apt-get", "install", "--simulate", packages(".deb"))
    profiles = tmp_path / "etc/apparmor.d"
    (profiles / "abi").mkdir(parents=True)
    (profiles / "abi" / apparmor).touch()
    dpkg = ["dpkg", f"--root={tmp_path}", f"--log={tmp_path}/log", "--force-script-chrootless,depends,not-root"]
    run(*dpkg, "--install", packages(".deb"))
    runs_the_demo(tmp_path, tmp_path / "usr/bin/remit")
    if apparmor == "4.0":
        assert 'profile remit "/usr/bin/remit"' in (profiles / "remit-host").read_text()
        run(*dpkg, "--remove", "remit-host")
    assert os.listdir(profiles) == ["abi"]


def test_the_python_sdk_from_git(git_url, tmp_path):
    pip_install(tmp_path, "{}@{}#subdirectory=sdk/python".format(*git_url))
    runs_the_python_example(tmp_path, path=f"{Path(REMIT).parent}:")


def test_the_typescript_sdk_from_git(git_url, tmp_path):
    run(*NPM, "--prefix", tmp_path, "{}#{}".format(*git_url))
    runs_the_typescript_example(tmp_path, path=f"{Path(REMIT).parent}:")


def test_all_have_one_version():
    version = run(REMIT, "--version").stdout.split()[1]
    assert tomllib.loads((CLONE / "sdk/python/pyproject.toml").read_text())["project"]["version"] == version
    for manifest in ["package.json", "sdk/typescript/package.json"]:
        assert f'"version": "{version}"' in (CLONE / manifest).read_text()


@pytest.mark.parametrize("file", ["python/examples/first.py", "typescript/examples/first.ts"])
def test_a_first_example_is_short_and_is_the_one_in_the_docs(file):
    example = (CLONE / "sdk" / file).read_text()
    assert len(example.splitlines()) <= 15 and example in (CLONE / "docs/sdk.md").read_text()
