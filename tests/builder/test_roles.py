"""What a role is given and can do, and where its failures and its words go."""

from dataclasses import replace

from bcrew_agents.roles import load_role
from bcrew_engine.builder import assignments
from bcrew_engine.builder.tool_loop import fit_steps, page_of, role_request
from bcrew_engine.llm import Profile
from builder.rig import SUB, action, commit, design, part, plan, read_plan, writes

WRONG = SUB.replace("a - b", "b - a")
TEST = action("test")
MEND = action("replace", "calc.py", "a - b", old="b - a")


def does(*actions, done=True):
    return {"actions": actions, "done": done}


async def test_the_implementer_runs_the_tests_a_few_times_and_a_run_leaves_nothing(rig):
    script, litters = rig.script, "open('words.py', 'w')\n"
    script.next["implementer"] = [
        does(action("write", "calc.py", WRONG), TEST),
        does(action("write", "calc.py", WRONG + litters), TEST),
        does(action("write", "tests/conftest.py"), TEST, action("delete", "tests/conftest.py")),
        does(action("write", "calc.py", SUB), TEST, TEST, TEST),
        does(),
    ]
    script.next["qa"] = [does(TEST), None]

    run = await rig.build()

    assert (run.code, rig.on_branch("calc.py"), "attempt 1" in run.err) == (0, SUB, False)
    steps = part(script.asked["implementer"][-1], "steps")
    for seen in ("did not pass: tests/test_sub.py", "AssertionError", "as it ran: words.py"):
        assert seen in steps
    assert "what runs them: tests/conftest.py" in steps
    assert (steps.count("The tests pass."), steps.count("had your 5 runs")) == (2, 1)
    assert "no such tool" in part(script.asked["qa"][1], "steps")


async def test_an_implementation_error_keeps_the_code_and_a_design_violation_does_not(rig):
    script = rig.script
    script.next["implementer"] = [
        writes({"calc.py": WRONG}),
        writes({}, blocked="sub has its arguments reversed.", blocked_by="design"),
        writes({"calc.py": WRONG}),
        does(MEND),
    ]

    run = await rig.build()

    assert (run.code, rig.on_branch("calc.py")) == (0, SUB)
    assert script.order[3:] == [
        "qa",
        "implementer",
        "implementer",
        "architect",
        "qa",
        "implementer",
        "implementer",
    ]
    assert "arguments reversed" in part(script.asked["architect"][1], "sent_back_because")
    kept = ["b - a" in part(it, "already_read") for it in script.asked["implementer"]]
    assert kept == [False, True, False, True]
    assert (run.err.count("implementation error"), run.err.count("design violation")) == (2, 1)


async def test_the_words_of_a_role_that_is_blocked_or_idle_are_shown_at_once(rig):
    script = rig.script
    script.next["architect"] = [{"blocked": "The plan lacks a path."}]
    script.next["qa"] = [writes({}, summary="I saw no test folder.")]
    script.next["implementer"] = [writes({}, summary=f"Run npm install ({n}).") for n in (1, 2)]
    script.next["planner"] = [None, None, {"blocked": "This needs a database."}]

    run = await rig.build()

    said = ("lacks a path", "no test folder", "install (1)", "install (2)", "needs a database")
    places = [run.err.index(words) for words in said]
    assert (run.code, places) == (1, sorted(places))
    assert "Run npm install" in part(script.asked["planner"][-1], "sent_back_because")


async def test_what_was_read_is_passed_on_as_it_now_is_and_a_contract_is_whole(rig):
    commit(rig.repo, {"notes.md": "Signs matter.\n"})
    script, interface = rig.script, "def sub(\n" + "    a_long_parameter: int,\n" * 60 + ")"
    script.invariants = {"It stays pure": ""}
    script.next["explorer"] = [does(action("read", "./notes.md"), done=False)]
    script.next["architect"] = [design("calc.py", Pure="") | {"interfaces": [interface]}]

    assert (await rig.build()).code == 0

    for role in ("architect", "qa", "implementer", "reviewer"):
        assert "Signs matter." in part(script.asked[role][0], "already_read")
    assert "def test_sub" in part(script.asked["implementer"][0], "already_read")
    assert "a - b" in part(script.asked["reviewer"][0], "already_read")
    assert rig.contract("R1/T1/design-contract")["interfaces"] == [interface]
    assert part(script.asked["qa"][0], "design_contract").count("a_long_parameter") == 60


async def test_the_user_is_told_once_when_a_prompt_has_no_room(rig, monkeypatch):
    monkeypatch.setenv("BCREW_CONTEXT_TOKENS", "3000")
    rig.script.next["explorer"] = [does(action("list"), done=False)]
    run = await rig.build(request="Add sub. " * 2_000, typed="n\n")
    assert run.err.count("The prompt for Explorer had no room for all of: request.") == 1


def test_a_plan_keeps_long_texts_and_lists():
    long, many = "word " * 300 + "end", [f"Assumption {n}" for n in range(30)]
    found = read_plan(plan(long, done_when=long) | {"assumptions": many})
    assert (found.subtasks[0].title, found.subtasks[0].done_when) == (long, long)
    assert list(found.assumptions) == many


def test_background_is_cut_before_a_contract_and_every_cut_is_marked():
    contract, cuts = "rule " * 900, []
    job = assignments.implement({"design_contract": contract, "files": "path\n" * 9_000})
    job = replace(job, on_cut=cuts.extend)
    request = role_request(job, load_role("implementer", None), "", [], 1, Profile(3_000))
    text = "".join(it.text for it in request.messages[0].parts)
    assert (contract in text, "the rest is cut to fit" in text, cuts) == (True, True, [])
    assert fit_steps(["a" * 900] * 5, 400).startswith("[No room for: 3 earlier steps]")
    assert page_of("a" * 30_000, 1).endswith("the rest of this line is cut]")
    assert page_of(("a" * 9_999 + "\n") * 5, 1).startswith("Lines 1 to 2 of 5")
