"""The prompts for the record behind an answer. Each pair of rules is (full, compact)."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bcrew_engine.answer.record import TOP_SCORE, Frame, Option
from bcrew_engine.answer.schemas import criterion_key, option_key
from bcrew_engine.debate.context_window import Context, context_of, fit, with_passages
from bcrew_engine.debate.ledger import Ledger
from bcrew_engine.debate.prompts import MATERIAL, compact_language, persona, structured_prompt
from bcrew_engine.debate.state import Debate, Speech
from bcrew_engine.documents import Search
from bcrew_engine.llm import Profile, Prompt, Request
from bcrew_engine.structured import Schema
from bcrew_engine.text import clip_tokens, paragraphs
from bcrew_engine.types import Agent

_ANONYMOUS = "Someone"

_FRAME_RULES = (
    """\
A debate has ended in an answer, and you now set out the choice behind it, so that others can \
check it by scoring blind. Favour no option in its wording or in the criteria, and do not say who \
proposed it or which was chosen.
options: two to five courses of action that exclude each other. The first is the answer's choice, \
and the others are its strongest rivals. Name each \
in at most eight words that make sense alone. Include doing nothing where that is a real choice, \
and leave out whatever a human's constraint rules out. Give each one to three pros and cons that \
were argued, a short sentence each. Add no figures. objections: the numbers of the ledger's open \
objections that count against it.
criteria: three to six things by which the humans should judge, which do not overlap. Name each \
in one to three words. best: what a top score would mean. weight: from 1 to 100, by how much it \
matters to the humans, going by what they said.
no_choice: empty, unless there is truly nothing to choose between, as with a greeting or a \
question of fact. Then say why in one sentence, and leave every name empty. Never invent an option.\
""",
    "Name the advised option first and then its opposite, each in two to five words, with a pro "
    "and a con of under ten words. Then name two criteria that matter most, in one or two words "
    "each, with weights that add up to 100.",
)
_SCORING_RULES = (
    f"""\
The debate is over, and you now score its options alone. Judge from your own expertise and the \
arguments, not by who or how many made them. For each option write a remark of one sentence on \
what decides it for you, and then give each criterion a whole number from 0 to {TOP_SCORE}. Higher \
is always better: 2 is poor, 5 will do, 8 is strong. Use the range. An option that breaks a \
human's constraint gets 2 or less throughout. A figure that no human or document gave is a guess.\
""",
    f"Score each option from 0 (bad) to {TOP_SCORE} (good).",
)
_OUTLOOK_RULES = (
    """\
A debate has ended in an answer. Write the record that a team keeps with it. Follow the answer and \
never contradict it: one short sentence an entry, with no scores and no figures of your own. Leave \
a list empty rather than pad it.
reasons: up to three arguments that carry the answer.
risks: up to four ways in which it could go wrong, the worst first, each with a concrete mitigation.
assumptions: what was taken as true that no human confirmed, worded so that it can be checked.
deferred: what was raised and put off or ruled out, and why.
next_steps: the answer's own actions, two to five, in order, each beginning with a verb.\
""",
    'Give "reasons", "risks" and "next_steps": one of each, in under ten words.',
)
_DEPARTURE = """\
Scored blind, “{higher}” got a higher total than the answer's choice. departure: in one or two \
sentences, what the answer weighs that would explain this. If nothing does, say that it is a \
reason for doubt.\
"""


