"""Notes, the first questions, and how the answer is drafted, challenged and revised."""

import asyncio
from itertools import count

import pytest

from bcrew_engine.answer.schemas import ChallengeReply, FrameReply, NotesReply, QuestionsReply
from bcrew_engine.budget import Allowance
from bcrew_engine.debate import events as e
from bcrew_engine.debate.schemas import LedgerReply, ReadingReply
from bcrew_engine.debate.state import Retraction, Speech
from bcrew_engine.llm import Profile
from bcrew_engine.tasks import cancel
from bcrew_engine.types import Bid, Document, Mode, Section
from standins.debates import (
    AGENTS,
    CREW,
    ScriptedModel,
    failure,
    fresh,
    read,
    reply,
    sensibly,
    typed,
    until,
)
from standins.replies import ANSWER, DRAFT, written

IDEAS = Mode(id="ideas", has_matrix=False, collects_ideas=True, techniques=("Reverse.", "Borrow."))


def script(stage, **scripts):
    """Each script answers the schema that has its name as a key. The rest are answered sensibly."""

    def fills(call):
        key = next((key for key in scripts if key in call.schema.model_fields), None)
        return scripts[key](call) if key else sensibly(call)

    stage.model.fills = fills


def own_notes(call):
    return {"notes": f"Notes of {call.agent.id}.", "gist": f"Gist of {call.agent.id}."}


async def ended(stage, *events, **options):
    await stage.run(*events, **{"max_turns": 6, "opening": True} | options)
    return await stage.then(e.EndRequested())


def failed_steps(stage):
    return [(it.step, it.agent) for it in stage.publisher.of(e.AnswerStepFailed)]


async def test_the_summary_comes_first_then_the_answer_which_is_no_message(stage):
    debate = await ended(stage)
    shown = [
        it.kind if isinstance(it, Speech) else it.stage
        for it in stage.publisher.of(Speech | e.StageBegan)
    ]
    assert shown[6:] == ["summary", "notes", "draft", "challenge", "revision", "answer", "record"]
    assert (debate.answer.text, debate.turns_taken, len(debate.messages)) == (ANSWER, 6, 7)
    assert debate == await stage.stored()


async def test_notes_are_written_alone_from_the_humans_words_after_the_first_word(stage):
    script(stage, notes=lambda call: own_notes(call) if stage.model.asked("open") else 1 / 0)
    debate = await ended(
        stage, reply("We have 730 euros."), documents=[Document(name="a", text="Rent.")]
    )
    calls = stage.model.given(NotesReply)
    assert [call.agent for call in calls] == list(CREW)
    for call in calls:
        assert all(needed in call.text for needed in ("730 euros", "Rent."))
        assert not any(it.text in call.text for it in debate.messages[1:])
        assert (call.agent.text in call.text) is not call.agent.facilitates


async def test_an_agent_speaks_with_its_own_notes_and_bids_with_their_gist(stage):
    script(stage, notes=own_notes)
    await stage.run(opening=True, max_turns=8)
    speech, bid = stage.model.asked("speak")[-1], stage.model.asked("bid")[-1]
    assert (speech.text.count("Notes of"), f"Notes of {speech.agent.id}" in speech.text) == (
        1,
        True,
    )
    assert ("Notes of" in bid.text, f"Gist of {bid.agent.id}" in bid.text) == (False, True)


async def test_notes_that_never_come_hold_up_no_turn(stage):
    script(stage, notes=lambda call: asyncio.Event().wait())
    assert ((await stage.run(max_turns=5)).turns_taken, stage.model.running) == (5, 0)


@pytest.mark.parametrize(
    ("said", "calls"), [(read("We sold the van."), 8), (read("lol", intent="chatter"), 4)]
)
async def test_only_notes_that_predate_real_input_are_written_again(stage, said, calls):
    await stage.run(max_turns=6)
    await stage.then(said)
    assert len(stage.model.given(NotesReply)) == 4
    await stage.then(e.EndRequested())
    assert len(stage.model.given(NotesReply)) == calls
    assert all(said.text in call.text for call in stage.model.given(NotesReply)[4:])


async def test_notes_are_brought_up_to_date_while_the_summary_is_still_being_written(stage):
    await stage.run(max_turns=6)
    await stage.then(reply("We sold the van."))
    stage.model.says = lambda call: ["In short,", asyncio.Event()]
    await stage.human(e.EndRequested())
    running = asyncio.create_task(stage.resume())
    await until(lambda: len(stage.model.given(NotesReply)) == 8)
    await cancel(running)


