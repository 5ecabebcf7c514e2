"""Stores each event or `SessionInfo` as one JSON object, with its format version in `v`."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from bcrew_engine.debate.events import (
    FORMAT_VERSION,
    DebateOpened,
    Event,
    HumanReplied,
    Reading,
    ReplyRead,
)
from bcrew_engine.errors import Unavailable
from bcrew_engine.ports import SessionInfo
from bcrew_engine.types import Thread

T = TypeVar("T")

COUNTER_TTL_S = 2 * 86_400
_CURRENT = f'{{"v":{FORMAT_VERSION},'
_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_INFO = TypeAdapter(SessionInfo)


def encode(record: Event | SessionInfo) -> str:
    return _CURRENT + record.model_dump_json()[1:]


def decode_events(debate_id: str, records: Iterable[str]) -> list[Event]:
    return [_decode(debate_id, record, _EVENT) for record in records]


def decode_infos(records: Iterable[tuple[str, str]]) -> dict[str, SessionInfo]:
    return {debate_id: decode_info(debate_id, record) for debate_id, record in records}


def decode_info(debate_id: str, record: str) -> SessionInfo:
    """A damaged one is listed with no details, so that it hides no other and can be deleted."""
    try:
        return _decode(debate_id, record, _INFO)
    except Unavailable as error:
        if error.code != "store.damaged":
            raise
    never = datetime.fromtimestamp(0, UTC)
    return SessionInfo(
        title="?",
        agents=(),
        phase="paused",
        reason=None,
        turns=0,
        platform=None,
        created_at=never,
        updated_at=never,
        busy=False,
    )


def erased(debate_id: str, records: Sequence[str], key: str, new_text: str) -> dict[int, str]:
    """By index, the records that change when the reply added under `key` is deleted or edited.

    The reply is blanked or gets `new_text`, and whatever a model may have drawn from it since is
    blanked. So is a topic that quotes it. Nothing changes if there is no such reply, or if that
    has been done already.
    """
    changed: dict[int, Event] = {}
    for index, event in enumerate(decode_events(debate_id, records)):
        if isinstance(event, DebateOpened) and event.topic_parts.get(key):
            if (opened := event.quoting(key, new_text)) != event:
                changed[index] = opened
        elif isinstance(event, HumanReplied) and event.message_id == key:
            if not event.text or event.text == new_text:
                return {}
            changed[index] = event.edited(new_text) if new_text else event.erased()
        elif isinstance(event, ReplyRead) and event.message_id == key and event.reading:
            # Its positions are those of the old text. Later events depend on its intent.
            reading = Reading(intent=event.reading.intent)
            changed[index] = event.model_copy(update={"reading": reading})
        elif changed and (blank := event.without_judgements()) != event:
            changed[index] = blank
    return {index: encode(event) for index, event in changed.items()}


def keys_of(log: Sequence[Event]) -> list[str | None]:
    """The key of each event of a new log. Only a thread's call and replies have one."""
    opened = log[0]
    if not isinstance(opened, DebateOpened) or not opened.thread:
        return [None] * len(log)
    replies = (it.message_id if isinstance(it, HumanReplied) else None for it in log[1:])
    return [opened.called_by or None, *replies]


class Ties(NamedTuple):
    """What else must change when a debate is deleted."""

    thread_key: str = ""
    quoted_ids: Sequence[str] = ()
    followed_ids: Sequence[str] = ()


def ties_in(first_record: str | None) -> Ties:
    """A damaged log has none, so that it can still be deleted."""
    try:
        opened = json.loads(first_record or "")
        thread = Thread.model_validate(opened["thread"]).key if opened["thread"] else ""
        return Ties(thread, [it["id"] for it in opened.get("past", ())], opened.get("follows", ()))
    except (ValueError, KeyError, TypeError):
        return Ties()


def serial_id(info: SessionInfo, serial: int) -> str:
    return f"{day_of(info)}-{serial:03}"


def day_of(info: SessionInfo) -> str:
    return info.created_at.date().isoformat()


def _decode(debate_id: str, record: str, kind: TypeAdapter[T]) -> T:
    try:
        # This is twice as fast, which matters when listing all sessions.
        if record.startswith(_CURRENT):
            return kind.validate_json(record)
        fields: Any = json.loads(record)
        if fields["v"] > FORMAT_VERSION:
            raise Unavailable("store.newer")
        return kind.validate_python(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise Unavailable("store.damaged", id=debate_id) from error
