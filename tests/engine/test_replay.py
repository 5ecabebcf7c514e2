"""Whatever humans do and whenever a runner dies, the log alone says what happened."""

import asyncio
from random import Random
from typing import get_args

import pytest

from bcrew_engine.debate import events as e
from bcrew_engine.debate.reducer import fold, replay
from bcrew_engine.debate.schemas import ReadingReply, SharedReading
from bcrew_engine.debate.state import RecordOutdated, Speech
from bcrew_engine.tasks import cancel
from standins.debates import AGENTS, failure, fresh, reply, sensibly, typed

ACTS = [
    reply,
    lambda: typed("What about rain?"),
    lambda: typed("pm, well?", piped=True),
    lambda: reply(addressee="tech"),
    lambda: reply(manner="aside"),
    lambda: reply(addressee="pm", manner="ask"),
    lambda: reply(addressee="tech", read="later"),
    lambda: typed("Why?", to_bot=True),
    lambda: reply(manner="earlier"),
    e.PauseRequested,
    e.ContinueRequested,
    e.EndRequested,
    lambda: e.AgentLeft(agent=AGENTS["devil"]),
    lambda: e.AgentJoined(agent=AGENTS["devil"]),
]


async def dawdle(rng, most):
    for _ in range(rng.randrange(most)):
        await asyncio.sleep(0)


def improvise(stage, rng):
    async def scores(call):
        await dawdle(rng, 20)
        return failure("timeout") if rng.random() < 0.1 else rng.choice([0, 10, 50, 90])

    async def fills(call):
        await dawdle(rng, 100)
        if not call.asks_for((ReadingReply, SharedReading)):
            return sensibly(call)
        return rng.choice([failure("timeout"), *({"intent": it} for it in get_args(e.Intent))])

    def says(call):
        later = asyncio.Event()
        waiting.append(asyncio.ensure_future(dawdle(rng, 80)))
        waiting[-1].add_done_callback(lambda _: later.set())
        end = failure(rng.choice(["invalid", "bad_key"])) if rng.random() < 0.1 else " Done."
        return [" ".join(fresh() for _ in range(5)), later, end]

    waiting = []
    stage.model.scores, stage.model.says, stage.model.fills = scores, says, fills
    stage.publisher.streams = rng.random() < 0.7


@pytest.mark.parametrize("seed", range(40))
async def test_any_debate_replays_to_the_same_state_and_loses_no_reply(stage, seed):
    rng = Random(seed)
    improvise(stage, rng)
    stage.options |= {"lull_s": 0.02 * (seed % 3 > 0), "longest_gathering_s": 0.02 * (seed % 3)}
    running = await stage.start(opening=rng.random() < 0.5, max_turns=4, joined=seed % 4 == 3)
    sent, killed = [], False
    for _ in range(10):
        await dawdle(rng, 200)
        sent.append(rng.choice(ACTS)())
        await stage.human(sent[-1])
        if seed % 2 and rng.random() < 0.2:
            killed = True
            await cancel(running)
        if running.done():
            assert running.cancelled() or running.result()
            running = asyncio.create_task(stage.resume())
    await running
    debate = await stage.resume()

    log = await stage.store.read(stage.id)
    cut = rng.randrange(1, len(log))
    assert debate == replay(stage.id, log) == fold(replay(stage.id, log[:cut]), log[cut:])
    assert debate.at_rest
    assert stage.model.running == 0
    replies = [event.message_id for event in sent if isinstance(event, e.HumanReplied)]
    assert [said.message_id for said in debate.human_replies] == replies
    speeches = [said for said in debate.messages if isinstance(said, Speech)]
    assert all(said.interrupted or said.by_code or said.text.endswith("Done.") for said in speeches)
    # A runner that dies between showing and recording that has its speech shown again.
    shown = [it for it in stage.publisher.of(Speech) if it.kind != "answer"]
    assert (list(dict.fromkeys(shown)) if killed else shown) == speeches


@pytest.mark.parametrize("seed", range(20))
async def test_an_edit_or_a_deletion_shows_nothing_again_and_keeps_the_phase(stage, seed):
    rng = Random(seed)
    improvise(stage, rng)
    await stage.run(max_turns=2, joined=seed % 4 == 3)
    for _ in range(8):
        before = await stage.then(rng.choice(ACTS)())
        if (said := [it for it in before.human_replies if it.text]) and rng.random() < 0.6:
            await stage.store.erase(
                stage.id, rng.choice(said).message_id, rng.choice(["", fresh()])
            )
            after = await stage.stored()
            assert (after.phase, after.reason) == (before.phase, before.reason)
            assert [it.news for it in after.outbox] in ([], [RecordOutdated()])
            calls = stage.model.calls
            await stage.resume()
            assert stage.model.calls == calls
