"""The Discord stand-in's state: one server, its channels, and the rules for a message."""

import itertools
import re
import secrets
import time
from dataclasses import dataclass, field

BOT, GUILD, GENERAL, FORUM, DM, ROLE, ADMINS, BOT_ROLE = (str(10**17 + n) for n in range(8))
BOT_USER = {"id": BOT, "username": "Bcrew", "discriminator": "0", "avatar": None, "bot": True}
PERMISSIONS = {
    "add_reactions": 1 << 6,
    "view_channel": 1 << 10,
    "send_messages": 1 << 11,
    "attach_files": 1 << 15,
    "read_message_history": 1 << 16,
    "manage_webhooks": 1 << 29,
    "create_public_threads": 1 << 35,
    "send_messages_in_threads": 1 << 38,
}
UNASKED = {"administrator": 1 << 3, "manage_guild": 1 << 5, "manage_messages": 1 << 13}
SUPPRESS_EMBEDS, EPHEMERAL = 1 << 2, 1 << 6
NOW = "2026-01-01T00:00:00+00:00"
MEMBER = {"roles": [], "flags": 0, "joined_at": NOW}

DIRECT, PUBLIC_THREAD, PRIVATE_THREAD = 1, 11, 12
REPLY, THREAD_STARTER = 19, 21
GUEST = 1 << 4

_EPOCH_MS, _STARTED_MS = 1_420_070_400_000, time.time() * 1000 - time.monotonic() * 1000
_ids = itertools.count()
_CODE_OR_ESCAPE = re.compile(r"\\([^\w\s]|_)|```.*?```|`[^`]+`", re.DOTALL)


def snowflake():
    """Ids only ever rise, and tell the time at which they were made. They are all even."""
    now_ms = int(_STARTED_MS + time.monotonic() * 1000)
    return str(((now_ms - _EPOCH_MS) << 22) + 2 * next(_ids))


def attachment(id, name, content, url=""):
    return {"id": id, "filename": name, "size": len(content), "url": url, "proxy_url": url}


def units(text):
    return len(text.encode("utf-16-le")) // 2


def bits(permissions):
    return str(sum((PERMISSIONS | UNASKED)[name] for name in permissions))


def shown(content):
    """`content` without the escapes that a reader does not see."""
    return _CODE_OR_ESCAPE.sub(lambda found: found[1] or found[0], content).replace("\u200b", "")


class Refusal(Exception):
    """An error response. A `violation` is one that a correct bot never causes."""

    def __init__(self, status, code, message, *, violation=False, errors=None):
        super().__init__(message)
        self.status, self.violation = status, violation
        self.body = {"code": code, "message": message} | ({"errors": errors} if errors else {})


def require(holds, name, problem, *, violation=True):
    if not holds:
        errors = {name: {"_errors": [{"code": "INVALID", "message": problem}]}}
        raise Refusal(400, 50035, "Invalid Form Body", violation=violation, errors=errors)


def check_name(name, key):
    require(1 <= units(name) <= 80, key, "Must be between 1 and 80 in length.")
    banned = re.search(r"clyde|discord|^(everyone|here)$", name, re.IGNORECASE)
    require(not banned, key, "This name is not allowed.")


def check_message(body):
    if not (body["content"].strip() or body.get("files")):
        raise Refusal(400, 50006, "Cannot send an empty message", violation=True)
    require(units(body["content"]) <= 2000, "content", "Must be 2000 or fewer in length.")
    require(len(body.get("nonce", "")) <= 25, "nonce", "Must be 25 or fewer in length.")
    rows = [row["components"] for row in body.get("components", [])]
    require(len(rows) <= 5 and all(len(row) <= 5 for row in rows), "components", "Too many.")
    buttons = [button for row in rows for button in row]
    ids = {button["custom_id"] for button in buttons}
    require(len(ids) == len(buttons), "custom_id", "Must be unique.")
    require(all(units(id) <= 100 for id in ids), "custom_id", "Must be 100 or fewer in length.")
    require(all(units(b["label"]) <= 80 for b in buttons), "label", "Must be 80 or fewer.")


