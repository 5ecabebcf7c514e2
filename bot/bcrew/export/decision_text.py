"""The decision record in plain words. Each front lays these out, and escapes them, its own way."""

from dataclasses import dataclass
from functools import cached_property

from bcrew.i18n import tr
from bcrew.presenter import fault_text
from bcrew_engine.answer import matrix
from bcrew_engine.answer.matrix import Standing
from bcrew_engine.answer.record import TOP_SCORE, Decision, Gap, Outlook, Quote, is_final
from bcrew_engine.builder.planning import went_on
from bcrew_engine.debate.state import Debate, Speech, Verdict
from bcrew_engine.text import count_words, sentences
from bcrew_engine.types import Mode

_CLOSE_CALL = 0.5
_LEADS_NAMED = 2
_SHORT_REPLY_WORDS = 8


def figure(number: float) -> str:
    return f"{number:.2f}".rstrip("0").rstrip(".")


def bar(total: float) -> str:
    filled = round(total)
    return "█" * filled + "░" * (TOP_SCORE - filled)


def humans_constraints(debate: Debate) -> dict[Quote, Quote | None]:
    """Each with the question just before it, if the reply is too short to make sense alone."""
    found: dict[Quote, Quote | None] = {}
    question = None
    for said in debate.messages[: debate.verdict.heard if debate.verdict else 0]:
        if isinstance(said, Speech):
            question = _closing_question(said)
        elif said.manner != "review":
            is_short = count_words(said.text) <= _SHORT_REPLY_WORDS
            for text in said.constraints:
                quote = Quote(name=said.author.name, text=" ".join(text.split()))
                found.setdefault(quote, question if is_short else None)
    return found


def _closing_question(speech: Speech) -> Quote | None:
    if not speech.text.rstrip().endswith(("?", "？")):
        return None
    return Quote(name=speech.agent.name, text=" ".join(sentences(speech.text)[-1].split()))


def caveats(debate: Debate, verdict: Verdict) -> list[str]:
    """What a reader must know before anything else."""
    outcome = verdict.outcome
    if isinstance(outcome, Decision):
        return DecisionText(outcome).caveats()
    found = [] if outcome.cause == "no_matrix" else [_why_none(debate, verdict, outcome)]
    if debate.answer and is_final(outcome) and not outcome.outlook:
        found.append(tr("record.no_outlook"))
    return [" ".join(found)] if found else []


def _why_none(debate: Debate, verdict: Verdict, gap: Gap) -> str:
    why = tr(f"record.{gap.cause}", detail=gap.detail).strip()
    unwritten = gap.cause in ("no_answer", "no_summary")
    if debate.answer and not unwritten and not went_on(debate, debate.answer.heard, verdict.heard):
        what = tr("record.kept" if verdict.standing else "answer.no_matrix")
    # Only a debate of an older version has the default mode, and it was never owed an answer.
    elif debate.answer or gap.cause == "no_answer" or debate.opened.mode != Mode():
        what = tr("answer.kept" if debate.answer else "answer.none")
        why = tr("record.no_answer") if unwritten else why
    else:
        what = tr("record.kept" if verdict.standing else "record.none")
    cause = fault_text(gap.fault) if gap.fault else ""
    again = "" if is_final(gap) or gap.cause == "budget" else tr("record.try_again")
    return " ".join(filter(None, (what, why, cause, again)))


def disagreements(outcome: Decision | Gap, *, has_answer: bool) -> list[str]:
    """Who would choose otherwise, the challenge, and the objections to what was chosen."""
    found, chosen = [], None
    if isinstance(outcome, Decision):
        text = DecisionText(outcome)
        chosen = text.chosen.name
        dissent = text.dissent(text.chosen)
        found = [tr("record.quote", name=it.name, text=it.text.strip()) for it in dissent]
        if not found and len(outcome.sheets) > 1:
            found.append(tr("record.unanimous"))
    if challenge := outcome.challenge:
        test = tr("record.test", test=challenge.test) if challenge.test else ""
        code = "answer.challenged" if has_answer else "record.assigned"
        case = tr(code, name=challenge.name, failure=_closed(challenge.failure))
        found.append(f"{case} {test}".strip())
    elif has_answer:
        found.append(tr("answer.unchallenged"))
    return found + [
        tr("record.objects", name=it.name, text=it.text)
        for it in outcome.objections
        if it.against is None or chosen in it.against
    ]


