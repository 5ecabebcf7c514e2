"""A Slack workspace in memory, and the Web API methods that act on it."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from standins.slack_rules import broken_limits, notified, shown, unfurls

TEAM, BOT_USER, BOT = "T0CREW", "U0BOT", "B0BOT"
SCOPES = frozenset(
    {
        "channels:history",
        "channels:join",
        "chat:write",
        "chat:write.customize",
        "commands",
        "groups:history",
        "users:read",
    }
)


class Refused(Exception):
    """Answered as `{"ok": false, "error": …}`."""


@dataclass
class Channel:
    name: str
    private: bool = False
    joined: bool = False
    archived: bool = False


@dataclass
class Posted:
    """One of the bot's messages as it stands now."""

    channel: str
    ts: str
    thread: str | None
    name: str | None
    icon: str | None
    sent: dict
    """The arguments of the latest call that wrote it."""
    people: dict[str, str] = field(repr=False)
    edits: int = 0

    @property
    def text(self) -> str:
        body = [block for block in self._blocks if block["type"] != "actions"]
        return shown(body[:-1] if self.footnote else body, self.people)

    @property
    def footnote(self) -> str:
        last = [block for block in self._blocks if block["type"] != "actions"][-1]
        return shown([last], self.people) if last["type"] == "context" else ""

    @property
    def buttons(self) -> list[str]:
        return [shown([button], self.people) for button in self.actions]

    @property
    def actions(self) -> list[dict]:
        return [
            e for block in self._blocks if block["type"] == "actions" for e in block["elements"]
        ]

    @property
    def _blocks(self) -> list[dict]:
        return self.sent.get("blocks") or [{"type": "mrkdwn", "text": self.sent["text"]}]


class Workspace:
    def __init__(self, announce: Callable[[str, dict], object]) -> None:
        self.channels = {
            "C0GENERAL": Channel("general"),
            "C0PRIVATE": Channel("privategroup", private=True),
            "D0DIRECT": Channel("directmessage", private=True),
        }
        self.scopes = set(SCOPES)
        self.people = {BOT_USER: "Brainstorm Crew"}
        self.messages: dict[str, Posted] = {}
        self.pings: list[str] = []
        self.violations: list[str] = []
        self._announce = announce
        self._clock = itertools.count(1)

    def next_ts(self) -> str:
        return f"1800000000.{next(self._clock):06}"

    def user_id(self, name: str) -> str:
        known = {person: user for user, person in self.people.items()}
        user = known.get(name, f"U{len(known):04}")
        self.people[user] = name
        return user

    def call(self, method: str, args: dict) -> dict:
        scope, handler = {
            "auth.test": (None, self._identify),
            "chat.delete": ("chat:write", self._delete),
            "chat.postMessage": ("chat:write", self._post),
            "chat.update": ("chat:write", self._update),
            "conversations.join": ("channels:join", self._join),
            "users.info": ("users:read", self._describe),
        }[method]
        if scope and scope not in self.scopes:
            raise Refused("missing_scope")
        return handler(args)

    def check(self, message: dict) -> None:
        if unfurls(message):
            self.violations.append("a link that Slack would unfurl")
        for error, description in broken_limits(message):
            self.violations.append(description)
            raise Refused(error)

    def _identify(self, args: dict) -> dict:
        return {"team_id": TEAM, "user_id": BOT_USER, "bot_id": BOT}

    def _describe(self, args: dict) -> dict:
        if args["user"] not in self.people:
            raise Refused("user_not_found")
        name = self.people[args["user"]]
        return {"user": {"name": name.lower(), "profile": {"display_name": name, "real_name": ""}}}

    def _join(self, args: dict) -> dict:
        self._visible(args["channel"]).joined = True
        return {}

    def _post(self, args: dict) -> dict:
        if not self._visible(args["channel"]).joined:
            raise Refused("not_in_channel")
        self.check(args)
        persona = args if "chat:write.customize" in self.scopes else {}
        # A reply to a deleted message is not refused: it lands in the channel.
        thread = args.get("thread_ts") if args.get("thread_ts") in self.messages else None
        name, icon = persona.get("username"), persona.get("icon_emoji")
        post = Posted(args["channel"], self.next_ts(), thread, name, icon, args, self.people)
        self.messages[post.ts] = post
        self.pings += notified(args, self.people)
        self._announce(post.channel, _as_event(post))
        return {"channel": post.channel, "ts": post.ts, "message": _as_event(post)}

    def _update(self, args: dict) -> dict:
        post = self._existing(args)
        self.check(args)
        # Reports disagree on whether a persona survives an edit, so assume the worse.
        post.sent, post.name, post.icon, post.edits = args, None, None, post.edits + 1
        self.pings += notified(args, self.people)
        change = {"subtype": "message_changed", "ts": self.next_ts(), "message": _as_event(post)}
        self._announce(post.channel, change)
        return {"channel": post.channel, "ts": post.ts}

    def _delete(self, args: dict) -> dict:
        post = self.messages.pop(self._existing(args).ts)
        deletion = {"subtype": "message_deleted", "ts": self.next_ts(), "deleted_ts": post.ts}
        self._announce(post.channel, deletion)
        return {}

    def _visible(self, channel_id: str) -> Channel:
        channel = self.channels.get(channel_id)
        if not channel or (channel.private and not channel.joined):
            raise Refused("channel_not_found")
        if channel.archived:
            raise Refused("is_archived")
        return channel

    def _existing(self, args: dict) -> Posted:
        self._visible(args["channel"])
        if args["ts"] not in self.messages:
            raise Refused("message_not_found")
        return self.messages[args["ts"]]


def _as_event(post: Posted) -> dict:
    author = {"subtype": "bot_message", "username": post.name} if post.name else {"user": BOT_USER}
    place = {"thread_ts": post.thread} if post.thread else {}
    return {"ts": post.ts, "bot_id": BOT, "text": post.sent.get("text", ""), **author, **place}
