"""A package that the agreed plan names is installed, and recorded in the manifest."""

import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest

from bcrew_adapters.workspace.detection import installation
from bcrew_engine.builder import gates
from bcrew_engine.builder.ports import FileChange, ToolRefused
from bcrew_engine.errors import InvalidReply
from builder.rig import CALC, commit, design, git, plan, read_plan, writes

USES_IT = CALC + "\n\ndef sub(a, b):\n    from minus import minus\n    return minus(a, b)\n"
PROJECT = '[project]\nname = "calc"\ndependencies = []\n'
UV_ADD = "env -u UV_INDEX -u UV_DEFAULT_INDEX uv add -q --frozen"


@pytest.fixture
def wheels(rig, monkeypatch):
    """A folder of packages in place of a registry."""
    if not (uv := shutil.which("uv")):
        pytest.skip("uv is not installed")
    # The sandbox shows the folders on PATH, but not one that a link there leads to.
    monkeypatch.setenv("PATH", str(Path(uv).resolve().parent), prepend=":")
    codes = {"minus": "def minus(a, b): return a - b", "rude": ""}
    (rig.repo / "wheels").mkdir()
    for name, code in codes.items():
        with ZipFile(rig.repo / f"wheels/{name}-1-py3-none-any.whl", "w") as wheel:
            info = f"{name}-1.dist-info"
            wheel.writestr(f"{name}.py", code)
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
    polite = "from importlib.util import find_spec\ndef test_it(): assert not find_spec('rude')\n"
    commit(rig.repo, {"tests/test_polite.py": polite})
    monkeypatch.setenv("UV_FIND_LINKS", "wheels")
    monkeypatch.setenv("UV_OFFLINE", "1")


def needing(*packages):
    return plan("Add sub") | {"packages": packages}


async def test_a_package_is_installed_once_the_user_has_agreed_to_it(rig, wheels):
    script = rig.script
    commit(rig.repo, {"requirements.txt": "# None yet"})
    script.next["planner"] = [None, needing("minus")]
    script.next["implementer"] = [
        writes({}, blocked="minus is missing."),
        writes({"calc.py": USES_IT}),
    ]

    unasked = await rig.build("--setup-command", "", test="python3 quick_runner.py")
    assert (unasked.code, rig.subjects()) == (2, [])
    assert "any lock file\n- minus" in unasked.err

    run = await rig.bcrew("build", "resume", "--yes")
    assert (run.code, rig.subjects()) == (0, ["Add sub", "Depend on minus"])
    assert rig.on_branch("requirements.txt") == "# None yet\nminus\n"
    changed = git(rig.repo, "diff", "--name-only", "main", rig.state["branch"])
    assert changed.split() == ["calc.py", "requirements.txt", "tests/test_sub.py"]


async def test_the_implementer_cannot_change_which_packages_are_installed(rig, wheels):
    script, files = rig.script, ["calc.py", "requirements.txt", "uv.lock"]
    script.next["planner"] = [needing("minus") | {"paths": files}]
    script.next["architect"] = [design(*files)]
    script.next["implementer"] = [
        writes({"calc.py": USES_IT, "requirements.txt": "rude\n", "uv.lock": ""})
    ]

    run = await rig.build("--setup-command", "", test="python3 quick_runner.py")

    assert (run.code, rig.on_branch("requirements.txt")) == (0, "minus\n")
    assert "changed requirements.txt, uv.lock" in rig.failures()[0]


async def test_the_users_own_index_is_not_written_into_the_manifest(rig, wheels, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://127.0.0.1:9/simple")
    monkeypatch.setenv("UV_NO_SYNC", "1")
    commit(rig.repo, {"pyproject.toml": f'{PROJECT}version = "1"\n'})
    rig.script.next["planner"] = [needing("minus")]
    run = await rig.build("--setup-command", "", test="python3 quick_runner.py")
    assert (run.code, rig.subjects()) == (0, ["Add sub", "Depend on minus"])
    assert "127.0.0.1" not in rig.on_branch("pyproject.toml")


async def test_a_package_that_breaks_an_old_test_is_taken_out_again(rig, wheels):
    rig.script.next["planner"] = [needing("rude")]
    run = await rig.build(test="python3 quick_runner.py")
    assert (run.code, rig.subjects()) == (0, ["Add sub"])
    assert "could not be added: rude. These tests passed before" in run.err


@pytest.mark.parametrize(
    "name",
    [
        *["-e", "--index-url=x", "a b", "a;b", "$(a)", "`a`", "a'b", "./a", "../a", "/a", "a/../b"],
        *["https://a.example/b", "a@file:b", "a@..", "a@npm:b", "git+ssh"],
    ],
)
def test_a_package_is_never_an_option_a_command_a_path_or_an_address(name):
    with pytest.raises(InvalidReply, match="a package is a name"):
        read_plan(needing(name))


@pytest.mark.parametrize(
    ("files", "package", "record", "changed"),
    [
        (
            "pyproject.toml uv.lock",
            "a[b]>=2",
            f"{UV_ADD} 'a[b]>=2' && uv lock -q",
            "pyproject.toml uv.lock",
        ),
        ("pyproject.toml", "a", f"{UV_ADD} a", "pyproject.toml"),
        ("package.json", "@a/b@^1.2", "npm install --ignore-scripts '@a/b@^1.2'", "package.json"),
        ("package.json yarn.lock", "a", "yarn add a", "package.json yarn.lock"),
        ("Cargo.toml Cargo.lock", "a@1", "cargo add a@1", "Cargo.toml Cargo.lock"),
        ("go.mod", "a.example/b@v1", "go get a.example/b@v1", "go.mod go.sum"),
    ],
)
def test_the_repositorys_own_package_manager_is_used(files, package, record, changed, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: "/bin/uv")
    found = installation(read_plan(needing(package)).packages, files.split(), lambda _: PROJECT)
    assert (found.record, found.files) == (record, tuple(changed.split()))


@pytest.mark.parametrize(
    ("files", "package"),
    [
        ("package.json", "someone/repository"),
        ("package.json", "a.tgz"),
        ("requirements.txt", "vendor/a"),
        ("requirements.txt", "a-1.whl"),
        ("pyproject.toml poetry.lock", "a"),
        ("setup.py", "a"),
        ("Makefile", "a"),
    ],
)
def test_a_package_that_the_repository_cannot_take_is_refused(files, package):
    with pytest.raises(ToolRefused):
        installation([package], files.split(), lambda _: "")


@pytest.mark.parametrize(
    ("path", "before", "added", "meddled"),
    [
        ("package.json", "{}", '{"devDependencies": {"a": "1"}}', '{"scripts": {"test": "true"}}'),
        ("pyproject.toml", PROJECT, PROJECT.replace("[]", '["a"]'), PROJECT + "[tool.pytest]"),
    ],
)
def test_adding_a_package_may_change_nothing_else_in_a_manifest(path, before, added, meddled):
    gates.check_only_dependencies_changed([FileChange(path, before, added)])
    with pytest.raises(gates.GateFailed, match="manifest_changed"):
        gates.check_only_dependencies_changed([FileChange(path, before, meddled)])