@dataclass
class Webhook:
    channel: str
    owner: dict
    id: str = field(default_factory=snowflake)
    token: str = field(default_factory=lambda: f"webhook-secret-{secrets.token_hex(8)}")
    guild: str = GUILD

    def payload(self):
        return {
            "id": self.id,
            "type": 1,
            "channel_id": self.channel,
            "guild_id": self.guild,
            "user": self.owner,
            "application_id": self.owner["id"] if self.owner.get("bot") else None,
            "token": self.token,
        }


@dataclass
class BotMessage:
    """A message of the bot's, as it stands now."""

    channel: str
    content: str
    components: list
    flags: int
    name: str | None = None
    webhook: str | None = None
    notified: list = field(default_factory=list)
    files: list = field(default_factory=list)
    edits: int = 0
    id: str = field(default_factory=snowflake)
    bot: str = BOT
    answers: str | None = None
    """The id of the message that it is a Reply to."""

    @property
    def text(self):
        return self._parts()[0]

    @property
    def footnote(self):
        return self._parts()[1]

    @property
    def buttons(self):
        return list(self.custom_ids)

    @property
    def custom_ids(self):
        return {b["label"]: b["custom_id"] for row in self.components for b in row["components"]}

    def _parts(self):
        text, _, last = self.content.rpartition("\n")
        if last.startswith("-# "):
            return shown(text), shown(last.removeprefix("-# "))
        return shown(self.content), ""

    def payload(self):
        persona = {"author": BOT_USER | {"id": self.webhook, "username": self.name}}
        persona |= {"webhook_id": self.webhook, "application_id": self.bot}
        return {
            "id": self.id,
            "type": 0,
            "channel_id": self.channel,
            "author": BOT_USER | {"id": self.bot},
            "content": self.content,
            "components": self.components,
            "flags": self.flags,
            "attachments": [attachment(self.id, name, data) for name, data in self.files],
        } | (persona if self.webhook else {})


@dataclass
class HumanMessage:
    """A person's message."""

    text: str
    payload: dict
    reactions: list = field(default_factory=list)


@dataclass
class Channel:
    name: str
    type: int
    id: str = field(default_factory=snowflake)
    parent: str | None = None
    archived: bool = False
    locked: bool = False
    members: set = field(default_factory=set)
    messages: dict = field(default_factory=dict)
    replies: dict = field(default_factory=dict)
    denied: set = field(default_factory=set)
    """The bot's permissions that this channel takes away, in its threads too."""
    guild: str = GUILD
    owner: str = BOT
    hidden: set = field(default_factory=set)
    """The permissions that this channel takes away from @everyone."""
    starter: HumanMessage | None = None
    """The message in the channel that this thread hangs from."""

    def payload(self):
        common = {"id": self.id, "type": self.type, "name": self.name, "guild_id": self.guild}
        if self.type == DIRECT:
            return {"id": self.id, "type": DIRECT, "recipients": []}
        if not self.parent:
            everyone = {"id": self.guild, "type": 0, "allow": "0", "deny": bits(self.hidden)}
            return common | {"position": 0, "permission_overwrites": [everyone]}
        metadata = {"archived": self.archived, "locked": self.locked}
        metadata |= {"auto_archive_duration": 1440, "archive_timestamp": NOW}
        counts = {"message_count": len(self.messages), "member_count": len(self.members)}
        thread = {"parent_id": self.parent, "owner_id": self.owner, "thread_metadata": metadata}
        return common | counts | thread


@dataclass
class Interaction:
    """A command or a click, and the bot's response to it."""

    sent_at: float
    id: str = field(default_factory=snowflake)
    token: str = field(default_factory=lambda: f"interaction-secret-{secrets.token_hex(8)}")
    ack_s: float | None = None
    thinking: bool = False
    ephemeral: bool = False
    private: list = field(default_factory=list)
    choices: list | None = None


