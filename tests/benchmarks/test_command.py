"""The whole command, against a scripted model server."""

import asyncio
import json
import os
import re
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

from standins.bcrew import KEY, lively, model_env
from standins.models import ModelServer, Refusal

ROOT = Path(__file__).parents[2]


async def benchmark(server, *arguments):
    env = os.environ | model_env(server) | {"PYTHONPATH": str(ROOT)}
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "benchmarks.quality", *arguments, env=env, stdout=PIPE, stderr=PIPE
    )
    out, errors = await child.communicate()
    return child.returncode, out.decode(), errors.decode()


def is_rivals(request):
    return "frank adviser" in request.system


def script(request):
    if is_rivals(request):
        return json.dumps({"arguments": ["A cafe."] * 3, "options": ["Close", "Sell soup"]})
    if "<message>\nProduct Manager," in request.text:
        agent_id = re.search(r"([\w-]+) \(Product Manager\)", request.text)[1]
        return json.dumps({"intent": "question", "addressee": agent_id})
    return lively(request) + ("" if request.is_bid or request.is_form else " A cafe.")


async def test_both_sides_are_measured_and_no_session_is_kept(home, tmp_path, monkeypatch):
    async with ModelServer(script, key=KEY) as server:
        # Not a Redis server: the benchmark must not try it.
        monkeypatch.setenv("REDIS_URL", server.anthropic_url.replace("http", "redis"))
        code, out, errors = await benchmark(server, "--topics", "1", "--runs", "2", "--out", "out")
    assert code == 0, errors
    assert out.startswith("Model: openai:test. Runs: 2.")
    cells = ([cell.strip() for cell in line.split("|")] for line in out.splitlines()[4:])
    rows = {row[1]: row[2:4] for row in cells}
    assert "n/a" not in [crew for crew, _ in rows.values()]
    assert rows["Runs that ended in a choice"] == ["100% (2/2)"] * 2
    assert rows["Addressee speaks next"] == ["100% (2/2)", "n/a"]
    assert rows["Constraint is in the final answer"] == ["100% (2/2)", "0% (0/2)"]
    assert rows["Calls"][1] == "1.0"
    asked = next(filter(is_rivals, server.requests)).text
    assert "Our budget is 730 euros." in asked
    assert "Write 10 arguments" in asked
    assert "Our budget is 730 euros." in (tmp_path / "out/cafe-2-crew.md").read_text()
    assert (tmp_path / "out/results.md").read_text() == out
    assert not home.exists()


async def test_a_refused_key_is_named():
    async with ModelServer(lambda _: Refusal(401)) as server:
        code, out, errors = await benchmark(server)
    assert (code, out) == (1, "")
    assert "OPENAI_API_KEY" in errors
    assert "Traceback" not in errors
