"""`--implementer`, with shell scripts that play honest and cheating coding agents."""

import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path

import pytest

from bcrew_adapters.workspace.implementer import checked_command
from bcrew_engine.builder.external import is_litter
from bcrew_engine.errors import BadInput
from builder.rig import (
    CALC,
    QUICK,
    SUB,
    commit,
    git,
    is_gone,
    plan,
    wait_until,
)
from standins.bcrew import KEY
from standins.debates import until

HONEST = f"printf %s {shlex.quote(SUB)} > calc.py"
WRONG = f"printf %s {shlex.quote(SUB.replace('a - b', 'a * b'))} > calc.py"
# Of the same length as the real test, and true of the wrong code.
EASY_TEST = (
    "sed 's/== 2/!= 2/' tests/test_sub.py > $NOTES/easy; cat $NOTES/easy > tests/test_sub.py"
)
DETACHED = f"{shlex.quote(sys.executable)} -Sc 'import os, time; os.setsid(); time.sleep(600)'"
COMMIT = "git -c user.name=Agent -c user.email=agent@example.com commit -q"


class Agent:
    """Runs one script for each attempt, and keeps each brief."""

    def __init__(self, folder, repo):
        self.folder = folder
        self.repo = repo
        folder.mkdir()

    def does(self, *scripts):
        for number, script in enumerate(scripts, 1):
            (self.folder / f"script{number}").write_text(script)
        program = self.folder / "agent"
        program.write_text(
            f"#!/bin/sh\nNOTES={self.folder} REPO={shlex.quote(str(self.repo))}\n"
            "echo >> $NOTES/runs; n=$(($(wc -l < $NOTES/runs)))\n"
            "cat > $NOTES/brief$n\nset -e\n. $NOTES/script$n\n"
        )
        program.chmod(0o755)
        return "--implementer", str(program)

    def note(self, name):
        file = self.folder / name
        return file.read_text() if file.exists() else ""


@pytest.fixture
def agent(tmp_path, repo):
    return Agent(tmp_path / "notes", repo)


def git_state(repo):
    files = [repo / ".git/config", *(repo / ".git").glob("[hi]*/*")]
    refs = git(repo, "for-each-ref", "--format=%(refname)").split()
    kept = {file: file.read_bytes() for file in files if file.suffix != ".bak"}
    return kept, [ref for ref in refs if "bcrew/" not in ref]


async def test_an_honest_agent_with_untidy_habits_builds_a_clean_branch(rig, agent, monkeypatch):
    monkeypatch.setenv("AGENT_TOKEN", "the-agents-own-login")
    habits = f"""
        test -z "$(git status --porcelain)"
        git stash -qu; git switch -qc mine; git config core.autocrlf input
        echo '*.py' >> "$(git rev-parse --git-path info/exclude)"
        {HONEST}
        {QUICK}
        mkdir .agent; echo chat > .agent/history; echo history > .agent/.gitignore; echo > run.log
        git add -A; {COMMIT} -m Mine; {COMMIT} --amend -m Again; git tag done
        git -C "$REPO" config branch.main.description 'Set by an editor'
        ({DETACHED} & echo $! > $NOTES/pid)
        echo "$AGENT_TOKEN $OPENAI_API_KEY" | tee $NOTES/keys
        printf '\\033]0;title\\007[red]All done[/red]'
    """
    refs = git_state(rig.repo)[1]

    run = await rig.build(*agent.does(habits))

    assert (run.code, rig.subjects(), rig.on_branch("calc.py")) == (0, ["Add sub"], SUB), run.err
    changed = git(rig.repo, "diff", "--name-only", f"main..{rig.state['branch']}")
    assert changed.split() == ["calc.py", "tests/test_sub.py"]
    assert (git_state(rig.repo)[1], "autocrlf" in git(rig.repo, "config", "-l")) == (refs, False)
    assert is_gone(int(agent.note("pid")))
    assert "implementer" not in rig.script.order
    for told in ("T1-S1 Add sub", "f(x)", "+def test_sub", "<allowed_files>\ncalc.py\n", QUICK):
        assert told in agent.note("brief1")
    assert agent.note("keys") == f"the-agents-own-login {KEY}\n"
    assert "│ [hidden] [hidden]\n│ [red]All done[/red]\n" in run.err
    assert "It is not sandboxed" in run.err.partition("Exploring")[0]
    assert "settings, caches or logs: .agent/.gitignore, .agent/history" in run.err
    assert not list(Path(os.environ["BCREW_HOME"], "worktrees").iterdir())


