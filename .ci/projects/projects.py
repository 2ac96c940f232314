"""The projects. In their text, MIRROR stands for the host and port of the mirrors."""

import json
from typing import NamedTuple


class Project(NamedTuple):
    files: dict[str, str]
    """Committed before the work begins."""
    install: str
    change: str
    """Makes the test pass."""
    test: str
    """Builds, too."""
    prepared: str = "true"
    """What the user has done beforehand."""
    is_online: bool = True


TOKEN = "decoy-5c1e"

HOME = {
    ".gitconfig": '[user]\nname = Tester\nemail = home@example.com\n[includeIf "gitdir:work/"]\npath = work.inc\n',
    "work.inc": f"[user]\nemail = work@example.com\n[github]\ntoken = {TOKEN}\n",
    ".npmrc": f"registry=http://MIRROR/npm/\n//MIRROR/npm/:_authToken={TOKEN}\n",
    ".config/pip/pip.conf": f"[global]\nindex-url = http://me:{TOKEN}@MIRROR/python\n",
    ".config/uv/uv.toml": f'[[index]]\nurl = "http://me:{TOKEN}@MIRROR/python"\ndefault = true\n',
    ".config/go/env": "GOPROXY=http://MIRROR/go\nGOSUMDB=off\n",
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\n'
    f'registry = "sparse+http://MIRROR/cargo/"\n[registry]\ntoken = "{TOKEN}"\n',
    ".m2/settings.xml": f"<settings><servers><server><id>other</id><password>{TOKEN}</password></server></servers>"
    "<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>http://MIRROR/maven</url></mirror></mirrors></settings>",
}

PYTHON = {
    "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    '[project]\nname = "sample"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["iniconfig"]\n'
    'scripts = {sample = "sample:main"}\n',
    "src/sample.py": "import iniconfig\nANSWER = 0\ndef main(): assert ANSWER == 42\n",
    ".gitignore": ".venv/\n*.egg-info/\n__pycache__/\n",
}
FIX_PYTHON = "sed -i 's/= 0/= 42/' src/sample.py"


def node(range_: str, more: dict[str, str]) -> dict[str, str]:
    app = {"name": "app", "version": "1.0.0", "dependencies": {"lib": range_, "is-number": "7.0.0"}}
    return {
        "packages/app/package.json": json.dumps({**app, "scripts": {"test": "node test.js"}}),
        "packages/app/test.js": "require('assert')(require('is-number')(1) && require('lib') === 42)\n",
        "packages/lib/package.json": '{"name": "lib", "version": "1.0.0"}',
        "packages/lib/index.js": "module.exports = 0\n",
        ".gitignore": "node_modules/\n",
        **more,
    }


FIX_NODE = "echo 'module.exports = 42' > packages/lib/index.js"

POM = """<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>sample</artifactId><version>1</version>
<properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
</dependencies><build><plugins>PLUGINS</plugins></build></project>"""

GRADLE = """plugins { id 'java' }
repositories { maven { url = 'http://MIRROR/maven'; allowInsecureProtocol = true } }
dependencies { testImplementation 'junit:junit:4.x' }
"""
JAVA_TEST = {
    "src/test/java/ATest.java": "public class ATest { @org.junit.Test public void it() throws Exception {\n"
    'java.io.File.createTempFile("trial", null).delete(); org.junit.Assert.assertEquals(42, 0); } }\n'
}
FIX_JAVA = "sed -i 's/42, 0/42, 42/' src/test/java/ATest.java"

HUSKY = {
    "name": "sample",
    "scripts": {"prepare": "husky"},
    "devDependencies": {"husky": "9.1.7", "lint-staged": "15.5.2"},
    "lint-staged": {"*.txt": "sed -i s/untidy/tidy/"},
}


