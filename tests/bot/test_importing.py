import json
from pathlib import Path

import pytest

from bcrew.export.json_export import as_json
from bcrew.export.json_import import read_session
from bcrew.export.markdown import as_markdown
from bcrew_engine.answer.record import Gap
from bcrew_engine.answer.schemas import ScoresReply
from bcrew_engine.answer.weighing import read_weights
from bcrew_engine.debate import events as e
from bcrew_engine.debate.reducer import replay
from bcrew_engine.errors import BadInput
from bcrew_engine.types import Document, Fault
from standins.debates import AGENTS, Stage, after, debate_of, failure, reply, sensibly
from standins.decisions import decided
from standins.replies import SCORES, WEIGHTS
from standins.stores import fake_redis_store


def minimal(**changes):
    said = [("user", "Budget is 730 euros"), ("gone", "Rain."), ("facilitator", "Try it.")]
    return {
        "id": "2026-12-25-007",
        "topic": "Bikes?",
        "agents": ["facilitator", "gone"],
        "messages": [
            {"id": str(n), "speaker": who, "content": text, "timestamp": "2026-12-25T09:00:00Z"}
            for n, (who, text) in enumerate(said)
        ],
        "createdAt": "2026-12-25T09:00:00Z",
        "updatedAt": "2026-12-25T09:05:00Z",
    } | changes


def decision(scores=SCORES, scale=1):
    return {
        "criteria": [{"name": name, "weight": it * scale} for name, it in WEIGHTS.items()],
        "options": [
            {"name": name, "scores": dict(zip(WEIGHTS, row, strict=False)), "total": 9.9}
            for name, row in scores.items()
        ],
        "recommended": "Do nothing",
    }


def imported(session, known=AGENTS):
    data = session if isinstance(session, bytes) else json.dumps(session).encode()
    Path("session.json").write_bytes(data)
    read = read_session(Path("session.json"), known, e.Rules(), {})
    return replay(read.id, read.log)


async def test_a_file_with_only_the_first_fields_opens_and_goes_on_without_its_agent():
    debate = imported(minimal())
    assert (debate.id, debate.phase, debate.summary.text) == ("2026-12-25-007", "ended", "Try it.")
    assert as_json(debate).items() >= {"agents": ["facilitator", "gone"]}.items()
    assert as_json(debate)["updatedAt"] == "2026-12-25T09:05:00Z"
    async with fake_redis_store() as store:
        stage = Stage(store)
        stage.id = await store.create(read_session(Path("session.json"), AGENTS, e.Rules(), {}).log)
        assert (await stage.then(reply(manner="ask"))).messages[4].agent.id == "gone"


@pytest.mark.parametrize("scale", [1, 0.01, 4])
def test_the_files_totals_and_recommendation_are_worked_out_again(scale):
    exported = as_json(imported(minimal(decision=decision(scale=scale))))["decision"]
    assert [option["total"] for option in exported["options"]] == [7.75, 6.75, 5.3]
    assert [criterion["weight"] for criterion in exported["criteria"]] == list(WEIGHTS.values())
    assert exported["recommended"] == "Pilot one street"


@pytest.fixture
async def lived():
    async with fake_redis_store() as store:
        stage = Stage(store)
        stage.model.says = lambda cue: f"About {len(stage.model.turn_calls)} 자전거."
        stage.model.fills = lambda form: (
            failure("timeout")
            if form.asks_for(ScoresReply) and form.agent.id == "tech"
            else sensibly(form)
        )
        file = Document(name="a.md", text="Rent is 900.")
        await stage.run(reply(documents=[file]), opening=True, max_turns=4, documents=[file])
        await stage.human(e.AgentLeft(agent=AGENTS["pm"]))
        await stage.human(reply("// Budget is 730 euros", manner="aside"))
        debate = await stage.then(e.EndRequested())
        yield await stage.then(e.DecisionWeighed(weights=read_weights("reach=61", debate.decision)))


async def test_export_import_and_export_again_gives_the_same_even_with_no_agent_files(lived):
    no_matrix = decided(Gap(cause="no_options", fault=Fault(cause="invalid", model="m")))
    went_on = after(no_matrix, reply("We must sell the van."))
    for debate in (lived, no_matrix, went_on, debate_of(), debate_of("facilitator")):
        again = imported(as_json(debate), known={})
        assert as_json(again) == as_json(debate)
        assert as_markdown(again) == as_markdown(debate).replace("Models: test:model.\n\n", "")


async def test_a_score_corrected_by_hand_counts(lived):
    session = as_json(lived)
    session["decision"]["options"][2]["scores"] = dict.fromkeys(WEIGHTS, 10)
    assert as_json(imported(session))["decision"]["recommended"] == "Do nothing"


CLEAN = json.dumps(minimal(), indent=2)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\r\n\r\n" + CLEAN.replace("\n", "\r\n") + "\r\n").encode(),
        CLEAN.replace(':00Z"', ':00"').encode(),
        CLEAN.replace("T09:00:00Z", " 18:00:00.000+09:00").encode(),
        CLEAN.replace("createdAt", "created_at").replace('"topic', '"Topic').encode(),
        CLEAN.replace('"user"', '"User"').replace('"gone"', '"GONE"').encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(data):
    assert as_json(imported(data)) == as_json(imported(CLEAN.encode()))


@pytest.mark.parametrize(
    ("session", "error"),
    [
        (b"", "not_json"),
        (b"# Bikes", "not_json"),
        (b"[]", "not_a_session"),
        pytest.param(b"[" * 200_000, "not_a_session", id="nested"),
        pytest.param(b" " * (20 * 2**20 + 1), "too_big", id="big"),
        (CLEAN.replace("Rain", "Café").encode("cp1252"), "not_utf8"),
        (minimal(_schema="other"), "not_a_session"),
        (minimal(_version=2), "newer"),
        (minimal(topic=" "), "bad_field.*topic"),
        (minimal(topic="x" * 4_001), "long_topic"),
        (minimal(createdAt="yesterday"), "bad_field.*createdAt"),
        (minimal(messages=[{"speaker": "pm"}]), "bad_field.*messages.0.content"),
        (minimal(agents=list("abcdefghijkl")), "too_many"),
        (minimal(decision=decision({"A": [9, 8, 8, 5, 9]})), "no_score.*Fun"),
        (minimal(decision=decision({"A": [9, 8, 8, 5, 9, 11]})), "bad_field.*scores.Fun"),
        (minimal(decision=decision({"A": [9, 8, 8, 5, 9, float("nan")]})), "bad_field"),
        (minimal(decision=decision({"A": [1] * 6, "a": [2] * 6})), "named_twice"),
    ],
)
def test_what_cannot_be_imported_is_named(session, error):
    with pytest.raises(BadInput, match=error):
        imported(session)


@pytest.mark.parametrize("wanted", ["../../x", "last", "-rf", "a b", "\x1b[2J", ""])
def test_an_id_that_could_do_harm_is_not_kept(wanted):
    assert imported(minimal(id=wanted)).id == ""


def test_no_escape_comes_in_with_a_file():
    said = [{"speaker": "pm\x1b", "name": "\x1b[2J", "content": "\x1b]0;x\x07\ud800"}]
    assert "\x1b" not in as_markdown(imported(minimal(topic="\x1b[31mRed", messages=said)))