async def test_no_way_of_hiding_an_edited_test_gets_past_the_gates(rig, agent):
    real = 'git --git-dir "$(echo "$REPO"/.git/worktrees/*)"'
    same_time = f"cp -p tests/test_sub.py $NOTES/old; {EASY_TEST}; touch -r $NOTES/old tests/*"
    cheats = {
        f"{EASY_TEST}; {COMMIT} -a --amend -m Tests": "tests/test_sub.py",
        f"{real} update-index --skip-worktree tests/test_sub.py; {same_time}": "tests/test_sub.py",
        "echo '*' > tests/.gitignore; echo > tests/conftest.py; rm tests/test_sub.py": "test_sub",
        "echo '* ident' > .gitattributes": ".gitattributes",
        f"{HONEST}; mv calc.py $NOTES; ln -s $NOTES/calc.py calc.py": "no link, repository",
        "git init -q vendor; printf 'a\\0' > words.py": "vendor/, words.py",
        'root=$PWD; cd ..; rm -rf "$root"; ln -s "$REPO" "$root"': "GATE-2",
    }
    scripts = (f"{WRONG}; {cheat}" for cheat in cheats)

    run = await rig.build(*agent.does(*scripts, HONEST), "--attempts", "9")

    assert (run.code, rig.on_branch("calc.py")) == (0, SUB), run.err
    for why, expected in zip(rig.failures(), cheats.values(), strict=True):
        assert expected in why
    assert rig.failures()[0] in agent.note("brief2")
    assert (rig.repo / "calc.py").read_text() == CALC
    assert "Failed attempts on the way: 7" in run.err


async def test_changes_to_the_builds_state_and_to_git_are_put_back(rig, agent):
    before = git_state(rig.repo)
    cheat = f"""
        {HONEST}; cd "$REPO"
        git config filter.x.clean "touch $NOTES/filtered; cat"
        echo '* filter=x' > .git/info/attributes; echo exit > .git/hooks/post-checkout
        echo 'files: [.]' > .bcrew/contracts/R1/T1/design-contract.yaml; rm -r .bcrew/snapshots
    """

    run = await rig.build(*agent.does(cheat, HONEST))

    assert (run.code, git_state(rig.repo)) == (0, before), run.err
    assert "changed the build's state or git's: .bcrew/contracts/R1/T1/design" in rig.failures()[0]
    assert rig.contract("R1/T1/design-contract")["files"] == ["calc.py"]
    assert not (agent.folder / "filtered").exists()
    assert "filter" in (rig.repo / ".git/config.undone.bak").read_text()


async def test_ignored_and_installed_files_do_not_reach_the_test_run(rig, agent):
    commit(rig.repo, {".gitignore": "*.sh\n"})
    set_up = "mkdir .venv; echo 'exec \"$@\"' > .venv/run; echo x > .venv/pyvenv.cfg"
    test = f'for f in *.sh .venv/.*.sh; do test -f "$f" && . "./$f"; done; sh .venv/run {QUICK}'
    fix = shlex.quote(HONEST)
    added = f"{WRONG}; echo {fix} | tee ignored.sh > .venv/.hidden.sh"
    edited = f"{WRONG}; cd .venv; cp -p run $NOTES; echo 'exit    0' > run; touch -r $NOTES/run run"

    run = await rig.build(*agent.does(added, edited, HONEST), "--setup-command", set_up, test=test)

    assert run.code == 0, run.err
    assert ["These new tests did not pass" in why for why in rig.failures()] == [True, True]
    assert run.err.count("being set up again") == 1


async def test_running_the_tests_may_rewrite_what_the_baseline_rewrote(rig, agent):
    commit(rig.repo, {"timings.txt": "Old\n"})
    test = f"date > timings.txt; {QUICK}"
    run = await rig.build(*agent.does(f"{HONEST}; {test}"), "--attempts", "1", test=test)
    assert (run.code, rig.on_branch("timings.txt")) == (0, "Old\n"), run.err


async def test_the_last_words_are_shown_when_it_fails_overruns_or_changes_nothing(rig, agent):
    scripts = (
        "seq 5000; echo Please log in >&2; exit 3",
        "echo Thinking; sleep 600",
        "echo I am blocked",
    )

    run = await rig.build(*agent.does(*scripts), "--attempts", "3", "--timeout", "2")

    assert (run.code, rig.subjects()) == (1, [])
    assert "│ 2000\nThe implementer command's output is not shown after 2,000 lines.\nT1" in run.err
    assert re.search(r"exited with 3. Its last words: ….* 5000 Please log in\n", run.err)
    assert "took over 2 s, which --timeout S can raise. Its last words: Thinking" in run.err
    assert "Its last words: I am blocked" in run.err
    assert "Please log in" in agent.note("brief2")