async def test_the_writer_gets_notes_humans_and_findings_but_no_transcript_or_ranking(stage):
    stage.model.says = lambda call: f"Ice melts. Flour is cheap. Filler {fresh()}"
    stage.model.scores = lambda call: Bid(
        agent="",
        score={"pm": 30, "facilitator": 0}.get(call.agent.id, 90),
        point=f"{call.agent.id} {fresh()}",
    )
    found = {"objection": "Ice melts.", "discovery": "Flour is cheap."}
    script(
        stage,
        notes=own_notes,
        speeches=lambda call: {"speeches": [{"number": n, **found} for n in range(1, 9)]},
    )
    await ended(stage, reply("We have 730 euros."), max_turns=5)
    first, last = stage.model.drafts
    for call in (first, last, *stage.model.given(ChallengeReply)):
        assert all(f"Notes of {agent.id}." in call.text for agent in CREW)
        assert all(it in call.text for it in ("730 euros", *found.values(), "- pm Alpha"))
        assert not any(it in call.text for it in ("Filler", "Buy a van", "backed by"))
    assert DRAFT in stage.model.given(ChallengeReply)[0].text
    assert all(it in last.text for it in (DRAFT, "Nobody orders twice.", "Take deposits."))


async def test_a_speech_that_the_ledger_missed_still_reaches_the_writer(stage):
    script(stage, speeches=lambda call: failure("refused"))
    debate = await ended(stage, max_turns=2)
    assert debate.messages[0].text in stage.model.drafts[0].text


async def test_without_a_devil_another_agent_that_argued_challenges(stage):
    crew = tuple(AGENTS[agent] for agent in ("facilitator", "tech", "pm"))
    assert (await ended(stage, crew=crew)).decision.challenge.name == "Tech Lead"


async def test_missing_notes_and_a_failed_challenge_are_named_and_the_answer_still_comes(stage):
    script(
        stage,
        notes=lambda call: failure("timeout") if call.agent.id == "pm" else own_notes(call),
        failure=lambda call: failure("timeout"),
    )
    assert (await ended(stage)).answer.text == ANSWER
    assert failed_steps(stage) == [("notes", "pm"), ("challenge", "devil")]


async def test_if_the_last_draft_fails_the_first_stands(stage):
    async def half_then_failure(call):
        if written(call.text) == DRAFT:
            return DRAFT
        asyncio.get_running_loop().call_later(0.05, (shown := asyncio.Event()).set)
        return ["Half of", shown, failure("timeout")]

    stage.model.writes = half_then_failure
    debate = await ended(stage)
    assert (debate.answer.text, failed_steps(stage)) == (DRAFT, [("revision", "facilitator")])
    assert (len(stage.publisher.of(Retraction)), bool(debate.decision)) == (1, True)


async def test_if_no_draft_can_be_written_ending_again_tries_again(stage):
    stage.model.writes = lambda call: failure("refused")
    debate = await ended(stage)
    assert (debate.answer, debate.verdict.outcome.cause) == (None, "no_answer")
    stage.model.writes = lambda call: written(call.text)
    assert (await stage.then(e.EndRequested())).answer.text == ANSWER
    assert len(stage.model.asked("sum_up")) == 1


async def test_a_first_draft_that_stands_is_redone_for_a_reply_that_it_missed(stage):
    async def challenge(call):
        await stage.human(reply("We sold the van."))
        await until(lambda: stage.event_log.debate.replies)
        return sensibly(call)

    script(stage, failure=challenge)
    stage.model.writes = lambda call: DRAFT if written(call.text) == DRAFT else failure("refused")
    assert (await ended(stage)).answer.text == DRAFT
    assert not any("sold the van" in call.text for call in stage.model.given(FrameReply))
    stage.model = ScriptedModel()
    assert (await stage.then(e.EndRequested())).answer.text == ANSWER


async def test_a_summary_that_is_refused_does_not_cost_the_answer(stage):
    await stage.run(max_turns=1)
    stage.model.says = lambda call: failure("refused")
    debate = await stage.then(e.EndRequested())
    assert (debate.summary.by_code, debate.answer.text) == (True, ANSWER)


async def test_a_small_model_in_a_mixed_crew_is_not_asked_for_the_challenge(stage):
    stage.understudies["devil"] = small = ScriptedModel("test:small")
    small.profile = Profile(1_200, compact=True)
    assert (await ended(stage)).decision.challenge.name == "Tech Lead"


