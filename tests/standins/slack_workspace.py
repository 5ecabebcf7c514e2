"""A Slack workspace in memory, and the Web API methods that act on it."""

import json
import time
from collections.abc import Callable
from pathlib import Path

import yaml

from standins.slack_objects import BotMessage, Channel, HumanMessage, Upload
from standins.slack_rules import WORKSPACE_URL, broken_limits, escaped, notified, unfurls

TEAM, BOT_USER, BOT = "T0CREW", "U0BOT", "B0BOT"
BOT_MENTION = f"<@{BOT_USER}|bcrew>"
"""In what a person types, this stands for picking the bot from the list of names."""
METHOD_SCOPES = {
    "auth.test": None,
    "chat.delete": "chat:write",
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "conversations.history": "{kind}:history",
    "conversations.info": "{kind}:read",
    "conversations.join": "channels:join",
    "conversations.replies": "{kind}:history",
    "files.delete": "files:write",
    "files.completeUploadExternal": "files:write",
    "files.getUploadURLExternal": "files:write",
    "files.info": "files:read",
    "reactions.add": "reactions:write",
    "users.info": "users:read",
}
"""`{kind}` is the kind of conversation: channels, groups, im or mpim."""
EVENT_SCOPES = {
    "app_mention": "app_mentions:read",
    "message.channels": "channels:history",
    "message.groups": "groups:history",
    "message.im": "im:history",
}
MANIFEST = yaml.safe_load((Path(__file__).parents[2] / "docs/slack-manifest.yaml").read_bytes())
"""The stand-in's app is installed from this, so every test runs on what users are told to grant."""
SCOPES = frozenset(MANIFEST["oauth_config"]["scopes"]["bot"])
EVENTS = frozenset(MANIFEST["settings"]["event_subscriptions"]["bot_events"])
_ROLES = {
    "member": {},
    "admin": {"is_admin": True},
    "owner": {"is_owner": True},
    "guest": {"is_restricted": True},
    "external": {"team_id": "T0OUTSIDE", "is_admin": True},
}
_EMOJI = {"eyes": "👀"}


class ApiError(Exception):
    """Answered as `{"ok": false, "error": …}`."""

    def __init__(self, error: str, **details: str) -> None:
        super().__init__(error)
        self.details = details