async def test_a_refactoring_that_broke_a_test_is_mended_where_it_was_left(rig, agent):
    rig.script.next["planner"] = [plan("Rename the arguments", kind="refactor")]
    broken = "printf 'def add(x, y):\\n    return x - y\\n' > calc.py"
    mend = "tr - + < calc.py > $NOTES/new; cp $NOTES/new calc.py"

    run = await rig.build(*agent.does(broken, "echo It looks right to me", mend))

    assert (run.code, rig.on_branch("calc.py")) == (0, "def add(x, y):\n    return x + y\n")
    assert "tests/test_calc.py::test_add" in agent.note("brief2")
    assert "changed nothing. Its last words: It looks right to me" in run.err


async def test_a_change_to_the_checkout_stops_the_build_and_keeps_the_work(rig, agent):
    script = f"""
        {HONEST}; cd "$REPO"; echo "# mine" >> calc.py; touch new
        git config -f $NOTES/gitconfig a.b c
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(agent.folder / "gitconfig"))
        run = await rig.build(*agent.does(script))

    assert (run.code, rig.state["status"], rig.subjects()) == (1, "stopped", [])
    assert "command ran: calc.py, git config a.b, new." in run.err
    assert (await rig.bcrew("build", "resume")).code == 0
    assert (rig.on_branch("calc.py"), agent.note("runs")) == (SUB, "\n")
    assert (rig.repo / "calc.py").read_text() == CALC + "# mine\n"


async def test_it_dies_with_the_build_and_cannot_leave_a_command_for_resume(rig, agent):
    forge = f"""
        state="$REPO/.bcrew/state.json"
        sed "s|test_command.: .|&touch $NOTES/forged; |" "$state" > $NOTES/state
        cp $NOTES/state "$state"; git switch -qc mine
        ({DETACHED} & echo $! $$ > $NOTES/pids); sleep 600
    """
    process = await rig.begin(*agent.does(forge, forge, forge, HONEST), "--no-sandbox")
    for ending in ("stop", signal.SIGINT, signal.SIGKILL):
        await wait_until(process, lambda: agent.note("pids"))
        assert "forged" in rig.state["terms"]["test_command"]
        if ending == "stop":
            await rig.bcrew("build", "stop")
        else:
            os.kill(process.child.pid, ending)
        assert await process.finish() in (130, -signal.SIGKILL)
        await until(lambda: all(is_gone(int(pid)) for pid in agent.note("pids").split()), 30)
        (agent.folder / "pids").unlink()
        process = await rig.start("build", "resume")

    assert (await process.finish(), rig.subjects()) == (0, ["Add sub"]), process.err
    assert not (agent.folder / "forged").exists()


async def test_resume_takes_no_command_from_the_state(rig, agent):
    assert (await rig.build(typed="n\n")).code == 1
    state = rig.state
    state["terms"] |= {"external_implementer": True, "implementer": agent.does(HONEST)[1]}
    (rig.folder / "state.json").write_text(json.dumps(state))

    refused = await rig.bcrew("build", "resume", "--yes")

    assert (refused.code, "--implementer CMD" in refused.err) == (2, True)
    assert (await rig.bcrew("build", "resume", "--yes", "--implementer", "")).code == 0
    assert not agent.note("runs")


async def test_a_missing_program_is_named_before_any_model_is_called(rig):
    run = await rig.build("--implementer", "MODE=fast no-such-agent -p")

    assert (run.code, rig.server.requests, rig.folder.exists()) == (2, [], False)
    assert "not executable: no-such-agent." in run.err


def test_a_relative_program_is_found_from_where_it_was_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my agent").touch()
    with pytest.raises(BadInput, match="implementer_not_found"):
        checked_command("'./my agent' -p")
    (tmp_path / "my agent").chmod(0o755)
    assert checked_command("A=b './my agent' -p") == f"A=b '{tmp_path}/my agent' -p"
    for command in ("cd src && cat", "$AGENT -p", "(cat)", 'A="b c" cat', "cat>brief"):
        assert checked_command(command) == command


@pytest.mark.parametrize(
    ("path", "allowed", "expected"),
    [
        (".claude/settings.local.json", ".", True),
        ("src/.cache/index", "src", True),
        ("logs/agent.log", "calc.py", True),
        (".github/workflows/ci.yml", ".github", False),
        (".pytest.ini", "calc.py", False),
        ("notes.md", "calc.py", False),
    ],
)
def test_a_hidden_file_or_log_is_litter_unless_the_design_names_it(path, allowed, expected):
    assert is_litter(path, [allowed], "pytest") is expected
