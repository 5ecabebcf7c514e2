"""The part of the fold that puts into a debate, or takes out, what was not spoken in it."""

from collections.abc import Sequence
from dataclasses import replace

from bcrew_engine.debate import events as e
from bcrew_engine.debate.keeping import with_facts, with_guesses
from bcrew_engine.debate.state import Debate, Message, Speech
from bcrew_engine.types import Document

_DOCUMENT_CHARS = 4_000
_SPEECHES_SEARCHED = 500


def told(debate: Debate, text: str, documents: Sequence[Document]) -> Debate:
    """A human has given `text` and `documents`."""
    ledger = with_facts(debate.ledger, "\n".join([text, *(it.text for it in documents)]))
    return replace(debate, ledger=ledger, documents=(*debate.documents, *documents))


def documents_in(reply: e.HumanReplied) -> tuple[Document, ...]:
    """A very long reply is one too: a prompt can hold only the passages that matter."""
    if len(reply.text) <= _DOCUMENT_CHARS:
        return reply.documents
    return (*reply.documents, Document(name=f"{reply.author.name}'s long reply", text=reply.text))


def without_reply(debate: Debate, message_id: str) -> Debate:
    messages = tuple(
        said.erased()
        if isinstance(said, e.HumanReplied) and said.message_id == message_id
        else said
        for said in debate.messages
    )
    replies = [said for said in messages if isinstance(said, e.HumanReplied)]
    blank = replace(debate, documents=(), ledger=replace(debate.ledger, given=frozenset()))
    documents = [*debate.opened.documents, *(it for said in replies for it in documents_in(said))]
    text = "\n".join([debate.opened.topic, *(said.text for said in replies)])
    # Drafts have read it. A speech that is on show is left to finish.
    steers = debate.steers + (not debate.live)
    return replace(told(blank, text, documents), messages=messages, steers=steers)


def imported(debate: Debate, event: e.TranscriptImported) -> Debate:
    agents = {agent.id: agent for agent in (*event.former, *debate.crew)}
    messages: list[Message] = [
        said
        if isinstance(said, e.HumanReplied)
        else Speech(
            -n, agents[said.speaker], said.kind, said.at, (), n, said.text, said.interrupted
        )
        for n, said in enumerate(event.messages)
    ]
    replies = [said for said in messages if isinstance(said, e.HumanReplied)]
    documents = [document for said in replies for document in documents_in(said)]
    debate = told(debate, "\n".join(said.text for said in replies), documents)
    speeches = [said for said in messages if isinstance(said, Speech)]
    ledger = debate.ledger
    for speech in speeches[-_SPEECHES_SEARCHED:]:
        ledger = with_guesses(ledger, speech.agent.name, speech.text)
    return replace(
        debate,
        phase="ended" if any(speech.kind == "summary" for speech in speeches) else "paused",
        reason="user",
        messages=tuple(messages),
        replies=tuple(n for n, said in enumerate(messages, 1) if not isinstance(said, Speech)),
        ledger=ledger,
        turns_taken=sum(it.kind != "summary" and not it.interrupted for it in speeches),
        to_open=() if speeches else debate.to_open,
    )
