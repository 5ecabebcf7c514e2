import pytest
from prometheus_client import generate_latest

from bcrew.server.metrics import Metrics
from bcrew.settings import Sources, read_settings
from bcrew.wiring import open_services
from bcrew_engine.debate import events as e
from bcrew_engine.debate.schemas import CompactBid
from bcrew_engine.errors import Fenced, ModelError
from bcrew_engine.llm import Request, user_message
from bcrew_engine.ports import SessionInfo
from standins.bcrew import KEY, lively, model_env
from standins.debates import CREW, Tally, debate_of, opened, reply, speech
from standins.models import ModelServer, Refusal, Reply


@pytest.fixture
def metrics():
    return Metrics()


@pytest.fixture
async def server():
    async with ModelServer(lively, key=KEY) as server:
        yield server


@pytest.fixture
async def services(metrics, server, home):
    settings = read_settings(Sources({}, {"BCREW_HOME": str(home)} | model_env(server)))
    async with open_services(settings) as services:
        yield metrics.counting(services)


def value(metrics, name, **labels):
    return metrics.registry.get_sample_value(f"bcrew_{name}_total", labels)


def test_a_turn_is_a_whole_speech_that_is_not_the_summary_or_the_answer(metrics):
    start = e.SpeechStarted(speaker="pm", kind="turn")
    cut_short = [start, e.SpeechFinished(text="But", interrupted=True), start, e.SpeechRetracted()]
    summary = speech("facilitator", kind="summary")
    metrics.stored("a", [*speech("devil", kind="opening"), *cut_short, *summary, start])
    metrics.stored("b", [*summary, *speech("facilitator", kind="answer")])
    assert value(metrics, "turns") == 1
    metrics.stored("a", [e.SpeechFinished(text="Done.")])
    assert value(metrics, "turns") == 2


async def test_only_events_that_the_store_accepted_are_counted(metrics, services):
    store = services.store
    debate_id = await store.create([opened(topic="The merger")])
    for _ in range(2):
        await store.add(debate_id, reply("The merger"), key="one")
    with pytest.raises(Fenced):
        await store.append(
            debate_id,
            [e.DebatePaused(reason="budget")],
            SessionInfo.of(debate_of()),
            epoch=7,
            after=2,
        )
    assert (value(metrics, "debates_opened"), value(metrics, "replies")) == (1, 1)
    assert value(metrics, "pauses", reason="budget") == 0
    assert len(await store.read(debate_id)) == 2
    shown = generate_latest(metrics.registry).decode()
    assert "merger" not in shown
    assert debate_id not in shown


async def test_tokens_are_counted_by_kind_and_still_reach_the_debate(metrics, services, server):
    model, usages = services.models(CREW[1]).main, Tally()
    request = Request("Be brief.", user_message("Bikes? " * 50), 100)
    server.script = lambda request: Reply("Try it now.", cached_tokens=40)
    assert "".join([piece async for piece in model.stream(request, usages)]) == "Try it now."
    [usage] = usages
    assert usages.reserved[0] >= usage.output_tokens
    kinds = {"input": usage.input_tokens - 40, "cached": 40, "output": usage.output_tokens}
    assert {kind: value(metrics, "tokens", model=model.name, kind=kind) for kind in kinds} == kinds

    server.script = lambda request: Refusal(429)
    for call in (model.parse(request, CompactBid, usages), anext(model.stream(request, usages))):
        with pytest.raises(ModelError):
            await call
    assert value(metrics, "model_faults", cause="busy") == 2
