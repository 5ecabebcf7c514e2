"""The quality benchmark: its arithmetic, its blinding, and the command on a scripted server."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import PIPE
from collections import Counter
from pathlib import Path

from benchmarks.quality.cases import load_cases
from benchmarks.quality.report import report
from benchmarks.quality.results import Answer, Judgement, Results

from standins.bcrew import KEY, lively, model_env
from standins.models import ModelServer, Refusal

ROOT = Path(__file__).parents[2]
CASES = load_cases()
OURS, THEIRS = "Fix the signature check first.", "Ship it."


def save(folder, words, *readings):
    results = Results(folder)
    results.save_answer("crew", Answer(text="word " * words, model="m", tokens=words * 100))
    results.save_answer("rival", Answer(text="word " * 10, model="m", tokens=50))
    for crew_first, (ours, theirs) in zip((True, False), readings, strict=False):
        results.save_judgement(
            Judgement(
                opponent="rival",
                crew_first=crew_first,
                crew_preferred=ours > theirs,
                crew_mark=ours,
                opponent_mark=theirs,
                reason="",
                model="j",
            )
        )
    return results


def test_each_mode_has_three_requests_and_each_review_has_a_document():
    modes = Counter(case.mode for case in CASES.values())
    assert modes == {"decide": 3, "ideas": 3, "review": 3, "premortem": 3}
    assert all(case.documents for case in CASES.values() if case.mode == "review")


def test_the_report_pools_requests_that_were_judged_in_both_orders(tmp_path):
    save(tmp_path / "vet-clinic", 10, (9, 7), (8, 7))
    save(tmp_path / "search-index", 20, (8, 6), (5, 8))
    save(tmp_path / "ski-hostel", 60, (4, 9), (5, 8))
    save(tmp_path / "tool-names", 99, (10, 0))
    text = report(tmp_path, list(CASES.values()))
    assert "| **All** | 50% (3 of 6) | 1, 1, 1 | 6.5 / 7.5 | 30 / 10 | 3,000 / 50 |" in text
    assert "| **decide** | 75% (3 of 4) | 1, 1, 0 | 7.5 / 7.0 | 15 / 10 | 1,500 / 50 |" in text
    assert "tool-names" not in text


def test_a_new_answer_by_the_crew_discards_the_rival_and_the_judgements(tmp_path):
    results = save(tmp_path, 10, (9, 7), (8, 7))
    results.save_answer("crew", Answer(text="Another.", model="m", tokens=1))
    assert (results.answer("rival"), results.judgements("rival")) == (None, [])


async def benchmark(server, *arguments):
    env = os.environ | model_env(server) | {"PYTHONPATH": str(ROOT)}
    command = sys.executable, "-m", "benchmarks.quality", "--out", "out", *arguments
    child = await asyncio.create_subprocess_exec(*command, env=env, stdout=PIPE, stderr=PIPE)
    out, errors = await child.communicate()
    return child.returncode, out.decode(), errors.decode()


def script(request):
    """The judge prefers `OURS`, and otherwise whatever comes first."""
    if "<answer_a>" in request.text:
        a, b = (3, 9) if f"<answer_a>\n{THEIRS}" in request.text else (9, 3)
        choice = "A" if a > b else "B"
        return json.dumps({"reason": "Safer.", "mark_a": a, "mark_b": b, "preferred": choice})
    if "<added>" in request.text:
        return THEIRS
    return OURS if request.system.startswith("You write the answer") else lively(request)


async def test_a_run_is_judged_blind_in_both_orders_and_is_not_repeated(home, tmp_path):
    case = CASES["webhook-handler"]
    arguments = "--requests", case.name, "--judge-model", "openai:judge"
    async with ModelServer(script, key=KEY) as server:
        code, out, errors = await benchmark(server, *arguments)
        assert code == 0, errors
        requests = list(server.requests)
        assert await benchmark(server, *arguments) == (0, out, "")
        assert len(server.requests) == len(requests)

    assert "Written by openai:test. Model-labelled by openai:judge." in out
    assert "| **All** | 100% (2 of 2) | 1, 0, 0 | 9.0 / 3.0 | 5 / 2 |" in out
    assert "| **All** | 50% (1 of 2) | 0, 1, 0 | 6.0 / 6.0 | 5 / 5 |" in out

    judged = [it.system + it.text for it in requests if "<answer_a>" in it.text]
    assert len(judged) == 4
    assert len({it.replace(OURS, "").replace(THEIRS, "") for it in judged}) == 1

    [rival] = [it for it in requests if "Write about 5 words" in it.text]
    drafts = [it for it in requests if it.system.startswith("You write the answer")]
    assert len(drafts) == 4
    for request in (rival, *drafts):
        assert all(fact in request.text for fact in (*case.lines, "X-Signature"))
    assert not any("risks" in it.schema["properties"] for it in requests if it.is_form)

    shown = (tmp_path / "out" / case.name / "crew-terminal.txt").read_text()
    before, after = shown.split(case.lines[0])
    assert (before.count(" says "), after.count(" says ")) == (3, 3)
    assert OURS in after
    assert not home.exists()


async def test_a_refused_key_is_named_and_no_answer_is_saved(tmp_path):
    async with ModelServer(lambda _: Refusal(401)) as server:
        code, _, errors = await benchmark(server, "--requests", "vet-clinic")
    assert code == 1
    assert "OPENAI_API_KEY" in errors
    assert "Traceback" not in errors
    assert not (tmp_path / "out/vet-clinic").exists()