class DecisionPrompts:
    """None has a human's chatter or bare preferences, or the summary, which may repeat them."""

    def __init__(self, debate: Debate, search: Search) -> None:
        self._debate = debate
        context = context_of(debate, after=0)
        entries = []
        for entry in context.entries:
            message = debate.messages[entry.number - 1]
            if isinstance(message, Speech):
                text = "" if message.kind == "summary" else entry.text
            else:
                late = debate.answer and entry.number > debate.answer.heard
                text = "" if late else message.evidence
            entries += [replace(entry, text=text)] if text else []
        # A long reply is searched as a document too.
        evidence = {reply.text: reply.evidence for reply in debate.human_replies}
        documents = (
            it.model_copy(update={"text": evidence.get(it.text, it.text)})
            for it in debate.documents
        )
        debate = replace(debate, documents=tuple(documents))
        self._context = with_passages(replace(context, entries=entries), debate, search)

    def frame(self, schema: type[Schema]) -> Prompt:
        def prompt(profile: Profile) -> Request:
            context = replace(self._context, numbered=not profile.compact)
            rules = _FRAME_RULES[profile.compact]
            notes = (f"- {it.gist}" for it in self._debate.notes.values())
            gists = clip_tokens("\n".join(notes), profile.context_tokens // 16)
            task = paragraphs(
                gists and f"What the advisers concluded alone:\n{gists}",
                self._answer(profile),
                "Set out the choice.",
            )
            return self._request(context, profile, rules, task, schema, 2_500)

        return prompt

    def scores(
        self, agent: Agent, frame: Frame, order: Sequence[int], schema: type[Schema]
    ) -> Prompt:
        """Blind: no weights, no names, no summary, and the options in the agent's own `order`."""

        def prompt(profile: Profile) -> Request:
            share = profile.context_tokens // 3 // (len(frame.options) + len(frame.criteria))
            criteria = (
                clip_tokens(f"{criterion_key(n)}: {it.name}. {it.best}".strip(), share)
                for n, it in enumerate(frame.criteria)
            )
            rules = paragraphs(persona(agent, profile), _SCORING_RULES[profile.compact])
            shown = {option_key(n): frame.options[it] for n, it in enumerate(order)}
            if profile.compact:
                # What is the same for every agent comes first, so that the model reads it once.
                cases = (clip_tokens(_described(it), share) for it in frame.options)
                options = (f"{key}: {it.name}" for key, it in shown.items())
                rules = paragraphs("\n".join(cases), "\n".join(criteria), rules)
                task = "\n".join(options)
            else:
                options = (
                    clip_tokens(f"{key}: {_described(it)}", share * 3 // 2)
                    for key, it in shown.items()
                )
                task = paragraphs("\n".join(criteria), "\n".join(options), "Score every option.")
            context = self._anonymous(self._after_framing(profile))
            return self._request(context, profile, rules, task, schema, 1_500)

        return prompt

    def outlook(self, higher: str, schema: type[Schema]) -> Prompt:
        """`higher` is the option that outscored the answer's choice, if one did."""

        def prompt(profile: Profile) -> Request:
            departure = higher and _DEPARTURE.format(higher=higher)
            task = paragraphs(self._answer(profile), "Write what follows from it.", departure)
            humans = [entry for entry in self._context.entries if entry.human]
            context = replace(self._context, entries=humans, recap="", passages=None)
            rules = _OUTLOOK_RULES[profile.compact]
            return self._request(context, profile, rules, task, schema, 2_500)

        return prompt

    def _answer(self, profile: Profile) -> str:
        text = self._debate.answer.text if self._debate.answer else ""
        text = clip_tokens(text, profile.context_tokens // 4)
        return f"The advice given: {text}" if profile.compact else f"<answer>\n{text}\n</answer>"

    def _request(
        self,
        context: Context,
        profile: Profile,
        rules: str,
        task: str,
        schema: type[Schema],
        max_output_tokens: int,
    ) -> Request:
        if profile.compact:
            task = f"{task}\nReply in JSON. {compact_language(self._debate)}".strip()
            return fit(context, profile, rules, task, min(max_output_tokens, 900))
        rules = paragraphs(rules, MATERIAL)
        return structured_prompt(context, rules, task, schema, max_output_tokens)(profile)

    def _after_framing(self, profile: Profile) -> Context:
        """A small model reads slowly, so it gets the options' pros and cons, not the speeches."""
        if not profile.compact:
            return self._context
        return replace(self._context, entries=[it for it in self._context.entries if it.human])

    def _anonymous(self, context: Context) -> Context:
        """The arguments without their authors, or anything else that shows a side."""
        names = sorted((agent.name for agent in context.crew), key=len, reverse=True)
        # A name of one word, such as Customer, is a name only where it is spoken to or of.
        forms = (re.escape(it) + ("" if " " in it else r"(?=[,:?'’]|\s?님)") for it in names)
        name = re.compile(rf"(?<!\w)(?:{'|'.join(forms)})(?![A-Za-z])")
        entries = [
            it if it.human else replace(it, speaker=_ANONYMOUS, text=name.sub(_ANONYMOUS, it.text))
            for it in context.entries
        ]
        return replace(context, entries=entries, ledger=Ledger(), recap="")


def _described(option: Option) -> str:
    sides = (("For", option.pros), ("Against", option.cons))
    return " ".join([f"{option.name}.", *(f"{side}: {' '.join(it)}" for side, it in sides if it)])