class Workspace:
    def __init__(self, announce: Callable[[str, dict], object], team: str = TEAM) -> None:
        self.team = team
        self.channels = {
            "C0GENERAL": Channel("general"),
            "C0PRIVATE": Channel("privategroup", private=True),
            "D0DIRECT": Channel("directmessage", private=True),
            "D0APP": Channel("directmessage", private=True, joined=True),
            "C0GROUPDM": Channel("mpdm-mina--jo--sam-1", private=True),
        }
        self.scopes = set(SCOPES)
        self.events = set(EVENTS)
        self.roles: dict[str, str] = {}
        self.hosted: dict[str, dict] = {}
        """The files that people have attached."""
        self.people = {BOT_USER: "Brainstorm Crew"}
        self.messages: dict[str, BotMessage] = {}
        self.replies: dict[str, HumanMessage] = {}
        self.uploads: dict[str, Upload] = {}
        self.upload_url = ""
        self.page_size = 1000
        self.tombstones: set[str] = set()
        self.locked: set[str] = set()
        self.pings: list[str] = []
        self.violations: list[str] = []
        self._announce = announce
        self._last_us = 0

    def next_ts(self) -> str:
        self._last_us = max(self._last_us + 1, time.time_ns() // 1000)
        return f"{self._last_us // 10**6}.{self._last_us % 10**6:06}"

    def install_first_manifest(self) -> None:
        """Grant only what the manifest asked for before it had mentions and direct messages."""
        self.scopes -= {"app_mentions:read", "channels:read", "groups:read", "im:history"}
        self.events -= {"app_mention", "message.im"}

    def kind_of(self, channel_id: str) -> str:
        channel = self.channels.get(channel_id, Channel(""))
        if channel_id.startswith("D"):
            return "im"
        if channel.name.startswith("mpdm-"):
            return "mpim"
        return "groups" if channel.private else "channels"

    def channel_of(self, ts: str) -> str:
        return (self.messages.get(ts) or self.replies[ts]).channel

    def listed(self, ts: str) -> dict:
        """A message as events and the Web API give it."""
        if ts in self.tombstones:
            return {"subtype": "tombstone", "user": "USLACKBOT", "ts": ts, "thread_ts": ts}
        return as_event(self.messages[ts]) if ts in self.messages else as_written(self.replies[ts])

    def user_id(self, name: str) -> str:
        known = {person: user for user, person in self.people.items()}
        user = known.get(name, f"U{len(known):04}")
        self.people[user] = name
        return user

    def call(self, method: str, args: dict) -> dict:
        handler = {
            "auth.test": self._identify,
            "chat.delete": self._delete,
            "chat.postMessage": self._post,
            "chat.update": self._update,
            "conversations.history": self._list_roots,
            "conversations.info": self._describe_channel,
            "conversations.join": self._join,
            "conversations.replies": self._list_replies,
            "files.delete": self._delete_file,
            "files.completeUploadExternal": self._share,
            "files.getUploadURLExternal": self._expect_upload,
            "files.info": self._describe_file,
            "reactions.add": self._react,
            "users.info": self._describe,
        }[method]
        scope = (METHOD_SCOPES[method] or "").format(kind=self.kind_of(args.get("channel", "")))
        if scope and scope not in self.scopes:
            raise ApiError("missing_scope", needed=scope)
        return handler(args)

    def check(self, message: dict, *, edit=False) -> None:
        if unfurls(message, edit=edit):
            self.violations.append("a link that Slack would unfurl")
        for error, description in broken_limits(message):
            self.violations.append(description)
            raise ApiError(error)

    def change(self, before: dict, after: dict) -> dict:
        event = {"subtype": "message_changed", "ts": self.next_ts(), "message": after}
        return event | {"previous_message": before}

    def deletion(self, before: dict) -> dict:
        event = {"subtype": "message_deleted", "ts": self.next_ts(), "deleted_ts": before["ts"]}
        return event | {"previous_message": before}

    def _identify(self, args: dict) -> dict:
        return {
            "team_id": self.team,
            "user_id": BOT_USER,
            "bot_id": BOT,
            "url": WORKSPACE_URL,
            "team": "Bakery",
            "user": "bcrew",
        }

    def _describe(self, args: dict) -> dict:
        if args["user"] not in self.people:
            raise ApiError("user_not_found")
        name = self.people[args["user"]]
        profile = {"display_name": name, "real_name": ""}
        role = _ROLES[self.roles.get(args["user"], "member")]
        return {"user": {"name": name.lower(), "team_id": self.team, "profile": profile} | role}

    def _describe_channel(self, args: dict) -> dict:
        channel = self._visible(args["channel"], even_archived=True)
        return {"channel": {"is_private": channel.private, "is_ext_shared": channel.shared}}

    def _describe_file(self, args: dict) -> dict:
        if args["file"] not in self.hosted:
            raise ApiError("file_not_found")
        return {"file": self.hosted[args["file"]]}

    def _join(self, args: dict) -> dict:
        self._visible(args["channel"]).joined = True
        return {}

    def _post(self, args: dict) -> dict:
        thread = self._landing(args["channel"], args.get("thread_ts"))
        self.check(args)
        persona = args if "chat:write.customize" in self.scopes else {}
        name, icon = persona.get("username"), persona.get("icon_emoji")
        post = BotMessage(args["channel"], self.next_ts(), thread, name, icon, args, self.people)
        self.messages[post.ts] = post
        self.pings += notified(args, self.people)
        self._announce(post.channel, as_event(post))
        return {"channel": post.channel, "ts": post.ts, "message": as_event(post)}

    def _update(self, args: dict) -> dict:
        post = self._existing(args)
        self.check(args, edit=True)
        before = as_event(post)
        # Reports disagree on whether a persona survives an edit, so assume the worse.
        post.sent, post.name, post.icon, post.edits = args, None, None, post.edits + 1
        self.pings += notified(args, self.people)
        self._announce(post.channel, self.change(before, as_event(post)))
        return {"channel": post.channel, "ts": post.ts}

    def _delete(self, args: dict) -> dict:
        post = self.messages.pop(self._existing(args).ts)
        self._announce(post.channel, self.deletion(as_event(post)))
        return {}

    def _list_roots(self, args: dict) -> dict:
        self._joined(args["channel"])
        here = (
            post for post in reversed(self.messages.values()) if post.channel == args["channel"]
        )
        return {"messages": [as_event(it) for it in here if not it.thread][: int(args["limit"])]}

    def _list_replies(self, args: dict) -> dict:
        self._joined(args["channel"])
        thread = args["ts"]
        if not self._exists(thread):
            raise ApiError("thread_not_found")
        messages = [as_event(post) for post in self.messages.values() if post.thread == thread]
        messages += [as_written(it) for it in self.replies.values() if it.thread == thread]
        messages += [_as_shared(id, it) for id, it in self.uploads.items() if it.thread == thread]
        after = args.get("cursor") or args.get("oldest") or ""
        first = after if args.get("inclusive") in ("1", "true", True) else None
        later = [it for it in messages if it["ts"] > after or it["ts"] == first]
        later.sort(key=lambda it: it["ts"])
        page = later[: min(int(args["limit"]), self.page_size)]
        return {
            "messages": [{"type": "message"} | it for it in (self.listed(thread), *page)],
            "response_metadata": {"next_cursor": page[-1]["ts"] if page != later else ""},
        }

    def _delete_file(self, args: dict) -> dict:
        if not self.uploads[args["file"]].thread:
            raise ApiError("file_deleted")
        self.uploads[args["file"]].thread = None
        return {}

    def _react(self, args: dict) -> dict:
        self._visible(args["channel"])
        if args["timestamp"] not in self.replies:
            raise ApiError("message_not_found")
        if args["name"] not in _EMOJI:
            raise ApiError("invalid_name")
        reactions = self.replies[args["timestamp"]].reactions
        if _EMOJI[args["name"]] in reactions:
            raise ApiError("already_reacted")
        reactions.append(_EMOJI[args["name"]])
        return {}

    def _expect_upload(self, args: dict) -> dict:
        if not int(args["length"]):
            raise ApiError("missing_argument")
        file = f"F{len(self.uploads)}"
        self.uploads[file] = Upload(args["filename"], int(args["length"]))
        return {"file_id": file, "upload_url": f"{self.upload_url}/{file}"}

    def _share(self, args: dict) -> dict:
        [file] = json.loads(args["files"])
        upload = self.uploads[file["id"]]
        if upload.content is None or len(upload.content) != upload.length:
            self.violations.append("a file that is not of the length announced")
            raise ApiError("file_not_found")
        upload.thread = self._landing(args["channel_id"], args.get("thread_ts"))
        for text in (upload.name, file.get("title"), args.get("initial_comment")):
            self.pings += notified({"text": text}, self.people)
        upload.ts = self.next_ts()
        self._announce(args["channel_id"], _as_shared(file["id"], upload))
        return {"files": [file]}

    def _landing(self, channel: str, thread: str | None) -> str | None:
        """A reply to a deleted message is not refused: it lands in the channel."""
        self._joined(channel)
        if thread in self.locked:
            raise ApiError("restricted_action_thread_locked")
        return thread if self._exists(thread) else None

    def _exists(self, ts: str | None) -> bool:
        return ts in self.messages or ts in self.replies

    def _joined(self, channel: str) -> None:
        if not self._visible(channel).joined:
            raise ApiError("not_in_channel")

    def _visible(self, channel_id: str, *, even_archived=False) -> Channel:
        channel = self.channels.get(channel_id)
        if not channel or (channel.private and not channel.joined):
            raise ApiError("channel_not_found")
        if channel.archived and not even_archived:
            raise ApiError("is_archived")
        return channel

    def _existing(self, args: dict) -> BotMessage:
        self._visible(args["channel"])
        if args["ts"] in self.replies:
            self.violations.append("an attempt to edit or delete a person's message")
        if args["ts"] not in self.messages or args["ts"] in self.tombstones:
            raise ApiError("message_not_found")
        return self.messages[args["ts"]]


def as_event(post: BotMessage) -> dict:
    author = {"subtype": "bot_message", "username": post.name} if post.name else {"user": BOT_USER}
    place = {"thread_ts": post.thread} if post.thread else {}
    content = {"text": post.sent.get("text", ""), "blocks": post.sent.get("blocks")}
    return {"ts": post.ts, "bot_id": BOT, **content, **author, **place}


def as_written(reply: HumanMessage) -> dict:
    text = escaped(reply.text).replace(escaped(BOT_MENTION), f"<@{BOT_USER}>")
    shared = {"subtype": "file_share", "files": reply.files} if reply.files else {}
    place = {"thread_ts": reply.thread} if reply.thread else {}
    return {"ts": reply.ts, "user": reply.user, "text": text} | place | shared | reply.more


def _as_shared(file: str, upload: Upload) -> dict:
    share = {"subtype": "file_share", "ts": upload.ts, "user": BOT_USER, "text": "A file"}
    return share | {"thread_ts": upload.thread, "files": [{"id": file, "title": upload.name}]}
