"""`bcrew agents`, run in this process, with a real child for an editor and a stand-in model."""

import asyncio
import json
import logging
import os
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bcrew.agent_files import save
from bcrew.cli import main
from bcrew_agents.registry import AgentRegistry
from standins.bcrew import KEY, model_env
from standins.models import ModelServer, Refusal

PILOT = "---\nname: harbour-pilot\ndescription: Docks ships: slowly.\n---\nYou know the tides.\n"
DRAFT = {"name": "Stingy CFO", "emoji": "🧾", "role": "Guards the cash.", "model": "local:x"}


@pytest.fixture
def bcrew(monkeypatch, capsys):
    for name in ("VISUAL", "EDITOR"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments, **env):
        monkeypatch.setattr(sys, "argv", ["bcrew", "agents", *map(str, arguments)])
        monkeypatch.setattr(logging.root, "handlers", [])
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def folder(home):
    return home / "agents"


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def editor(action):
    script = f"import sys, pathlib; file = pathlib.Path(sys.argv[-1]); {action}"
    return shlex.join([sys.executable, "-S", "-c", script])


def test_show_prints_only_the_file_without_escape_codes(bcrew, folder):
    write(folder / "loud.md", "# [red]Loud\x1b[2J\nShout.")
    code, out, err = bcrew("show", "LOUD")
    assert (code, out) == (0, "# [red]Loud\nShout.\n")
    assert "[red]Loud · loud" in err
    shown = json.loads(bcrew("show", "Tech Lead", "--json")[1])
    assert (shown["id"], shown["builtIn"], shown["text"][:11]) == ("tech", True, "# Tech Lead")


@pytest.mark.parametrize("command", ["show", "edit"])
@pytest.mark.parametrize("name", ["../secret", "devl", "/etc/hostname"])
def test_an_agent_name_is_never_used_as_a_path(bcrew, home, command, name):
    write(home / "secret.md", "Private.")
    code, out, err = bcrew(command, name, EDITOR=editor("file.write_text('x')"))
    assert (code, out, "No agent is called" in err) == (2, "", True)
    assert (names_in(home), (home / "secret.md").read_text()) == (["secret.md"], "Private.")


@pytest.mark.parametrize(
    ("source", "text", "agent_id"),
    [
        ("Old Salt, Esq.md", PILOT, "old-salt-esq"),
        ("pilot.agent.md", PILOT, "pilot"),
        ("pilot.ja.txt", PILOT, "pilot-ja"),
        ("SKILL.md", PILOT, "harbour-pilot"),
        ("SKILL.md", "---\nname: ../../../evil\n---\nHide.", "evil"),
        ("tugs/SKILL.md", "Tow.", "tugs"),
        ("pm.md", PILOT, "pm-2"),
        ("User.md", PILOT, "user-2"),
        ("auto.md", PILOT, "auto-2"),
    ],
)
def test_an_import_gets_a_safe_id_that_is_free(bcrew, folder, source, text, agent_id):
    code, out, _ = bcrew("import", write(source, text))
    assert (code, f" as {agent_id}: " in out, names_in(folder)) == (0, True, [f"{agent_id}.md"])
    assert AgentRegistry.load(folder).get(agent_id).text == text.strip()


def test_an_import_overwrites_nothing_and_is_done_once(bcrew, folder):
    write(folder / "Pilot.MD", "")
    Path("windows.md").write_bytes(PILOT.replace("\n", "\r\n").encode("utf-16"))
    files = write("a/pilot.md", PILOT), write("b/pilot.md", "Fly."), "windows.md"
    assert bcrew("import", *files)[1].count("here already") == 1
    assert bcrew("import", *files)[1].count("here already") == 3
    assert names_in(folder) == ["Pilot.MD", "pilot-2.md", "pilot-3.md"]


def test_each_broken_file_is_named_and_stops_no_other(bcrew, folder):
    os.mkfifo("pipe.md")
    Path("latin.md").write_bytes("café".encode("latin-1"))
    causes = {
        "pipe.md": "pipe",
        "latin.md": "not UTF-8",
        "gone.md": "cannot be read",
        write("huge.md", "x" * 262_145): "256 KB",
        write("blank.md", "\x07\n"): "is empty",
        write("deep.md", f"---\na: {'[' * 99}\n---\nx"): "20 levels",
    }
    code, _, err = bcrew("import", *causes, write("pilot.md", PILOT))
    assert (code, names_in(folder)) == (2, ["pilot.md"])
    for line, (file, cause) in zip(err.splitlines(), causes.items(), strict=True):
        assert (str(file) in line, cause in line) == (True, True)