def all_projects(maven_plugins: dict[str, str]) -> dict[str, Project]:
    plugin = "<plugin><artifactId>{}</artifactId><version>{}</version></plugin>"
    plugins = "".join(plugin.format(*named) for named in maven_plugins.items())
    return {
        "pip": Project(PYTHON, "python3 -m venv .venv && .venv/bin/pip install -e .", FIX_PYTHON, ".venv/bin/sample"),
        "uv": Project(PYTHON, "uv sync", FIX_PYTHON, "uv run sample"),
        "npm": Project(
            node("*", {"package.json": '{"name": "top", "workspaces": ["packages/*"]}'}),
            "npm install",
            FIX_NODE,
            "npm test -w app",
        ),
        "pnpm": Project(
            node("workspace:*", {"package.json": "{}", "pnpm-workspace.yaml": "packages: [packages/*]\n"}),
            "pnpm install",
            FIX_NODE,
            # Adding a package fails if the store is not where it was.
            "pnpm --filter app add is-number@7.0.0 && pnpm --filter app test",
        ),
        "cargo": Project(
            {
                "Cargo.toml": '[package]\nname = "sample"\nedition = "2021"\n[dependencies]\ntiny = "1"\n[workspace]\n',
                "src/lib.rs": "#[test]\nfn it() { assert_eq!(tiny::ANSWER, 0) }\n",
                ".gitignore": "/target\n",
            },
            "cargo fetch",
            "sed -i 's/, 0/, 42/' src/lib.rs",
            "cargo test --lib",
        ),
        "go": Project(
            {
                "go.mod": "module sample\n\ngo 1.19\n",
                "a_test.go": 'package sample\nimport ("testing"; "example.com/tiny")\n'
                "func TestIt(t *testing.T) { if tiny.Answer != 0 { t.Fail() } }\n",
            },
            "go get example.com/tiny@v1.0.0",
            "sed -i 's/!= 0/!= 42/' a_test.go",
            "go test -vet=off",
        ),
        "maven": Project(
            {"pom.xml": POM.replace("PLUGINS", plugins), ".gitignore": "/target\n", **JAVA_TEST},
            "mvn -B -q compile",
            FIX_JAVA,
            "mvn -B -q test",
        ),
        "gradle": Project(
            {"build.gradle": GRADLE, ".gitignore": "/build\n/.gradle\n", **JAVA_TEST},
            "gradle --no-daemon -q compileTestJava",
            FIX_JAVA,
            "gradle --no-daemon -q test",
        ),
        "pre-commit": Project(
            {
                ".pre-commit-config.yaml": "repos:\n- {repo: 'http://MIRROR/library/.git', rev: v1, "
                "hooks: [{id: stamp, files: txt$}]}\n",
                "a.txt": "FORBIDDEN\n",
            },
            "echo FORBIDDEN too >> a.txt && ! git commit -qam bad",
            "echo fine > a.txt",
            "pre-commit run --all-files",
            prepared="pre-commit install --install-hooks",
            is_online=False,
        ),
        "husky": Project(
            {
                "package.json": json.dumps(HUSKY),
                ".husky/pre-commit": "npx lint-staged\n",
                ".gitignore": "node_modules/\n",
                "partly.txt": "one\n",
            },
            "npm install",
            "echo untidy > a.txt; echo untidy >> partly.txt; git add -A; echo unstaged >> partly.txt; git commit -m hook",
            "test $(git show HEAD:a.txt) = tidy && grep unstaged partly.txt",
            prepared="git config core.hooksPath .husky/_",
        ),
        "git-lfs": Project(
            {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"},
            "rm old.bin && git checkout old.bin",
            "seq 9000 > new.bin",
            "test $(cat old.bin new.bin | wc -l) = 17000",
            prepared="git lfs install; seq 8000 > old.bin; git add .; git commit -qm large",
            is_online=False,
        ),
        "submodule": Project(
            {"a.txt": "FORBIDDEN\n"},
            "git submodule status && git -C library log && git status",
            "echo fine > a.txt",
            "library/check a.txt",
            prepared="git submodule -q add http://MIRROR/library/.git library; git commit -qm library",
            is_online=False,
        ),
        "postgres": Project(
            {"query.sql": "select 6 * 6;\n"},
            'psql "$DATABASE_URL" -c "create temporary table trial (id int)"',
            "echo 'select 6 * 7;' > query.sql",
            'test $(psql "$DATABASE_URL" -Atf query.sql) = 42',
        ),
    }
