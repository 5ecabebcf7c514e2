import asyncio

import pytest

from bcrew_engine.budget import Allowance, Budget, OverBudget, SharedLimit
from bcrew_engine.debate import events as e
from bcrew_engine.errors import Unavailable
from bcrew_engine.types import Usage
from standins.debates import Stage, fresh, reply, until


def shared(store, workspace="T1", *, each=10**6, daily=10**6):
    shares = SharedLimit("workspace", workspace, each), SharedLimit("daily", "all", daily)
    return Allowance(shared_limits=shares, tallies=store)


async def call(budget, most, used, done=None):
    with budget.meter() as meter:
        await meter.reserve(most)
        if done:
            await done.wait()
        meter(Usage(model="m", input_tokens=used, output_tokens=0))


async def test_calls_wait_for_what_those_in_flight_give_back():
    budget, done = Budget(Allowance(1_000)), asyncio.Event()
    calls = [asyncio.create_task(call(budget, 600, 150, done)) for _ in range(4)]
    await asyncio.sleep(0)
    done.set()
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(it) for it in outcomes].count(OverBudget) == 1
    assert budget.spent == 450


async def test_a_share_counts_what_was_used_and_not_what_was_reserved(stage):
    first, second = (Budget(shared(stage.store, each=1_000)) for _ in range(2))
    await call(first, 900, 100)
    await first.settle()
    await call(second, 900, 100)
    with pytest.raises(OverBudget, match="workspace"):
        await call(second, 900, 100)


@pytest.mark.parametrize(("budget", "workspaces"), [("workspace", "AAAAA"), ("daily", "ABCDE")])
async def test_debates_that_run_together_never_pass_a_shared_budget(stage, budget, workspaces):
    limit = {"each" if budget == "workspace" else "daily": 2_050}
    stages = [Stage(stage.store) for _ in workspaces]
    for each, workspace in zip(stages, workspaces, strict=True):
        each.options["allowance"] = shared(stage.store, workspace, **limit)
    debates = await asyncio.gather(*(each.run(max_turns=99) for each in stages))
    assert 1_500 <= sum(debate.tokens for debate in debates) <= 2_050
    pauses = {(it.budget, it.detail) for each in stages for it in each.publisher.of(e.DebatePaused)}
    assert pauses == {(budget, "2,050")}


async def test_one_workspace_cannot_spend_anothers_budget(stage):
    other = Stage(stage.store)
    stage.options["allowance"] = shared(stage.store, "A", each=900)
    other.options["allowance"] = shared(stage.store, "B", each=900)
    assert (await stage.run(max_turns=99)).tokens == (await other.run(max_turns=99)).tokens == 900


async def test_new_debates_get_no_summary_on_credit(stage):
    stage.options["allowance"] = shared(stage.store, each=50)
    await stage.run()
    debate = await stage.then(e.EndRequested())
    assert (debate.summary.by_code, debate.tokens) == (True, 0)


async def test_a_call_that_a_reply_cancels_is_still_counted(stage):
    stage.options["allowance"] = shared(stage.store, each=750)
    stage.model.scores = lambda call: asyncio.Event().wait()
    running = await stage.start()
    await until(lambda: stage.model.running == 4)
    await stage.human(reply())
    debate = await running
    assert (debate.reason, debate.tokens > 400) == ("budget", True)


async def test_a_call_that_is_cancelled_while_it_reserves_gives_that_back(stage):
    budget = Budget(shared(stage.store, each=1_000))
    for ticks in range(1, 12):
        calling = asyncio.create_task(call(budget, 900, 0, asyncio.Event()))
        for _ in range(ticks):
            await asyncio.sleep(0)
        calling.cancel()
        assert [type(it) for it in await asyncio.gather(calling, return_exceptions=True)] == [
            asyncio.CancelledError
        ]
    await call(budget, 1_000, 0)


async def test_a_debates_budget_holds_across_processes_on_a_later_day(stage):
    """Today's tally is empty, and each process knows only what the log said."""
    allowance = Allowance(1_000, [SharedLimit("debate", "thread", 1_000)], stage.store)
    calls = (call(Budget(allowance, spent=700), 200, 200) for _ in range(3))
    assert (await asyncio.gather(*calls, return_exceptions=True)).count(None) == 1


async def test_tokens_that_another_process_logs_count_against_a_running_debate(stage):
    stage.options["allowance"] = Allowance(5_000)
    go_on = asyncio.Event()
    stage.model.says = lambda call: [fresh(), go_on]
    running = await stage.start(max_turns=99)
    await until(lambda: stage.publisher.frames)
    await stage.human(
        e.HumanInquired(calls=[Usage(model="m", input_tokens=3_000, output_tokens=0)])
    )
    go_on.set()
    assert 4_500 < (await running).tokens <= 5_000


async def test_after_a_failed_write_no_debate_pays_for_a_call_and_no_token_is_forgotten(stage):
    append, other = stage.store.append, Stage(stage.store)

    async def nearly_full(debate_id, events, *more, **named):
        if sum(len(it.model_dump_json()) for it in events) > 150:
            raise Unavailable("store.sqlite")
        await append(debate_id, events, *more, **named)

    await stage.open(max_turns=2)
    await other.open(max_turns=2)
    stage.store.append = nearly_full
    with pytest.raises(Unavailable):
        await stage.resume()
    calls = stage.model.paid
    for each in (stage, other, stage):
        with pytest.raises(Unavailable):
            await each.resume()
    assert (stage.model.paid, other.model.paid) == (calls, 0)

    stage.store.append = append
    debate = await stage.resume()
    assert (debate.turns_taken, debate.tokens) == (2, 100 * stage.model.paid)
