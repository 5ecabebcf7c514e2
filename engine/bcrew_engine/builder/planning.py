"""The jobs that come before any code: putting a decision as a request, exploring and planning."""

from collections.abc import Iterable, Mapping
from functools import partial

from bcrew_engine import forms as f
from bcrew_engine.answer.matrix import ranking
from bcrew_engine.answer.record import Decision
from bcrew_engine.builder.contracts import Explored, KeyFile
from bcrew_engine.builder.plan import Plan, plan_schema, read_plan
from bcrew_engine.builder.prompts import READING, Job
from bcrew_engine.debate.events import HumanReplied
from bcrew_engine.debate.evidence import constraints, is_opinion
from bcrew_engine.debate.state import Debate
from bcrew_engine.errors import BadInput, InvalidReply
from bcrew_engine.text import paragraphs

TEXTS = f.array_of(f.STRING)

_EXPLORE = """\
Explore the repository for those who will carry out the request. summary: what it is, and how it \
is laid out and tested. conventions: what new code and tests must follow. key_files: those that \
matter to the request.\
"""
_PLAN = """\
Break the request into as few tasks as will do, in order, and each into subtasks. A subtask is one \
small change, and done_when says how to tell that it works. Each is tested as it is made, so \
writing tests is never a subtask. assumptions: what you took for granted.\
"""
_PATHS = """\
A test that fails today must be able to show each subtask. paths: every file or folder that may be \
touched, those of the tests included. Dependencies and the tests' configuration cannot be changed.\
"""
_AGAIN = """\
Plan only what is not finished, keeping its subtasks' titles word for word, and the agreed paths. \
Any change to those needs the user's consent. Leave out a subtask only if the code does it already.\
"""


def request_from(debate: Debate) -> str:
    """What was decided, with what binds first, since a prompt may have no room for the end."""
    summary = debate.summary
    if not debate.decision and (not summary or summary.by_code or not summary.text):
        raise BadInput("plan.undecided", id=debate.id)
    replies = (said.text for said in debate.messages if isinstance(said, HumanReplied))
    facts = (text for text in replies if text and not is_opinion(text, debate.terms))
    choice, outlook = _choice(debate.decision) if debate.decision else ("", "")
    return paragraphs(
        choice,
        f"The question: {debate.opened.topic}",
        bullets((it for text in facts for it in constraints(text)), "The humans' constraints:"),
        outlook,
        f"The debate's summary:\n{summary.text}" if summary else "",
    )


def bullets(texts: Iterable[str], heading: str = "") -> str:
    lines = [f"- {text}" for text in texts]
    return "\n".join([heading, *lines]).strip() if lines else ""


def exploring(material: Mapping[str, str]) -> Job[Explored]:
    key_files = f.array_of(f.object_of(path=f.STRING, purpose=f.STRING))
    answer = {"summary": f.STRING, "conventions": TEXTS, "key_files": key_files}
    return Job("explorer", _EXPLORE, material, answer, _explored, READING)


def outlining(request: str) -> Job[Plan]:
    """A plan with no repository to look at."""
    read = partial(read_plan, in_repository=False)
    return Job("planner", _PLAN, {"request": request}, plan_schema(in_repository=False), read, {})


def planning(
    material: Mapping[str, str], first_task: int, *, may_be_empty: bool = False
) -> Job[Plan | None]:
    """None if nothing is left to do."""

    def read(fields: f.Fields) -> Plan | None:
        if may_be_empty and fields.get("tasks") == []:
            return None
        return read_plan(fields, in_repository=True, first_task=first_task)

    rules = f"{_PLAN} {_PATHS} {_AGAIN if first_task > 1 else ''}".strip()
    return Job("planner", rules, material, plan_schema(in_repository=True), read, READING)


def _choice(decision: Decision) -> tuple[str, str]:
    winner = ranking(decision)[0]
    chosen = f"Carry out this decision: {winner.name}"
    # New weights may have put first an option that the outlook is not about.
    outlook = decision.outlook if decision.written_for == winner.option else None
    if not outlook:
        return chosen, paragraphs(
            bullets(decision.options[winner.option].pros, "For it:"),
            "Where the summary favours another option, the decision stands.",
        )
    return chosen, paragraphs(
        bullets(outlook.next_steps, "Next steps:"),
        bullets(outlook.assumptions, "It assumes:"),
        bullets((it.what for it in outlook.deferred), "Left for later:"),
        bullets((f"{it.risk} ({it.mitigation})" for it in outlook.risks), "Risks:"),
    )


def _explored(fields: f.Fields) -> Explored:
    if not (summary := f.line(fields.get("summary"), 3_000)):
        raise InvalidReply("the summary is empty")
    entries = map(f.fields_of, f.items(fields.get("key_files"))[:30])
    return Explored(
        summary=summary,
        conventions=f.lines(fields.get("conventions"), 15),
        key_files=tuple(
            KeyFile(path=path, purpose=f.line(entry.get("purpose")))
            for entry in entries
            if (path := f.line(entry.get("path")))
        ),
    )
