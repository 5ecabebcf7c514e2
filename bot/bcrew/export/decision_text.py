"""The decision record in plain words. Each front lays these out, and escapes them, its own way."""

from dataclasses import dataclass
from functools import cached_property

from bcrew.i18n import tr
from bcrew.presenter import fault_text
from bcrew_engine.answer import matrix
from bcrew_engine.answer.matrix import Standing
from bcrew_engine.answer.record import TOP_SCORE, Decision, Gap, Outlook, Quote, is_final
from bcrew_engine.debate.state import Debate, Speech

_CLOSE_CALL = 0.5
_LEADS_NAMED = 2


def figure(number: float) -> str:
    return f"{number:.2f}".rstrip("0").rstrip(".")


def bar(total: float) -> str:
    filled = round(total)
    return "█" * filled + "░" * (TOP_SCORE - filled)


def humans_constraints(debate: Debate) -> list[Quote]:
    heard = debate.messages[: debate.verdict.heard if debate.verdict else 0]
    quotes = (
        Quote(name=reply.author.name, text=" ".join(text.split()))
        for reply in heard
        if not isinstance(reply, Speech)
        for text in reply.constraints
    )
    return list(dict.fromkeys(quotes))


def open_objections(outcome: Decision | Gap) -> list[str]:
    """An objection to an option that lost is no dissent from the winner."""
    winner = matrix.ranking(outcome)[0].name if isinstance(outcome, Decision) else None
    return [
        tr("record.objects", name=it.name, text=it.text)
        for it in outcome.objections
        if it.against is None or winner in it.against
    ]


def why_none(gap: Gap, *, earlier_stands: bool = False) -> str:
    cause = fault_text(gap.fault) if gap.fault else ""
    why = tr(f"record.{gap.cause}", detail=gap.detail).strip()
    again = "" if is_final(gap) or gap.cause == "budget" else tr("record.try_again")
    return " ".join(
        filter(None, (tr("record.kept" if earlier_stands else "record.none"), why, cause, again))
    )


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
    def outlook(self) -> Outlook:
        return self.decision.outlook or Outlook()

    def caveats(self) -> list[str]:
        """What a reader must know before anything else."""
        decision, found = self.decision, []
        if decision.missing:
            names = ", ".join(absence.name for absence in decision.missing)
            scored = len(decision.sheets)
            crew = scored + len(decision.missing)
            found.append(tr("record.missing", names=names, scored=scored, crew=crew))
            faults = (absence.fault for absence in decision.missing if absence.fault)
            found += dict.fromkeys(map(fault_text, faults))
        if self._is_stale and (decision.outlook or decision.challenge):
            found.append(tr("record.stale", name=decision.options[decision.written_for].name))
        if any(sheet.agent for sheet in decision.sheets):
            found += [] if decision.outlook else [tr("record.no_outlook")]
            found += [] if decision.challenge else [tr("record.no_challenge")]
        return [" ".join(found)] if found else []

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

    def dissent(self) -> list[Quote]:
        """The agents whose own scores put another option first."""
        found = []
        for sheet in self.decision.sheets:
            totals = matrix.totals_of(sheet, self.decision)
            best, ours = totals.index(max(totals)), totals[self.winner.option]
            if totals[best] > ours:
                name = self.decision.options[best].name
                text = tr("record.prefers", option=name, its=totals[best], ours=ours)
                found.append(
                    Quote(name=sheet.name, text=" ".join([text, *sheet.remarks[best:][:1]]))
                )
        return found

    def disagreements(self, *, brief: bool = False) -> list[str]:
        found = [tr("record.quote", name=it.name, text=it.text.strip()) for it in self.dissent()]
        if not found and len(self.decision.sheets) > 1:
            found.append(tr("record.unanimous"))
        if challenge := self.decision.challenge:
            test = tr("record.test", test=challenge.test) if challenge.test else ""
            case = tr("record.assigned", name=challenge.name, failure=_closed(challenge.failure))
            found.append(f"{case} {test}".strip())
        return found if brief else found + open_objections(self.decision)

    def risks(self) -> list[str]:
        return [
            tr(
                "record.risk",
                risk=_closed(it.risk),
                probability=tr(f"record.{it.probability}"),
                impact=tr(f"record.{it.impact}"),
                mitigation=it.mitigation,
            ).strip()
            for it in self.outlook.risks
        ]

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
