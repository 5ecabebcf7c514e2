"""What a model, or the code that it writes, can reach."""

import os
import shlex
import socket
import sys
from pathlib import Path

import pytest

from bcrew_adapters.workspace.commands import ShellRunner
from bcrew_adapters.workspace.repository import Repository
from bcrew_adapters.workspace.sandbox import Sandbox
from bcrew_adapters.workspace.tools import WorktreeTools
from bcrew_engine.builder.ports import ToolRefused
from bcrew_engine.builder.state import Build, BuildOptions
from builder.rig import (
    PYTEST,
    SUB,
    action,
    commit,
    design,
    files_in,
    git,
    is_gone,
    part,
    plan,
    writes,
)
from standins.bcrew import KEY
from standins.debates import until

PYTHON = shlex.quote(sys.executable)


def opened(repo, home):
    repository = Repository.around(repo, home)
    head, terms = repository.head(), BuildOptions(test_command="true")
    build = Build(id="R1", request="x", branch="bcrew/r1", base=head, head=head, terms=terms)
    worktree = repository.open_worktree(build)
    worktree.restore(head, head)
    return worktree


def runner(repo, home, *, sandboxed=False, **terms):
    worktree = opened(repo, home)
    sandbox = Sandbox(worktree.work, repo, repo / ".git", [home]) if sandboxed else None
    return ShellRunner(worktree, repo, BuildOptions(test_command="true", **terms), sandbox, [KEY])


