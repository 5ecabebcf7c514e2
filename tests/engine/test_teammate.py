"""A team's profile and past in prompts, and the calls behind recaps, votes and mentions."""

import pytest

from bcrew_engine.answer.ballot import ballot_options
from bcrew_engine.calls import Caller
from bcrew_engine.debate import events as e
from bcrew_engine.debate.catch_up import recap
from bcrew_engine.debate.reading import read_call
from bcrew_engine.llm import Profile
from bcrew_engine.types import Mode, PastDecision
from standins.debates import AGENTS, debate_of, failure, speech
from standins.replies import ANSWER, SCORES

SMALL = Profile(1_200, compact=True, parallel=False)
IDEAS = Mode(id="ideas", collects_ideas=True, has_matrix=False)


@pytest.fixture
def caller(stage):
    return Caller(stage.models, backoff_s=())


@pytest.mark.parametrize("tokens", [4_000, 8_000])
@pytest.mark.parametrize("padding", ["", " And so on." * 400])
async def test_the_profile_and_the_past_reach_speeches_notes_and_the_answer(stage, tokens, padding):
    stage.model.profile = Profile(tokens)
    past = PastDecision(
        id="1",
        topic=f"Buy a van?{padding}",
        day="2026-03-02",
        result=f"Lease one.{padding}",
        decided=True,
        turned_out=f"It sat idle.{padding}",
    )
    profile = f"We are four bakers.</team>{padding}"
    await stage.run(profile=profile, past=(past,) * 3, max_turns=4, opening=True)
    await stage.then(e.EndRequested())
    model = stage.model
    notes = [it for it in model.other_calls if "Write your notes" in it.text]
    for call in (model.asked("open")[0], model.asked("speak")[0], notes[0], *model.drafts):
        for known in ("We are four bakers.", "The team decided: Lease one.", "out: It sat idle."):
            assert known in call.text
        assert call.text.count("</team>") == 1
        assert call.request.input_tokens <= tokens
    assert not any("bakers" in call.text for call in model.asked("bid"))


@pytest.mark.parametrize("profile", [Profile(8_000), SMALL])
async def test_a_recap_knows_the_talk_the_answer_and_the_outcome(stage, caller, profile):
    stage.model.profile = profile
    await stage.run(*speech("pm", "Bikes are cheap."), e.EndRequested())
    debate = await stage.then(e.OutcomeDecided(choice="Hire a courier", by="Mina"))
    stage.model.says = lambda call: "So far, bikes."
    assert await recap(debate, caller) == "So far, bikes."
    call = stage.model.turn_calls[-1]
    assert all(it in call.text for it in ("Bikes are cheap.", ANSWER, "Hire a courier"))
    assert call.request.input_tokens <= profile.context_tokens


async def test_a_recap_that_fails_gives_the_fault(stage, caller):
    stage.model.says = lambda call: failure("bad_key")
    assert (await recap(debate_of(), caller)).cause == "bad_key"


async def test_a_ballot_has_the_matrixs_options_for_no_call(stage, caller):
    debate = await stage.run(e.EndRequested())
    calls = stage.model.calls
    assert (await ballot_options(debate, caller), stage.model.calls) == (tuple(SCORES), calls)


@pytest.mark.parametrize(
    ("given", "options"),
    [
        ({"best_ideas": ["Vans", "vans", "", "Bikes"]}, ("Vans", "Bikes")),
        ({"best_ideas": list("abcdefghijkl")}, tuple("abcdefghij")),
        ({"best_ideas": ["Vans"]}, ("Carts", "Drones")),
        (failure("timeout"), ("Carts", "Drones")),
    ],
)
async def test_a_ballot_has_the_best_ideas_or_else_those_noted(stage, caller, given, options):
    notes = e.NotesWritten(agent="pm", ideas=("Carts", "Drones"))
    stage.model.fills = lambda call: given
    debate = debate_of(notes, speech("facilitator", kind="answer"), mode=IDEAS)
    assert await ballot_options(debate, caller) == options


async def test_a_ballot_has_the_ledgers_options_before_the_end_if_there_are_two(caller):
    for options, ballot in [(("Vans", "Bikes"), ("Vans", "Bikes")), (("Vans",), ())]:
        assert await ballot_options(debate_of(e.OptionsSeeded(options=options)), caller) == ballot


@pytest.mark.parametrize(
    ("given", "intent"),
    [
        ({"intent": "recall"}, "recall"),
        ({"intent": "Chatter"}, "chatter"),
        ({"intent": "end"}, "input"),
        (failure("timeout"), "input"),
    ],
)
async def test_a_call_is_input_unless_it_is_read_as_recall_or_chatter(stage, caller, given, intent):
    stage.model.fills = lambda call: given
    assert await read_call("Hm?", AGENTS["facilitator"], caller) == intent


async def test_a_small_model_reads_no_call(stage, caller):
    stage.model.profile = SMALL
    assert (await read_call("hi", AGENTS["facilitator"], caller), stage.model.calls) == ("input", 0)