class State:
    def __init__(self, bot=BOT, guild=GUILD):
        self.bot, self.bot_user, self.guild_id = bot, BOT_USER | {"id": bot}, guild
        self.token = f"bot-secret-{secrets.token_hex(8)}"
        self.permissions = set(PERMISSIONS)
        self.content_intent = True
        self.interactions_url = None
        self.identifies_left = 1000
        self.file_limit = 10 << 20
        self.servers = {guild: ("Bakery", self.permissions)}
        self.secretly_banned_names = set()
        self.channels = {
            GENERAL: Channel("general", 0, GENERAL, guild=guild),
            FORUM: Channel("ideas", 15, FORUM, guild=guild),
        }
        self.webhooks, self.interactions, self.nonces, self.people = {}, {}, {}, {}
        self.owner, self.roles, self.directs = "Owner", {}, {}
        self.role_permissions = {
            guild: {"view_channel", "read_message_history", "send_messages"},
            ROLE: set(),
            ADMINS: {"manage_guild"},
        }
        self.commands, self.pings, self.violations = [], [], []

    def person(self, name):
        user = {"id": snowflake(), "username": name.lower(), "global_name": name}
        return self.people.setdefault(name, user | {"discriminator": "0", "avatar": None})

    def member(self, id):
        users = {user["id"]: (name, user) for name, user in self.people.items()}
        if id == self.bot:
            return MEMBER | {"user": self.bot_user, "roles": [BOT_ROLE]}
        if id not in users:
            raise Refusal(404, 10007, "Unknown Member")
        name, user = users[id]
        traits = {"admin": {"roles": [ADMINS]}, "guest": {"flags": GUEST}}
        return MEMBER | {"user": user} | traits.get(self.roles.get(name), {})

    def mentioned(self, content):
        ids = re.findall(r"<@!?(\d+)>", content)
        return [user for user in (*self.people.values(), self.bot_user) if user["id"] in ids]

    def notified_by(self, body, *, default):
        """Without `allowed_mentions`, Discord parses the kinds of mention in `default`."""
        content, allowed = body["content"], body.get("allowed_mentions", {"parse": default})
        parse, users = allowed.get("parse", []), [str(id) for id in allowed.get("users", [])]
        names = [
            user.get("global_name", user["username"])
            for user in self.mentioned(content)
            if "users" in parse or user["id"] in users
        ]
        names += re.findall(r"@everyone|@here", content) if "everyone" in parse else []
        return names + (re.findall(r"<@&\d+>", content) if "roles" in parse else [])

    def granted(self, channel):
        place = self.channel(channel)
        if place.type == DIRECT:
            return set(PERMISSIONS) - {"manage_webhooks", "create_public_threads"}
        if place.type == PRIVATE_THREAD and self.bot not in place.members:
            return set()
        return self.permissions - self.channel(place.parent or place.id).denied

    def need(self, channel, *permissions):
        if "view_channel" not in self.granted(channel):
            raise Refusal(403, 50001, "Missing Access")
        if not self.granted(channel).issuperset(permissions):
            raise Refusal(403, 50013, "Missing Permissions")

    def channel(self, id):
        if id not in self.channels:
            raise Refusal(404, 10003, "Unknown Channel")
        return self.channels[id]

    def is_direct(self, channel):
        return channel in self.channels and self.channels[channel].type == DIRECT

    def server(self):
        names = {self.guild_id: "@everyone", ROLE: "Bakers", ADMINS: "Admins"}
        roles = [
            {"id": id, "name": names[id], "permissions": bits(granted)}
            for id, granted in self.role_permissions.items()
        ]
        managed = {"id": BOT_ROLE, "name": "Bcrew", "tags": {"bot_id": self.bot}}
        return {
            "id": self.guild_id,
            "name": "Bakery",
            "owner_id": self.person(self.owner)["id"],
            "roles": [*roles, managed | {"permissions": bits(self.permissions & set(PERMISSIONS))}],
        }

    def guild(self):
        channels = [c for c in self.channels.values() if c.type != DIRECT]
        return self.server() | {
            "unavailable": False,
            "members": [self.member(self.bot)],
            "channels": [c.payload() for c in channels if not c.parent],
            "threads": [c.payload() for c in channels if c.parent and not c.archived],
        }
