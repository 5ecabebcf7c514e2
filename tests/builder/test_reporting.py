"""What a build says into a pipe: each step once, one board, and a closing summary."""

from bcrew.builder.console import board
from bcrew_engine.builder.state import Build
from builder.rig import CALC, PYTEST, commit, writes

SKIPPED = "import pytest\n\n\ndef test_later():\n    pytest.skip()\n"


async def test_a_failed_build_and_its_resumption_are_told_truly_and_once(rig):
    commit(rig.repo, {"tests/test_later.py": SKIPPED})
    rig.script.next["implementer"] = [writes({"calc.py": f"{CALC}\nsub = max\n"})]

    failed = await rig.build("--attempts", "1", test=PYTEST)
    status = await rig.bcrew("build", "status")

    assert "Baseline: 1 passed, 1 skipped, 0 failed." in failed.err
    assert [failed.err.count(it) for it in ("0/1 in all", "T1-S1 Writing the tests\n")] == [1, 1]
    assert failed.err.count("Writing the code") == 1
    assert "Nothing has been committed." in failed.err
    assert "Gave up (failed attempts: 1)" in status.out
    assert "Writing" not in status.out

    running = Build.model_validate(rig.state | {"status": "active", "phase": "implement"})
    assert "Test ✅ → Impl 🔄 → Verify ⏳" in board(running).plain
    stopped = board(running.model_copy(update={"status": "stopped"})).plain
    assert ("🔄" in stopped, "Writing" in stopped, "Not running" in stopped) == (False, False, True)

    resumed = await rig.bcrew("build", "resume")

    assert resumed.err.count("in all") == 1
    assert (
        "Files changed: 2 (+9 -0)\n"
        "Tests: 2 passed, 1 skipped, 0 failed. Passed at the baseline: 1.\n"
        "Failed attempts on the way: 1\n"
    ) in resumed.err