async def test_deleting_a_reply_takes_back_an_answer_that_is_being_written(stage):
    def writes(call):
        leaks = "zebra" in call.text and written(call.text) == ANSWER
        return ["The code is", asyncio.Event()] if leaks else written(call.text)

    stage.model.writes = writes
    await stage.open(max_turns=0)
    await stage.store.add(stage.id, secret := reply("The code is zebra."), key=secret.message_id)
    running = asyncio.create_task(stage.resume())
    await until(lambda: stage.publisher.frames)
    await stage.store.erase(stage.id, secret.message_id)
    assert ((await running).answer.text, len(stage.publisher.of(Retraction))) == (ANSWER, 1)


async def test_ending_again_after_a_deletion_brings_back_the_notes(stage):
    await stage.open(max_turns=1)
    await stage.store.add(stage.id, aside := reply("// lol", manner="aside"), key=aside.message_id)
    await stage.resume()
    await stage.then(e.EndRequested())
    await stage.store.erase(stage.id, aside.message_id)
    assert not (await stage.resume()).notes
    assert len((await stage.then(e.EndRequested())).notes) == 4


async def test_at_any_budget_there_is_a_summary_and_a_paid_draft_is_never_lost(stage):
    await stage.run(max_turns=1)
    log, answers = await stage.store.read(stage.id), set()
    for calls in range(16):
        stage.id = await stage.store.create(log)
        spent = (await stage.stored()).tokens
        stage.options["allowance"] = Allowance(spent + 100 * calls)
        debate = await stage.then(e.EndRequested())
        assert (debate.phase, debate.summary.by_code) == ("ended", False)
        assert debate.tokens <= spent + 100 * max(calls, 1)
        answers.add(debate.answer and debate.answer.text)
        assert debate.answer or not any(
            isinstance(it, e.AnswerDrafted) for it in await stage.store.read(stage.id)
        )
    assert answers == {None, DRAFT, ANSWER}


async def test_a_runner_that_dies_anywhere_in_the_ending_pays_for_no_finished_step_again(stage):
    await stage.run(max_turns=6)
    start = len(await stage.store.read(stage.id))
    await stage.then(e.EndRequested())
    log = await stage.store.read(stage.id)
    for length in range(start + 1, len(log)):
        stage.id = await stage.store.create(log[:length])
        stage.model.other_calls.clear()
        debate, done = await stage.resume(), {type(event) for event in log[:length]}
        assert (debate.answer.text, debate.phase) == (ANSWER, "ended")
        assert not stage.model.given(NotesReply)
        repeated = {
            e.AnswerDrafted: [it for it in stage.model.drafts if written(it.text) == DRAFT],
            e.DraftChallenged: stage.model.given(ChallengeReply),
            e.OptionsFramed: stage.model.given(FrameReply),
        }
        assert all(bool(calls) is (event not in done) for event, calls in repeated.items())


async def test_with_no_turns_there_is_an_answer_and_no_speech_or_summary(stage):
    debate = await stage.run(typed("We have 730 euros.", piped=True), max_turns=0)
    assert (debate.phase, debate.answer.text, stage.model.turn_calls) == ("ended", ANSWER, [])
    assert (len(stage.model.given(NotesReply)), bool(debate.decision)) == (4, True)
    await stage.then(e.EndRequested())
    assert len(stage.model.drafts) == 2
    await stage.then(reply("We sold the van.", addressee="pm", manner="ask"))
    assert "We sold the van." in stage.model.drafts[-1].text


async def test_a_small_model_writes_one_answer_with_no_notes_questions_or_challenge(stage):
    stage.model.profile = Profile(1_200, compact=True, parallel=False)
    assert (await ended(stage)).answer.text == ANSWER
    assert len(stage.model.drafts) == 1
    assert not any(
        map(stage.model.given, (NotesReply, QuestionsReply, ChallengeReply, LedgerReply))
    )


async def test_the_first_questions_take_no_turn_and_cause_no_pause(stage):
    stage.model.scores = lambda call: 60 * (not stage.publisher.of(e.QuestionsAsked))
    script(stage, questions=lambda call: {"questions": ["How far?", "How many?", "Who?", "Why?"]})
    debate = await stage.run(opening=True)
    [asked] = stage.publisher.of(e.QuestionsAsked)
    assert asked.questions == ("How far?", "How many?", "Who?")
    assert (debate.reason, debate.replies) == ("quiet", ())
    await stage.then(typed("Two km."))
    assert len(stage.model.given(QuestionsReply)) == 1
    assert "How far?" in stage.model.given(ReadingReply)[0].text


