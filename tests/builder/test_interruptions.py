"""`kill -9`, Ctrl-C and `stop`, and a second process in the same repository."""

import asyncio
import json
import os
import shutil
import signal
from collections import Counter

from builder.rig import QUICK, REQUEST, SUB, commit, git, is_gone, wait_until
from standins.debates import until

PHASES = "plan agree setup baseline design tests red implement verify review commit done"
HOLD = """\
echo "$1" >> "{folder}/ran"
if grep -qsF "\\"phase\\": \\"$(cat "{folder}/target")\\"" "{state}"; then
  echo $$ > "{folder}/pid"; mv "{folder}/pid" "{folder}/held"
  # bcrew never kills git, so this fake git must exit when its parent does.
  [ "$1" = git ] && while kill -0 "$2"; do sleep 0.02; done && exit 1
  exec sleep 100
fi
"""
GIT = """\
#!/bin/sh
case "$*" in *commit-tree*|*update-ref*)
  if grep -qE 'commit|done' "{folder}/target"; then sh "{folder}/hold" git $PPID || exit 1; fi
esac
exec "{git}" "$@"
"""


async def forever(_):
    await asyncio.Event().wait()


async def test_kill_9_in_each_phase_resumes_without_redoing_finished_work(
    rig, tmp_path, monkeypatch
):
    target, held, hold = (tmp_path / name for name in ("target", "held", "hold"))
    hold.write_text(HOLD.format(folder=tmp_path, state=rig.folder / "state.json"))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").write_text(GIT.format(folder=tmp_path, git=shutil.which("git")))
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    script, roles = rig.script, ("planner", "architect", "qa", "implementer", "reviewer")
    script.invariants = {"It stays pure": ""}
    for role in roles:
        script.next[role] = [forever]
    in_model = dict(zip(("plan", "design", "tests", "implement", "review"), roles, strict=True))
    commands = ("--setup-command", f"sh {hold} setup", "--test-command")
    arguments = ["run", REQUEST, "--no-sandbox", *commands, f"sh {hold} tests && {QUICK}"]

    for phase in PHASES.split():
        target.write_text(phase)
        process = await rig.start("build", *arguments, typed=None)

        def is_stuck(phase=phase, process=process):
            if phase in in_model:
                return script.asked[in_model[phase]] and rig.state["explored"]
            return "Tests: " in process.err if phase == "agree" else held.exists()

        await wait_until(process, is_stuck)
        process.child.kill()
        assert await process.finish() == -signal.SIGKILL
        assert (rig.state["phase"], rig.state["status"]) == (phase, "active")
        if held.exists():
            await until(lambda: is_gone(int(held.read_text())), 30)
            held.unlink()
        arguments = ["resume"] if phase == "plan" else ["resume", "--yes"]

    assert (await rig.status())["status"] == "stopped"
    target.write_text("none")
    assert (await rig.bcrew("build", "resume")).code == 0
    assert (rig.subjects(), rig.on_branch("calc.py")) == (["Add sub"], SUB)
    # Each step ran twice: once when it was killed, and once to the end.
    assert Counter(script.order) == {"explorer": 1} | dict.fromkeys(roles, 2)
    ran = Counter((tmp_path / "ran").read_text().split())
    assert (ran["setup"], ran["tests"]) == (2, 2 * 3)
    assert not (rig.folder / ".lock").exists()


async def test_a_running_build_locks_out_other_writers_and_can_be_watched_and_stopped(rig):
    rig.script.next["architect"] = [forever, forever]
    first = await rig.begin(test="true")
    await wait_until(first, lambda: rig.script.asked["architect"])
    claim = json.loads((rig.folder / ".lock").read_text())
    assert (claim["pid"], claim["holder"]) == (first.child.pid, "bcrew build run")
    for command in (["resume"], ["reset", "--yes"], ["learn"]):
        second = await rig.bcrew("build", *command)
        assert (second.code, f"pid {claim['pid']}" in second.err) == (1, True)
    await until(lambda: json.loads((rig.folder / ".lock").read_text()) != claim, 30)
    watch = await rig.start("build", "status", "--watch", "--json")
    await wait_until(watch, lambda: watch.out)

    assert (await rig.bcrew("build", "stop")).code == 0

    assert (await first.finish(), await watch.finish()) == (130, 0)
    # The interrupted call's tokens are saved first, and the watcher may print that state too.
    *earlier, last = (json.loads(line)["status"] for line in watch.out.splitlines())
    assert (set(earlier), last) == ({"active"}, "stopped")

    again = await rig.start("build", "resume")
    await wait_until(again, lambda: len(rig.script.asked["architect"]) == 2)
    os.kill(again.child.pid, signal.SIGINT)
    assert (await again.finish(), rig.state["status"]) == (130, "stopped")
    assert "Traceback" not in again.err

    commit(rig.worktree, {"mine.txt": "by hand"})
    refused = await rig.bcrew("build", "resume")
    assert (refused.code, "did not make" in refused.err) == (2, True)

    branch = rig.state["branch"]
    assert (await rig.bcrew("build", "reset")).code == 2
    assert (await rig.bcrew("build", "reset", typed="n\n")).code == 1
    assert rig.worktree
    assert (await rig.bcrew("build", "reset", typed="y\n")).code == 0
    assert sorted(file.name for file in rig.folder.rglob("*.json")) == []
    assert (rig.worktree, git(rig.repo, "show", f"{branch}:mine.txt")) == (None, "by hand")
    assert rig.contract("R1/task-breakdown")