def test_a_folder_that_cannot_be_written_is_named(bcrew, folder):
    write(folder, "A file in its place.")
    code, _, err = bcrew("import", write("pilot.md", PILOT))
    assert (code, f"Nothing can be saved in {folder}" in err) == (1, True)


@pytest.mark.parametrize("hard_links", [True, False])
def test_concurrent_saves_of_one_id_each_get_their_own_file(folder, monkeypatch, hard_links):
    def refuse(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    texts = [f"Agent {n}".encode() for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(lambda text: save(folder, "cfo", text, taken=()), texts))
    assert ([path.read_bytes() for path in paths], len(names_in(folder))) == (texts, 8)


def test_editing_a_built_in_agent_changes_a_copy(bcrew, folder, tmp_path):
    visual = editor("file.write_bytes(file.read_bytes() + sys.argv[1].encode())")
    code, _, _ = bcrew("edit", "Tech Lead", VISUAL=f"{visual} $HOME;", EDITOR="no-such-editor")
    original = AgentRegistry.load(tmp_path / "none").get("tech").text
    assert (code, AgentRegistry.load(folder).get("tech").text) == (0, f"{original}\n$HOME;")


def test_an_edit_that_breaks_a_file_is_undone_and_kept(bcrew, folder):
    target = write("dotfiles/pilot.md", PILOT).absolute()
    folder.mkdir(parents=True)
    (folder / "pilot.md").symlink_to(target)
    for number in (1, 2):
        code, _, err = bcrew("edit", "pilot", EDITOR=editor("file.write_bytes(b'caf\\xe9')"))
        kept = folder / f"pilot.md.rejected-{number}"
        assert (code, "not UTF-8" in err, str(kept) in err) == (2, True, True)
        assert (kept.read_bytes(), target.read_text()) == (b"caf\xe9", PILOT)
    assert (folder / "pilot.md").is_symlink()


def test_a_broken_agent_file_can_be_fixed_with_edit(bcrew, folder):
    write(folder / "pilot.md", "")
    assert bcrew("edit", "pilot", EDITOR=editor("pass"))[0] == 2
    assert bcrew("edit", "pilot", EDITOR=editor("file.write_text('Steer.')"))[0] == 0
    assert AgentRegistry.load(folder).get("pilot").role == "Steer."


@pytest.mark.parametrize("command", ["", "no-such-editor --wait", "nano 'unclosed", "''"])
def test_without_a_working_editor_no_copy_is_left(bcrew, folder, command):
    code, _, err = bcrew("edit", "devil", EDITOR=command)
    assert (code, "EDITOR" in err, names_in(folder)) == (2, True, [])


def test_an_editor_that_fails_or_changes_nothing_is_reported(bcrew):
    assert "is unchanged" in bcrew("edit", "devil", EDITOR=editor("pass"))[1]
    code, _, err = bcrew("edit", "devil", EDITOR=editor("sys.exit(3)"))
    assert (code, "code 3" in err) == (1, True)


async def test_create_saves_each_draft_under_a_new_id(bcrew, folder):
    replies = ["Sure!", *(json.dumps(DRAFT | it) for it in ({}, {}, {"name": "Finance"}))]
    async with ModelServer(lambda _: replies.pop(0), key=KEY) as server:
        for _ in range(3):
            code, *_ = await asyncio.to_thread(bcrew, "create", "a", "miser", **model_env(server))
            assert code == 0
    assert "a miser" in server.requests[0].text
    assert names_in(folder) == ["finance-2.md", "stingy-cfo-2.md", "stingy-cfo.md"]
    agent = AgentRegistry.load(folder).get("stingy-cfo")
    assert (agent.label, agent.role, agent.model) == ("🧾 Stingy CFO", "Guards the cash.", None)


@pytest.mark.parametrize(
    ("reply", "exit_code", "cause"), [(Refusal(401), 2, "OPENAI_API_KEY"), ("{}", 1, "unreadable")]
)
async def test_a_failed_draft_names_the_cause(bcrew, folder, reply, exit_code, cause):
    async with ModelServer(lambda _: reply, key=KEY) as server:
        code, _, err = await asyncio.to_thread(bcrew, "create", "a miser", **model_env(server))
    assert (code, cause in err, folder.exists()) == (exit_code, True, False)