async def test_new_input_starts_a_round_by_another_technique_and_every_idea_is_kept(stage):
    serial = count()
    script(
        stage,
        notes=lambda call: {"notes": "", "ideas": [f"Idea {next(serial)}.", "A shared idea."]},
        speeches=lambda call: {"speeches": [{"number": 1, "ideas": ["A spoken idea."]}]},
    )
    await stage.run(mode=IDEAS, max_turns=6)
    for text, technique in (("Wilder please.", "Reverse."), ("No money.", "Borrow.")):
        await stage.then(typed(text))
        assert all(technique in call.text for call in stage.model.given(NotesReply)[-4:])
        assert technique in stage.model.asked("speak")[-1].text
    debate = await stage.then(e.EndRequested())
    expected = {"A shared idea.", "A spoken idea.", *(f"Idea {n}." for n in range(12))}
    assert sorted(idea.text for idea in debate.ideas) == sorted(expected)
    assert all(idea in stage.model.drafts[0].text for idea in expected)
    assert (debate.verdict.outcome.cause, stage.model.given(FrameReply)) == ("no_matrix", [])
    assert debate.verdict.outcome.outlook


@pytest.mark.parametrize("budget", [2_000, 8_000])
@pytest.mark.parametrize("size", [4, 12])
async def test_every_call_fits_and_the_writer_sees_every_agent_however_large_the_crew(
    stage, budget, size
):
    more = [AGENTS["pm"].model_copy(update={"id": f"pm{n}"}) for n in range(size - 4)]
    stage.model.profile = Profile(budget)
    stage.model.writes = lambda call: "자전거 " * 900
    script(stage, notes=lambda call: {"notes": f"Notes of {call.agent.id}. {'word ' * 900}"})
    notes = Document(name="notes.md", text="Rent is due. " * 5_000)
    await ended(stage, reply("We have 730 euros."), crew=(*CREW, *more), documents=[notes])
    for call in (*stage.model.turn_calls, *stage.model.other_calls):
        assert call.request.input_tokens <= budget
    assert stage.model.drafts[0].text.count("Notes of") == size
    assert all("730 euros" in call.text for call in stage.model.drafts)


async def test_a_reply_that_is_deleted_during_the_ending_leaves_the_notes_and_the_drafts(stage):
    def echo(call):
        return "zebra" * ("zebra" in call.text)

    stage.model.writes = lambda call: f"{written(call.text)} {echo(call)}"
    script(
        stage,
        notes=lambda call: {"notes": f"Notes. {echo(call)}"},
        failure=lambda call: asyncio.Event().wait() if echo(call) else sensibly(call),
    )
    secret = reply("The code is zebra.")
    await stage.run(max_turns=1)
    await stage.store.add(stage.id, secret, key=secret.message_id)
    await stage.human(e.EndRequested())
    running = asyncio.create_task(stage.resume())
    await until(lambda: stage.model.given(ChallengeReply))
    await stage.store.erase(stage.id, secret.message_id)
    debate = await running
    assert (debate.answer.text, len(debate.notes)) == (ANSWER, 4)
    assert "zebra" not in str(await stage.store.read(stage.id))


async def test_notes_see_what_their_author_looks_up_and_the_answer_cites_it_by_page(stage):
    pages = [f"Bicycles deliver. {fresh()}\n" * 30 for _ in range(60)]
    pages[51] = "Early termination costs 9,400 pounds.\n"
    starts = [len("".join(pages[:n])) for n in range(60)]
    sections = [Section(start=it, label=f"p. {n}") for n, it in enumerate(starts, 1)]
    lease = Document(name="lease.pdf", text="".join(pages), sections=sections)
    noted = {"notes": 'Mind this [lease.pdf: "costs 9,400"].', "gist": "Wait."}
    script(stage, look_ups=lambda _: {"look_ups": ["termination fee"]}, notes=lambda _: noted)
    said = 'It is dear [lease.pdf: "costs 9,400 pounds"], and safe [poll.pdf: "all agree"].'
    stage.model.writes = lambda call: said
    debate = await stage.run(max_turns=0, documents=[lease])
    notes = stage.model.given(NotesReply)
    assert ["[p. 52]\nEarly termination" in it.text for it in notes] == [True] * len(CREW)
    assert debate.answer.text == "It is dear [lease.pdf, p. 52], and safe [poll.pdf: not read]."
    assert [it.quote for it in debate.answer.citations] == ["costs 9,400 pounds"]
    for call in (stage.model.drafts[0], stage.model.given(FrameReply)[0]):
        assert "Early termination" in call.text
