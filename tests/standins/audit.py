"""Counts the messages that a thread lacks or has twice, from visible text and not stored ids."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass

from bcrew.i18n import tr
from bcrew_engine.debate import events as e
from bcrew_engine.debate.reducer import fold, replay
from bcrew_engine.debate.state import Retraction, Speech, Verdict

ENDED = "The debate has ended."
_AFTER_ENDING = tr("chat.after_quiet"), tr("chat.after_closed")
_AFTER_PAUSE = tuple(tr(f"chat.then_{it}")[-12:] for it in ("held", "answer", "fix", "choose"))
_STATUS = "⏳", *(tr(f"answer.status_{it}") for it in ("done", "stands", "stopped"))
_LONG_QUEUE = 5
_serial = itertools.count()


def speech(words=6):
    """Its first word marks where it begins, and no other speech has any of its words."""
    n = next(_serial)
    return " ".join([f"Speech{n}", *(f"w{n}x{index}" for index in range(words - 1))]) + "."


@dataclass
class Audit:
    lost: Counter
    doubled: Counter
    """Also counts anything else that should not be there, such as half a speech."""
    in_order: bool
    expected: Counter

    @property
    def clean(self):
        return not self.lost and not self.doubled and self.in_order


def audit(chat, thread, log, sent=(), answers=0, commands=None):
    """`sent` are the texts of people's replies. `commands` are what followed `!bcrew`, by the id
    of the message. Each must have one outcome in the log, and the thread must show it once.
    `answers` is how many other commands need a response.
    """
    debate, items = replay("", log), _outbox_items(log)
    stored = [" ".join(it.text.split()) for it, _, _ in items if isinstance(it, Speech)]
    posts = chat.posts(thread)
    spoken = " ".join(" ".join(post.text for post in posts if post.name).split())
    shown = [text.strip() for text in re.split(r"(?=Speech\d)", spoken) if text]
    expected = Counter(("speech", text) for text in stored)
    expected += Counter(("reply", text) for text in sent)
    expected += Counter(_notices(items))
    expected += Counter(("command", text) for text in (commands or {}).values())
    expected += Counter({("command", "other"): answers})
    seen = Counter(("speech", text) for text in shown)
    seen += Counter(("reply", it.text) for it in debate.transcript if not isinstance(it, Speech))
    seen += Counter(_outcomes(log, commands or {}))
    seen += Counter(_notice_in(post, expected) for post in posts if not post.name)
    seen += Counter(("file", _file_kind(name)) for name, _ in chat.files(thread))
    in_order = [text for text in dict.fromkeys(shown) if text in stored] == [
        text for text in stored if text in shown
    ]
    return Audit(expected - seen, seen - expected, in_order, expected)


def audit_deleted(chat, thread):
    """With no log left, the thread must say so once, and must have no speech twice."""
    texts = [post.text for post in chat.posts(thread)]
    speeches = Counter(("speech", it) for text in texts for it in re.findall(r"Speech\d+", text))
    expected = Counter([("command", "delete")])
    seen = Counter(("command", "delete") for text in texts if text == tr("chat.deleted"))
    return Audit(
        expected - seen, seen + speeches - expected - Counter(set(speeches)), True, expected
    )


def _outcomes(log, commands):
    """Yield a command once for each response to it, and for each agent that it has added."""
    for event in log:
        if isinstance(event, e.CommandAnswered) and (event.text or event.export):
            yield "command", commands.get(event.message_id, "other")
        elif isinstance(event, e.AgentJoined):
            for text in commands.values():
                wanted = text.removeprefix("add ")
                if wanted == event.agent.id or f"as: {wanted}" in event.agent.model_dump_json():
                    yield "command", text


def _outbox_items(log):
    """Each item, the debate as it was when the item was shown, and whether it got a post."""
    debate, items = replay("", log[:1]), []
    for event in log[1:]:
        if isinstance(event, e.Shown):
            shown = next(it for it in debate.outbox if event.position in (0, it.position))
            items += [] if shown.repeats else [(shown.news, debate, bool(event.post_ids))]
        debate = fold(debate, [event])
    return items + [(it.news, debate, False) for it in debate.outbox if not it.repeats]


def _notices(items):
    in_long_queue = set()
    for item, debate, posted in items:
        match item:
            case Speech() | Retraction() | e.HumanReplied() | e.TalkRanOut() | e.ButtonPressed():
                pass
            case e.QuestionsAsked(questions=()):
                pass
            case e.StageBegan():
                # A human may steer just after the post was sent, which resets the ending.
                if not debate.ending.status_post_ids and (debate.ending.stage or posted):
                    yield "notice", "status"
            case e.CommandAnswered() if not posted and (item.text, item.export) in in_long_queue:
                pass  # The bot does not repeat itself to a flood of commands.
            case e.CommandAnswered():
                if len(debate.responses) > _LONG_QUEUE:
                    in_long_queue.add((item.text, item.export))
                yield from [("response", _beginning(item.text))] * bool(item.text)
                yield from [("file", "export")] * item.export
            case e.DebatePaused():
                yield "notice", "paused"
            case e.DebateEnded():
                yield "notice", "ended"
            case _:
                yield "notice", "other"
        if isinstance(item, Verdict) and not item.weighed and (debate.turns_taken or debate.answer):
            yield "file", "record"


def _notice_in(post, expected):
    response = "response", _beginning(post.text)
    return response if response in expected else ("notice", _kind(post))


def _beginning(text):
    """Letters and digits only, which are the same in every platform's markup."""
    return "".join(filter(str.isalnum, text))[:50]


def _file_kind(name):
    return "export" if name.endswith("-export.md") else "record"


def _kind(post):
    if post.text.startswith(_STATUS):
        return "status"
    if post.text.endswith(_AFTER_PAUSE):
        return "paused"
    return "ended" if post.text.endswith(_AFTER_ENDING) else "other"