def test_no_tool_leaves_the_worktree_or_shows_what_is_private(repo, home, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("hush")
    for name, target in {"door": outside, "link": outside / "file", "alias": ".env"}.items():
        (repo / name).symlink_to(target)
    (repo / "dangling").symlink_to(outside / "new")
    (repo / "loop").symlink_to("loop")
    private = (".env", "app/.env.local", ".ENV.prod", "forced.log", ".bcrew/knowledge.yaml")
    commit(repo, dict.fromkeys(private, "hush") | {".env.example": "KEY="})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    git(repo, "commit", "-qm", "Add a submodule")
    worktree = opened(repo, home)
    (worktree.root / "made.log").write_text("hush")
    tools, before = WorktreeTools(worktree), files_in(tmp_path)

    escapes = (
        "../x",
        "tests/../../x",
        str(outside / "file"),
        "~/x",
        "..\\x",
        "a\0b",
        "",
        "x" * 300,
    )
    links = ("door/file", "door/new/x", "link", "dangling", "alias", "loop", "loop/x")
    gits = (".git", ".git/hooks/pre-commit", ".GIT/config", "a/.git./x", ".g\u200cit/x", "module/x")
    for path in (*escapes, *links, *gits, *private, "made.log", "calc.py/x", "tests"):
        for use in (tools.read, tools.delete, lambda path: tools.write(path, "x")):
            with pytest.raises(ToolRefused):
                use(path)
    for path in (".gitignore", "tests/.gitattributes"):
        with pytest.raises(ToolRefused):
            tools.write(path, "")

    assert files_in(tmp_path) == before
    assert tools.paths("") == [".env.example", ".gitignore", "calc.py", "tests/test_calc.py"]
    assert tools.search("hush", "") == []


def test_a_write_keeps_the_file_mode_and_does_not_follow_a_hard_link(repo, home):
    worktree = opened(repo, home)
    (worktree.root / "run").hardlink_to(repo / "calc.py")
    (worktree.root / "run").chmod(0o755)
    WorktreeTools(worktree).write("run", "new")
    assert "def add" in (repo / "calc.py").read_text()
    assert os.access(worktree.root / "run", os.X_OK)


async def test_neither_dotenv_nor_hooks_nor_an_editable_install_affect_a_build(
    rig, tmp_path, monkeypatch
):
    repo = rig.repo
    (repo / "src").mkdir()
    git(repo, "mv", "calc.py", "src/calc.py")
    commit(repo, {".env": "BCREW_LANGUAGE=ko\nBCREW_TIMEOUT_S=bad\nDB=hush-hush-hush\n"})
    for name in ("pre-commit", "post-commit", "post-checkout", "reference-transaction"):
        (repo / ".git/hooks" / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/hooked\n")
        (repo / ".git/hooks" / name).chmod(0o755)
    # The user's own copy has the feature, so a test that imported it would pass at once.
    (repo / "src/calc.py").write_text(SUB)
    python = editable_environment(tmp_path, repo / "src")
    monkeypatch.setenv("PYTHONPATH", str(repo / "src"))
    monkeypatch.setenv("MY_COPY", KEY)
    nosy = "import os\nprint(open('.env').read(), sorted(os.environ.items()))\nraise ValueError\n"
    rig.script.next["planner"] = [plan("Add sub", paths=["src"])]
    rig.script.next["architect"] = [design("src")]
    rig.script.next["implementer"] = [
        {"actions": [action("read", ".env"), action("write", "../x")], "done": True},
        writes({"src/calc.py": nosy}),
        {
            "actions": [action("replace", "src/calc.py", SUB, old=nosy)],
            "done": True,
        },
    ]

    run = await rig.build("--no-sandbox", test=f"{python} -m pytest -q")

    assert (run.code, rig.on_branch("src/calc.py")) == (0, SUB)
    assert "There is no sandbox" in run.err
    assert part(rig.script.asked["implementer"][1], "steps").count("Refused") == 2
    assert "DB=[hidden]" in rig.sent()
    assert "hush" not in rig.sent()
    assert KEY not in rig.sent()
    assert not (tmp_path / "hooked").exists()


def editable_environment(folder, source):
    """A virtual environment with our packages and, as `pip install -e` leaves it, `source`."""
    packages = folder / f"venv/lib/python3.{sys.version_info.minor}/site-packages"
    packages.mkdir(parents=True)
    (packages / "project.pth").write_text(f"{Path(pytest.__file__).parents[1]}\n{source}\n")
    python = Path(sys.executable).resolve()
    (folder / "venv/pyvenv.cfg").write_text(f"home = {python.parent}\n")
    (folder / "venv/bin").mkdir()
    (folder / "venv/bin/python").symlink_to(python)
    return shlex.quote(str(folder / "venv/bin/python"))


async def test_an_import_that_still_reaches_the_checkout_stops_the_build(rig):
    reaches = f"import sys\nsys.path.insert(0, {str(rig.repo)!r})\nimport calc\n"
    commit(rig.repo, {"conftest.py": reaches})
    run = await rig.build("--no-sandbox", test=PYTEST)
    assert (run.code, rig.script.asked["qa"]) == (1, [])
    assert "calc.py from your checkout" in run.err


async def test_a_command_gets_no_keys(repo, home, monkeypatch):
    secret = {"OPENAI_API_KEY": "a", "GITHUB_TOKEN": "b", "COPY": f"x{KEY}", "VIRTUAL_ENV": "c"}
    for name, value in (secret | {"DB": "pg://u:p@h", "KEYBOARD": "kept"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", f"{repo}/.venv/bin:{os.environ['PATH']}")
    output = (await runner(repo, home).run("env")).output
    seen = dict(line.partition("=")[::2] for line in output.splitlines())
    assert not seen.keys() & {*secret, "DB", "BCREW_HOME"}
    assert seen["KEYBOARD"] == "kept"
    assert f"{repo}/.venv" not in seen["PATH"]


@pytest.mark.parametrize("sandboxed", [False, True])
async def test_no_dotenv_at_any_depth_shows_in_output(repo, home, request, sandboxed):
    if sandboxed:
        request.getfixturevalue("bubblewrap")
    text = 'DB_PASSWORD=hush-hush-1\nPIN=hush\nPEM="hush-line-1\nhush-line-2"\n'
    commit(repo, {"api/.env": text, "api/.env.example": "SHOWN=in-the-open"})
    commands = runner(repo, home, sandboxed=sandboxed)
    assert (await commands.set_up("sed s/1/3/ api/.env > tests/.env.local")).exit_code == 0
    run = await commands.run("grep -r . api tests")
    assert ("hush" in run.output, "in-the-open" in run.output, run.touched) == (False, True, ())
    assert ("DB_PASSWORD=[hidden]" in run.output) is not sandboxed


async def test_a_tests_name_is_kept_and_its_parameters_are_masked(repo, home):
    test = "import pytest\n@pytest.mark.parametrize('a', ['hush-hush', 'postgres'])\n"
    test += "def test_postgres_url(a): assert a == 'postgres'\n"
    commit(repo, {"tests/test_calc.py": test})
    (repo / "tests/.env").write_text("USER=postgres\nPASSWORD=hush-hush\n")
    assert (await runner(repo, home).run(PYTEST)).outcomes == {
        "tests/test_calc.py::test_postgres_url[[hidden]]": "failed",
        "tests/test_calc.py::test_postgres_url[[hidden]][again]": "passed",
    }


@pytest.mark.parametrize(
    "command", [f"{PYTEST} -xq -- tests", f"{Path(sys.executable).parent}/pytest --maxfail 1"]
)
async def test_pytest_does_not_stop_at_the_first_failure(repo, home, command):
    commit(repo, {"tests/test_calc.py": "def test_a(): assert 0\ndef test_b(): assert 0\n"})
    assert len((await runner(repo, home).run(command)).outcomes) == 2


def test_credentials_are_hidden_except_package_index_logins_during_set_up(repo, home, monkeypatch):
    monkeypatch.setenv("HOME", str(repo.parent))
    logins = {str(repo.parent / name) for name in (".npmrc", ".pgpass", ".pypirc")}
    for login in logins:
        Path(login).touch()
    sandbox = runner(repo, home, sandboxed=True).sandbox
    sandbox.work.blank.parent.mkdir(parents=True, exist_ok=True)
    for setting_up, shown in ((False, []), (True, [".npmrc"])):
        mounts = sandbox.around("true", {}, [], setting_up=setting_up, network=False)
        assert [Path(it).name for it in logins - set(mounts)] == shown


async def test_a_command_is_ended_with_its_children_and_its_output_is_bounded(repo, home):
    commands = runner(repo, home)
    left = await commands.run("yes | head -c 3000000; sleep 100 & echo $!")
    assert left.exit_code == 0
    assert len(left.output) <= 200_000
    late = await runner(repo, home, timeout_s=1).run("sleep 100 & echo $!; wait")
    assert late.exit_code is None
    await until(lambda: all(is_gone(int(it.output.split()[-1])) for it in (left, late)), 30)


async def test_only_what_the_set_up_and_baseline_made_survives_a_run(repo, home):
    commands = runner(repo, home)
    worktree, head = commands.worktree, git(repo, "rev-parse", "HEAD")
    await commands.set_up("mkdir -p .venv/__pycache__; touch .venv/pyvenv.cfg 'odd [name]'")
    await commands.baseline("touch coverage.xml; echo >> .gitignore")
    quiet = await commands.run("date > coverage.xml; touch x.log .venv/__pycache__/planted.pyc")
    assert quiet.touched == ()
    loud = await commands.run("rm calc.py; touch new; echo 'gitdir: /nowhere' > .git")
    assert loud.touched == ("calc.py", "new")
    worktree.restore(head, head)
    left = {file.name for file in worktree.root.rglob("*") if file.is_file()}
    assert left - {".git", ".gitignore", "calc.py", "test_calc.py"} == {
        "coverage.xml",
        "odd [name]",
        "pyvenv.cfg",
    }
    assert worktree.changes(head, worktree.snapshot()) == []
    assert (await commands.run("touch .venv/evil.pth")).touched == (".venv/",)
    assert commands.readiness == "bare"


async def test_the_sandbox_hides_the_users_files_and_keeps_writes_in(repo, home, bubblewrap):
    (repo / "untracked").write_text("hush")
    git(repo, "config", "remote.origin.url", "hush")
    commands = runner(repo, home, sandboxed=True)
    (home / "config.json").write_text("hush")
    checkout, before = shlex.quote(str(repo)), files_in(repo)
    run = await commands.run(
        f"cat {checkout}/untracked {checkout}/.git/config {home}/config.json; "
        f"touch {checkout}/x {checkout}/.git/hooks/x {home}/x ../x; echo > .git; "
        "touch inside; git log --format=%s"
    )
    assert "hush" not in run.output
    assert run.output.endswith("Add files")
    assert run.touched == ("inside",)
    assert files_in(repo) == before
    assert not list(home.rglob("x"))

    with socket.create_server(("127.0.0.1", 0)) as server:
        dial = f'{PYTHON} -c "import socket; socket.create_connection({server.getsockname()})"'
        assert (await commands.run(dial)).exit_code == 1
        assert (await commands.set_up(dial)).exit_code == 0
        assert (await runner(repo, home, sandboxed=True, network=True).run(dial)).exit_code == 0
