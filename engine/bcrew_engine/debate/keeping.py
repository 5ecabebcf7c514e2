"""Keeping the ledger: what each message and bid adds to it, and when an agent may change its mind.

It is all drawn from the log by code. A bid's move says whether its point is an option or an
objection, so keeping it costs no call.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bcrew_engine.debate.evidence import claims_to_know, figures, figures_given, is_opinion
from bcrew_engine.debate.novelty import alike, is_new, mentions
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.ledger import LETTERS, Guess, Idea, Ledger, Objection, Stance
from bcrew_engine.text import one_line, sentences
from bcrew_engine.types import DEVIL, Bid

_OBJECTIONS_EACH = 3
_MOST_GUESSES = 200
_POINT_CHARS = 300


def with_facts(ledger: Ledger, text: str) -> Ledger:
    """A human or a document said `text`."""
    given = figures_given(text)
    guesses = {figure: it for figure, it in ledger.guesses.items() if figure not in given}
    return replace(ledger, given=ledger.given | given, guesses=guesses)


def with_seeds(ledger: Ledger, seeds: Iterable[str]) -> Ledger:
    for seed in seeds:
        if not any(alike(seed, idea.text) for idea in ledger.options):
            ledger = _with_option(ledger, Idea(seed, argued=False))
    return replace(ledger, seeded=True)


def with_speech(debate: Debate, speech: Speech) -> Ledger:
    """`speech` is the one that was live."""
    number = debate.live_index + 1
    ledger = with_guesses(debate.ledger, speech.agent.name, speech.text)
    if speech.interrupted or speech.kind == "summary":
        return ledger
    ledger = _brought_up(ledger, speech)
    move = speech.move or ("object" if _is_devils_first(speech, debate) else None)
    point = speech.point or one_line(speech.text, _POINT_CHARS)
    if move == "propose" and not any(alike(point, idea.text) for idea in ledger.options):
        return _with_option(ledger, Idea(point, argued=True))
    if move == "object" and not any(alike(point, it.text) for it in ledger.objections):
        return _with_objection(ledger, Objection(speech.agent.id, speech.agent.name, point, number))
    return ledger


def with_guesses(ledger: Ledger, name: str, text: str) -> Ledger:
    found: dict[str, Guess] = {}
    for sentence in sentences(text):
        for figure in _unheard(ledger, sentence):
            found.setdefault(figure, Guess(name, one_line(sentence, _POINT_CHARS)))
    guesses = [*ledger.guesses.items(), *found.items()][-_MOST_GUESSES:]
    return replace(ledger, guesses=dict(guesses)) if found else ledger


def invented(ledger: Ledger, text: str) -> str:
    """The first sentence that states a figure, new to the debate, as a fact about the humans."""
    claims = filter(claims_to_know, sentences(text))
    return next((claim for claim in claims if _unheard(ledger, claim)), "")


def with_bids(debate: Debate, bids: Sequence[Bid]) -> Ledger:
    ledger = debate.ledger
    for bid in bids:
        ledger = _conceded(_took_side(ledger, bid, debate), bid, debate)
    return ledger


def unexplored(ledger: Ledger) -> str:
    """For the facilitator to raise: an option that nobody has argued, or an untested figure."""
    options = (idea.text for idea in ledger.options if not idea.argued)
    guesses = (guess.text for guess in reversed(ledger.guesses.values()) if not guess.tested)
    return next(options, "") or next(guesses, "")


def _is_devils_first(speech: Speech, debate: Debate) -> bool:
    """An opening or an answer has no bid to say what it is. The devil's first is an objection."""
    whole = (it for it in debate.messages if isinstance(it, Speech) and not it.interrupted)
    return speech.agent.id == DEVIL and not any(it.agent.id == DEVIL for it in whole)


def _unheard(ledger: Ledger, sentence: str) -> list[str]:
    return [it for it in figures(sentence) if it not in ledger.given and it not in ledger.guesses]


def _took_side(ledger: Ledger, bid: Bid, debate: Debate) -> Ledger:
    idea = dict(zip(LETTERS, ledger.options, strict=False)).get(bid.favours)
    held = ledger.stances.get(bid.agent)
    if not idea or (
        held and (held.option == idea.text or not _has_reason(bid, held.since, debate))
    ):
        return ledger
    stance = Stance(idea.text, len(debate.messages))
    return replace(ledger, stances=ledger.stances | {bid.agent: stance})


def _conceded(ledger: Ledger, bid: Bid, debate: Debate) -> Ledger:
    """One reason meets one objection: the last that was raised before it."""
    own = [it for it in ledger.objections if it.agent == bid.agent and it.number < bid.because]
    if not bid.concedes or not own or not _has_reason(bid, own[-1].number, debate):
        return ledger
    # The same message cannot be cited again for the others.
    rest = (
        replace(it, number=bid.because) if it in own else it
        for it in ledger.objections
        if it is not own[-1]
    )
    return replace(ledger, objections=tuple(rest))


def _has_reason(bid: Bid, since: int, debate: Debate) -> bool:
    """The bid cites a later message, by someone else, that holds a new fact or argument."""
    if not since < bid.because <= len(debate.messages):
        return False
    cited = debate.messages[bid.because - 1]
    if isinstance(cited, Speech):
        return cited.agent.id != bid.agent and is_new(cited, debate)
    return bool(cited.text) and not is_opinion(cited.text, debate.terms)


def _brought_up(ledger: Ledger, speech: Speech) -> Ledger:
    said = f"{speech.point} {speech.text}"
    options = (
        Idea(it.text, it.argued or it.text == speech.brings_up or mentions(said, it.text))
        for it in ledger.options
    )
    tested = {
        figure: replace(guess, tested=True)
        for figure, guess in (ledger.guesses.items() if speech.brings_up else ())
        if guess.text == speech.brings_up
    }
    return replace(ledger, options=tuple(options), guesses=ledger.guesses | tested)


def _with_option(ledger: Ledger, idea: Idea) -> Ledger:
    """When the letters run out, it takes the place of the last option that no agent backs."""
    options = list(ledger.options)
    backed = {stance.option for stance in ledger.stances.values()}
    if len(options) < len(LETTERS):
        options.append(idea)
    elif spare := [n for n, option in enumerate(options) if option.text not in backed]:
        options[spare[-1]] = idea
    return replace(ledger, options=tuple(options))


def _with_objection(ledger: Ledger, objection: Objection) -> Ledger:
    """An agent keeps its first objection and its newest."""
    own = [it for it in ledger.objections if it.agent == objection.agent]
    dropped = own[1] if len(own) >= _OBJECTIONS_EACH else None
    kept = (it for it in ledger.objections if it is not dropped)
    return replace(ledger, objections=(*kept, objection))
