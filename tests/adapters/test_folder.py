"""What a user's folder shows to a model, and what it never does."""

import os
import subprocess
from pathlib import Path

import pytest

from bcrew_adapters.workspace import folder as folder_module
from bcrew_adapters.workspace.folder import Folder
from bcrew_adapters.workspace.visibility import may_send
from bcrew_engine.builder.ports import Hit, ToolRefused
from bcrew_engine.errors import BadInput

HIDDEN = [
    *(".env", ".env.local", ".ENV", ".envrc", ".env_old", "src/.env.example", "deploy/prod.env"),
    *("debug.log", "build/out.txt", "src/local.py", ".bcrew/state.json", ":odd.log"),
]
SHOWN = [".gitignore", "kept.log", "src/.gitignore", "src/app.py", "src/environment.py"]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def git(root, *arguments):
    subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True)


@pytest.fixture(params=["plain", "repository", "subfolder"])
def project(request, tmp_path):
    root = write(tmp_path / "outer" / "project", dict.fromkeys(HIDDEN, "hush"))
    write(root, dict.fromkeys(SHOWN, "open\n"))
    write(root, {".gitignore": "*.log\n!kept.log\n/build/\n", "src/.gitignore": "local.py\n"})
    write(tmp_path, {"outside/secret.txt": "hush"})
    (root / "link.txt").symlink_to(tmp_path / "outside/secret.txt")
    (root / "linked").symlink_to(tmp_path / "outside")
    (root / "alias").symlink_to(".env")
    os.mkfifo(root / "pipe")
    if request.param != "plain":
        top = root if request.param == "repository" else root.parent
        git(top, "init")
        git(top, "add", "--force", ".")
    return root


def test_hidden_files_are_never_listed_searched_read_or_taken(project):
    not_text = {"logo.png": b"\0hush", "old.txt": b"hush \xe9 x", "big.txt": "hush " * 300_000}
    folder = Folder([write(project, not_text)], "hush open")
    assert folder.paths("") == SHOWN
    assert folder.search("hush", "") == []
    assert {it.name for it in folder.best_passages()} == set(SHOWN)
    links = ["link.txt", "linked/secret.txt", "alias", "pipe"]
    beyond = ["../../outside/secret.txt", str(project / "src/app.py"), ".git/config", "a\0"]
    for path in [*HIDDEN, *not_text, *links, *beyond]:
        with pytest.raises(ToolRefused):
            folder.read(path)


def test_may_send_agrees_for_files_and_folders(project):
    for path in [*SHOWN, "src", ".", project, project / "src/app.py"]:
        assert may_send(project, Path(path)), path
    outside = project.parents[1] / "outside"
    others = ["build", "link.txt", "linked", "linked/secret.txt", "alias", "pipe", ".git", "a\0"]
    for path in [*HIDDEN, *others, "missing", "..", "src/../../../outside", outside]:
        assert not may_send(project, Path(path)), path


def test_a_subfolder_keeps_the_rules_above_it(project):
    write(project, {"src/trace.log": "hush"})
    assert Folder([project / "src"]).paths("") == [".gitignore", "app.py", "environment.py"]
    assert not may_send(project / "src", Path("trace.log"))


def test_a_nested_repositorys_own_lists_and_the_users_are_obeyed(tmp_path, monkeypatch):
    root = write(tmp_path / "all", {f"one/{it}.txt": "text" for it in "abcd"} | {"b.txt": "text"})
    git(root / "one", "init")
    write(root, {"one/.git/info/exclude": "b.txt", ".gitignore": "c.txt"})
    write(tmp_path, {"config/git/ignore": "d.txt"})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    assert Folder([root]).paths("") == [".gitignore", "b.txt", "one/a.txt"]
    assert [it for it in "abcd" if may_send(root, Path(f"one/{it}.txt"))] == ["a"]


def test_a_repositorys_config_runs_no_command(tmp_path):
    root = write(tmp_path / "repo", {"a.txt": "text", ".gitattributes": "* filter=x diff=x"})
    git(root, "init")
    git(root, "add", ".")
    mark = tmp_path / "ran"
    for key in ("core.fsmonitor", "core.pager", "filter.x.clean", "diff.x.textconv"):
        git(root, "config", key, f"touch {mark}; true")
    folder = Folder([root], "text")
    assert folder.search("TEXT", "") == [Hit("a.txt", 1, "text")]
    assert may_send(root, Path("a.txt"))
    assert not mark.exists()
    git(root, "status")
    assert mark.exists()


def test_few_passages_are_taken_with_the_best_first_and_its_true_line(tmp_path):
    files = {f"a/{n}.py": f"orders_{n} = load()\n" * 60 for n in range(300)}
    lines = ["x = 1 \f"] * 700 + ["    refundWindowDays = 14"] + ["y = 2"] * 300
    root = write(tmp_path / "shop", files | {"z/deep/policy.py": "\r\n".join(lines)})
    passages = Folder([root], "How long is the refund window for orders?").best_passages()
    best = passages[0]
    assert (len(passages), best.name, best.kind) == (48, "z/deep/policy.py", "code")
    assert best.text.split("\n")[701 - best.first_line] == "    refundWindowDays = 14"


def test_several_folders_are_named_from_their_parent_whose_other_files_stay_hidden(tmp_path):
    root = write(tmp_path / "all", {"api/a.py": "a", "web/a.py": "b", "other/a.py": "c"})
    folder = Folder([root / "api", root / "web"])
    assert folder.paths("") == ["api/a.py", "web/a.py"]
    with pytest.raises(ToolRefused):
        folder.read("other/a.py")


def test_the_deepest_files_are_left_out_of_too_many(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_module, "MAX_FILES", 2)
    folder = Folder([write(tmp_path / "all", {"a/b/c.txt": "c", "a/d.txt": "d", "z.txt": "z"})])
    assert (folder.paths(""), folder.is_cut) == (["a/d.txt", "z.txt"], True)


def test_a_file_that_has_become_a_link_is_refused(tmp_path):
    root = write(tmp_path / "all", {"a.txt": "open", ".env": "hush"})
    folder = Folder([root])
    (root / "a.txt").unlink()
    (root / "a.txt").symlink_to(".env")
    assert folder.search("hush", "") == []
    with pytest.raises(ToolRefused):
        folder.read("a.txt")


@pytest.mark.parametrize(
    ("name", "code"),
    [("build", "folder.empty"), (".git", "folder.empty"), ("missing", "input.unreadable")],
)
def test_a_folder_with_nothing_to_send_is_refused(tmp_path, name, code):
    root = write(tmp_path / "repo", {".gitignore": "build", "build/a.txt": "hush"})
    git(root, "init")
    with pytest.raises(BadInput) as refusal:
        Folder([root / name])
    assert refusal.value.code == code