@dataclass(frozen=True)
class DecisionText:
    decision: Decision

    @cached_property
    def ranking(self) -> list[Standing]:
        return matrix.ranking(self.decision)

    @property
    def winner(self) -> Standing:
        return self.ranking[0]

    @property
    def chosen(self) -> Standing:
        """The answer's choice. Without an answer it is the winner."""
        if not self.decision.follows_answer:
            return self.winner
        return next(it for it in self.ranking if it.option == self.decision.written_for)

    @property
    def outlook(self) -> Outlook:
        return self.decision.outlook or Outlook()

    def caveats(self) -> list[str]:
        decision, found = self.decision, []
        if decision.missing:
            names = ", ".join(absence.name for absence in decision.missing)
            scored = len(decision.sheets)
            crew = scored + len(decision.missing)
            found.append(tr("record.missing", names=names, scored=scored, crew=crew))
            faults = (absence.fault for absence in decision.missing if absence.fault)
            found += dict.fromkeys(map(fault_text, faults))
        if self.chosen != self.winner:
            found += [self.agreement(), self.departure()]
        elif self._is_stale and (decision.outlook or decision.challenge):
            found.append(tr("record.stale", name=decision.options[decision.written_for].name))
        if any(sheet.agent for sheet in decision.sheets):
            found += [] if decision.outlook else [tr("record.no_outlook")]
            found += (
                [] if decision.challenge or decision.follows_answer else [tr("record.no_challenge")]
            )
        return [" ".join(found)] if found else []

    def agreement(self) -> str:
        """Whether the answer's choice has the highest total."""
        chosen, winner = self.chosen, self.winner
        if chosen == winner:
            return tr("answer.agrees", name=chosen.name)
        return tr("answer.departs", name=chosen.name, total=chosen.total, winner=winner.name)

    def departure(self) -> str:
        """Why it has not. The stored reason is about the option that led at first."""
        if self.chosen == self.winner:
            return ""
        if matrix.is_overruled(self.decision):
            return tr("answer.overruled")
        return _closed(self.decision.departure) or tr("answer.no_reason")

    def closeness(self) -> str:
        if len(self.ranking) < 2:
            return tr("record.alone", total=self.winner.total)
        first, second = self.ranking[:2]
        margin = first.total - second.total
        how = "tied" if not margin else "close" if margin < _CLOSE_CALL else "clear"
        names = "”, “".join(it.name for it in self.ranking[1:] if it.total == second.total)
        return tr(f"record.{how}", total=first.total, margin=margin, second=names)

    def title(self) -> str:
        tied = sum(standing.total == self.winner.total for standing in self.ranking) > 1
        return tr(
            "record.recommended_tied" if tied else "record.recommended", name=self.winner.name
        )

    def flips(self) -> list[str]:
        """The smallest change first."""
        found = [
            tr(
                "record.flip",
                winner=flip.winner,
                criterion=flip.criterion.name,
                weight=flip.weight,
                now=figure(flip.criterion.weight),
            )
            for flip in matrix.flips(self.decision)
        ]
        if not found:
            return [tr("record.no_flip")]
        how = "fragile" if matrix.is_fragile(self.decision) else "sturdy"
        return [f"{found[0]} {tr(f'record.{how}')}", *found[1:]]

    def reasons(self) -> list[str]:
        """From the matrix, and then from the debate. A winner by reweighing has only its pros."""
        first, found = self.winner, []
        for second in self.ranking[1:2]:
            for index in matrix.leads(self.decision, first, second)[:_LEADS_NAMED]:
                scores = {"ours": figure(first.scores[index]), "its": figure(second.scores[index])}
                criterion = self.decision.criteria[index].name
                found.append(tr("record.lead", criterion=criterion, second=second.name, **scores))
        argued = () if self._is_stale else self.outlook.reasons
        return [*found, *(argued or self.decision.options[first.option].pros)]

    def dissent(self, against: Standing) -> list[Quote]:
        """The agents whose own scores put another option ahead of that one."""
        found, code = [], "record.prefers" if against == self.winner else "answer.prefers"
        for sheet in self.decision.sheets:
            totals = matrix.totals_of(sheet, self.decision)
            best, ours = totals.index(max(totals)), totals[against.option]
            if totals[best] > ours:
                name = self.decision.options[best].name
                text = tr(code, option=name, its=totals[best], ours=ours)
                found.append(
                    Quote(name=sheet.name, text=" ".join([text, *sheet.remarks[best:][:1]]))
                )
        return found

    def table(self, names: list[str]) -> list[list[str]]:
        """A row for each criterion and one for the totals, under `names` for the ranked options."""
        rows = [
            [it.name, f"{figure(it.weight)}%", *(figure(s.scores[n]) for s in self.ranking)]
            for n, it in enumerate(self.decision.criteria)
        ]
        totals = [tr("record.total"), "100%", *(f"{it.total:.2f}" for it in self.ranking)]
        return [[tr("record.criterion"), tr("record.weight"), *names], *rows, totals]

    @property
    def _is_stale(self) -> bool:
        return self.winner.option != self.decision.written_for


def _closed(sentence: str) -> str:
    return f"{sentence}." if sentence[-1:].isalnum() else sentence
