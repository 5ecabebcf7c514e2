"""The Discord stand-in's REST routes. Each takes the body, then the path's and query's parts."""

import re
import time

from standins.discord_state import (
    DM,
    EPHEMERAL,
    PERMISSIONS,
    SUPPRESS_EMBEDS,
    THREAD_STARTER,
    BotMessage,
    Channel,
    Refusal,
    Webhook,
    bits,
    check_message,
    check_name,
    require,
    shown,
    snowflake,
    units,
)

DEADLINE_S = 3
DEFERRED_REPLY, DEFERRED_UPDATE, CHOICES = 5, 6, 8
EVERY_MENTION = ["everyone", "roles", "users"]


class Rest:
    def __init__(self, state, gateway):
        self._state, self._gateway = state, gateway

    def routes(self):
        bot = self._state.bot
        message = "/channels/{channel}/messages/{message}"
        webhook_message = "/webhooks/{webhook}/{token}/messages/{message}"
        return [
            ("GET", "/users/@me", self.get_user),
            ("GET", "/oauth2/applications/@me", self.get_application),
            ("GET", "/users/@me/guilds", self.list_servers),
            ("GET", "/gateway/bot", self.get_gateway),
            ("PUT", f"/applications/{bot}/commands", self.sync_commands),
            ("POST", "/interactions/{id}/{token}/callback", self.acknowledge),
            ("POST", f"/webhooks/{bot}/{{token}}", self.follow_up),
            ("DELETE", f"/webhooks/{bot}/{{token}}/messages/@original", self.delete_placeholder),
            ("GET", "/guilds/{guild}", self.get_server),
            ("GET", "/guilds/{guild}/members/{user}", self.get_member),
            ("GET", "/guilds/{guild}/threads/active", self.list_active_threads),
            ("GET", "/channels/{channel}", self.get_channel),
            ("PATCH", "/channels/{channel}", self.edit_thread),
            ("POST", "/channels/{channel}/threads", self.create_thread),
            ("GET", "/channels/{channel}/messages", self.list_messages),
            ("POST", "/channels/{channel}/messages", self.create_message),
            ("GET", message, self.get_message),
            ("POST", f"{message}/threads", self.create_thread_from),
            ("PATCH", message, self.edit_message),
            ("DELETE", message, self.delete_message),
            ("PUT", f"{message}/reactions/{{emoji}}/@me", self.add_reaction),
            ("GET", "/channels/{channel}/webhooks", self.list_webhooks),
            ("POST", "/channels/{channel}/webhooks", self.create_webhook),
            ("POST", "/webhooks/{webhook}/{token}", self.execute_webhook),
            ("PATCH", webhook_message, self.edit_webhook_message),
            ("DELETE", webhook_message, self.delete_webhook_message),
        ]

    async def get_user(self, _):
        return self._state.bot_user

    async def get_application(self, _):
        return {
            **{
                "id": self._state.bot,
                "name": "Bcrew",
                "description": "",
                "icon": None,
                "verify_key": "",
            },
            **{"bot_public": False, "bot_require_code_grant": False, "owner": self._state.bot_user},
            "flags": 1 << 19 if self._state.content_intent else 0,
            "interactions_endpoint_url": self._state.interactions_url,
        }

    async def list_servers(self, _, limit="200", after="0", **__):
        require(1 <= int(limit) <= 200, "limit", "Must be between 1 and 200.")
        return [
            {"id": id, "name": name, "permissions": bits(granted)}
            for id, (name, granted) in self._state.servers.items()
            if int(id) > int(after)
        ][: int(limit)]

    async def get_gateway(self, _):
        starts = {"total": 1000, "remaining": self._state.identifies_left, "reset_after": 9_000_000}
        return {"url": self._gateway.url, "shards": 1, "session_start_limit": starts}

    async def sync_commands(self, commands):
        for menu in (c for c in commands if c["type"] == 3):
            require(1 <= len(menu["name"]) <= 32, "name", "Must be 1 to 32.")
            require(not (menu.get("description") or menu.get("options")), "type", "Takes none.")
        for part in (part for c in commands if c["type"] == 1 for part in (c, *c["options"])):
            require(re.fullmatch(r"[a-z_-]{1,32}", part["name"]), "name", "Invalid name.")
            require(1 <= len(part["description"]) <= 100, "description", "Must be 1 to 100.")
        self._state.commands = commands
        return [
            {"description": "", "id": snowflake(), "application_id": self._state.bot} | command
            for command in commands
        ]

    async def acknowledge(self, body, id, token, **_):
        interaction = self._state.interactions[token]
        if interaction.ack_s is not None:
            raise Refusal(400, 40060, "Interaction has already been acknowledged.")
        took_s = time.monotonic() - interaction.sent_at
        if took_s > DEADLINE_S:
            raise Refusal(404, 10062, "Unknown interaction", violation=True)
        require(body["type"] in {DEFERRED_REPLY, DEFERRED_UPDATE, CHOICES}, "type", "Unknown.")
        if body["type"] == CHOICES:
            choices = interaction.choices = body["data"]["choices"]
            short = all(1 <= units(c[key]) <= 100 for c in choices for key in ("name", "value"))
            require(short and len(choices) <= 25, "choices", "Too many, or too long.")
        interaction.ack_s, interaction.thinking = took_s, body["type"] == DEFERRED_REPLY
        interaction.ephemeral = bool((body.get("data") or {}).get("flags", 0) & EPHEMERAL)
        return {"interaction": {"id": id}}

    async def follow_up(self, body, token, **_):
        interaction = self._acknowledged(token)
        post = self._compose(body, DM, default=["users"])
        if not (interaction.ephemeral if interaction.thinking else post.flags & EPHEMERAL):
            self._state.violations.append("an answer to a command was shown to everyone")
        interaction.private.append(shown(post.content))
        interaction.thinking = False
        return post.payload()

    async def delete_placeholder(self, _, token):
        interaction = self._acknowledged(token)
        if not interaction.thinking:
            self._state.violations.append("an answer, or a clicked post, was deleted")
        interaction.thinking = False

    async def get_server(self, _, guild, **__):
        if guild != self._state.guild_id:
            raise Refusal(404, 10004, "Unknown Guild")
        return self._state.server()

    async def get_member(self, _, guild, user):
        return self._state.member(user)

    async def get_channel(self, _, channel):
        self._state.need(channel)
        payload, granted = self._state.channel(channel).payload(), self._state.granted(channel)
        allow, deny = bits(granted & set(PERMISSIONS)), bits(set(PERMISSIONS) - granted)
        ours = {"id": self._state.bot, "type": 1, "allow": allow, "deny": deny}
        payload.get("permission_overwrites", []).append(ours)
        return payload

    async def edit_thread(self, body, channel):
        thread = self._state.channel(channel)
        if thread.owner != self._state.bot and body != {"archived": False}:
            raise Refusal(403, 50013, "The thread is someone else's", violation=True)
        self._state.need(channel, *(["manage_threads"] if thread.locked else []))
        self._state.need(channel, *([] if body["archived"] else ["send_messages"]))
        await self.set_archived(thread, body["archived"])
        return thread.payload()

    async def create_thread(self, body, channel):
        parent = self._state.channel(channel)
        self._state.need(channel, "create_public_threads")
        if parent.type not in {0, 5}:
            raise Refusal(400, 50024, "Cannot execute action on this channel type", violation=True)
        require(body["type"] == (10 if parent.type == 5 else 11), "type", "Not a public thread.")
        require(1 <= units(body["name"]) <= 100, "name", "Must be between 1 and 100 in length.")
        thread = Channel(body["name"], body["type"], parent=parent.id)
        thread.guild, thread.owner = parent.guild, self._state.bot
        self._state.channels[thread.id] = thread
        await self._gateway.dispatch("THREAD_CREATE", thread.payload() | {"newly_created": True})
        return thread.payload()

    async def create_thread_from(self, body, channel, message):
        parent = self._state.channel(channel)
        self._state.need(channel, "create_public_threads")
        if parent.type not in {0, 5}:
            raise Refusal(400, 50024, "Cannot execute action on this channel type", violation=True)
        require(1 <= units(body["name"]) <= 100, "name", "Must be between 1 and 100 in length.")
        if message not in parent.replies | parent.messages:
            raise Refusal(404, 10008, "Unknown Message")
        if message in self._state.channels:
            raise Refusal(400, 160004, "A thread has already been created for this message")
        return (await self.hang_thread(parent, message, body["name"], self._state.bot)).payload()

    async def hang_thread(self, parent, message, name, owner):
        thread = Channel(name, 10 if parent.type == 5 else 11, message, parent.id)
        thread.guild, thread.owner, thread.starter = (
            parent.guild,
            owner,
            parent.replies.get(message),
        )
        self._state.channels[thread.id] = thread
        await self._gateway.dispatch("THREAD_CREATE", thread.payload() | {"newly_created": True})
        return thread

    async def get_message(self, _, channel, message):
        self._state.need(channel, "read_message_history")
        if not (found := [it for it in self.payloads(channel) if it["id"] == message]):
            raise Refusal(404, 10008, "Unknown Message")
        return found[0]

    def payloads(self, channel):
        place = self._state.channel(channel)
        messages = [post.payload() for post in place.messages.values()]
        messages += [said.payload for said in place.replies.values()]
        if place.starter:
            kept = place.id in self._state.channel(place.parent).replies
            reference = {"message_id": place.id, "channel_id": place.parent}
            notice = {"id": str(int(place.id) + 1), "type": THREAD_STARTER, "content": ""}
            notice |= {"channel_id": place.id, "author": place.starter.payload["author"]}
            notice["message_reference"] = reference | {"guild_id": place.guild}
            messages.append(
                notice | {"referenced_message": place.starter.payload if kept else None}
            )
        return messages

    async def list_active_threads(self, _, guild):
        active = [it for it in self._state.channels.values() if it.parent and not it.archived]
        return {"threads": [it.payload() for it in reversed(active)], "members": []}

    async def list_messages(self, _, channel, limit, after=None, before=None):
        self._state.need(channel)
        require(1 <= int(limit) <= 100, "limit", "Must be between 1 and 100.")
        if "read_message_history" not in self._state.granted(channel):
            return []
        messages = self.payloads(channel)
        wanted = sorted(
            (it for it in messages if int(after or 0) < int(it["id"]) < int(before or 1 << 64)),
            key=lambda it: -int(it["id"]),
        )
        return wanted[-int(limit) :] if after else wanted[: int(limit)]

    async def create_message(self, body, channel):
        place = self._state.channel(channel)
        self._state.need(channel, "send_messages_in_threads" if place.parent else "send_messages")
        for _, data in body.get("files", []):
            self._state.need(channel, "attach_files")
            if len(data) > self._state.file_limit:
                raise Refusal(413, 40005, "Request entity too large")
        answers = str(body.get("message_reference", {}).get("message_id", ""))
        if answers and "read_message_history" not in self._state.granted(channel):
            raise Refusal(400, 160002, "Cannot reply without permission to read message history")
        # A nonce belongs to its author, not to a channel.
        if body.get("enforce_nonce") and body["nonce"] in self._state.nonces:
            return self._state.nonces[body["nonce"]].payload()
        await self._reopen(place)
        post = self._state.nonces[body.get("nonce")] = self._compose(body, channel, EVERY_MENTION)
        if answers in place.replies | place.messages:
            post.answers = answers
        elif answers:
            strict = body["message_reference"].get("fail_if_not_exists", True)
            require(not strict, "message_reference", "Unknown message")
        return await self._publish(post, place)

    async def edit_message(self, body, channel, message):
        self._state.need(channel)
        return await self._edit(body, self._state.channel(channel), message, None)

    async def delete_message(self, _, channel, message):
        self._state.need(channel)
        place = self._state.channel(channel)
        webhook = message in place.messages and place.messages[message].webhook
        self._state.need(channel, *(["manage_messages"] if webhook else []))
        await self._delete(place, message, webhook or None)

    async def add_reaction(self, _, channel, message, emoji):
        self._state.need(channel, "add_reactions", "read_message_history")
        place = self._state.channel(channel)
        if message not in place.replies:
            raise Refusal(404, 10008, "Unknown Message")
        if place.archived:
            raise Refusal(400, 50083, "Thread is archived")
        if emoji not in place.replies[message].reactions:
            place.replies[message].reactions.append(emoji)

    async def list_webhooks(self, _, channel):
        require(not self._state.is_direct(channel), "channel", "It has no webhooks.")
        require(not self._state.channel(channel).parent, "channel", "A thread has no webhooks.")
        self._state.need(channel, "manage_webhooks")
        return [hook.payload() for hook in self._state.webhooks.values() if hook.channel == channel]

    async def create_webhook(self, body, channel):
        check_name(body["name"], "name")
        if len(await self.list_webhooks(None, channel)) >= 15:
            raise Refusal(400, 30007, "Maximum number of webhooks reached (15)")
        hook = Webhook(channel, self._state.bot_user, guild=self._state.guild_id)
        self._state.webhooks[hook.id] = hook
        return hook.payload()

    async def execute_webhook(self, body, webhook, token, thread_id=None, wait="0", **_):
        place, name = self._reach(webhook, token, thread_id), body["username"]
        check_name(name, "username")
        unlisted = name in self._state.secretly_banned_names
        require(not unlisted, "username", "This name is not allowed.", violation=False)
        await self._reopen(place)
        post = self._compose(body, place.id, default=["users"])
        post.name, post.webhook = name, webhook
        payload = await self._publish(post, place)
        return payload if wait == "1" else None

    async def edit_webhook_message(self, body, webhook, token, message, thread_id=None, **_):
        return await self._edit(body, self._reach(webhook, token, thread_id), message, webhook)

    async def delete_webhook_message(self, _, webhook, token, message, thread_id=None):
        await self._delete(self._reach(webhook, token, thread_id), message, webhook)

    async def set_archived(self, thread, archived):
        thread.archived = archived
        await self._gateway.dispatch("THREAD_UPDATE", thread.payload())

    def _acknowledged(self, token):
        interaction = self._state.interactions[token]
        if interaction.ack_s is None:
            raise Refusal(404, 10015, "Unknown Webhook", violation=True)
        return interaction

    def _reach(self, webhook, token, thread_id):
        hook = self._state.webhooks.get(webhook)
        if not hook or hook.token != token:
            raise Refusal(404, 10015, "Unknown Webhook")
        place = self._state.channel(thread_id or hook.channel)
        require(hook.channel in {place.id, place.parent}, "thread_id", "Not in this channel.")
        return place

    async def _reopen(self, place):
        if place.locked:
            raise Refusal(403, 160005, "Thread is locked")
        if place.archived:
            await self.set_archived(place, False)

    def _compose(self, body, channel, default):
        body = body | {"content": body.get("content") or ""}
        check_message(body)
        post = BotMessage(
            channel, body["content"], body.get("components", []), body.get("flags", 0)
        )
        post.files, post.bot = body.get("files", []), self._state.bot
        post.notified = self._state.notified_by(body, default=default)
        self._state.pings += post.notified
        if re.search(r"(?<!<)https?://", post.content) and not post.flags & SUPPRESS_EMBEDS:
            self._state.violations.append(f"a link unfurled: {post.content}")
        return post

    async def _publish(self, post, place):
        place.messages[post.id] = post
        place.members.update(post.notified)
        # The gateway's event can arrive before the HTTP response.
        await self._gateway.dispatch("MESSAGE_CREATE", post.payload())
        return post.payload()

    async def _edit(self, body, place, message, webhook):
        post = self._own(place, message, webhook)
        # An edit forgets `allowed_mentions`, and keeps whatever else it leaves out.
        kept = {"content": post.content, "components": post.components, "flags": post.flags}
        new = self._compose(kept | body, place.id, EVERY_MENTION)
        post.content, post.components, post.flags = new.content, new.components, new.flags
        post.edits += 1
        await self._gateway.dispatch("MESSAGE_UPDATE", post.payload())
        return post.payload()

    async def _delete(self, place, message, webhook):
        del place.messages[self._own(place, message, webhook).id]
        await self._gateway.dispatch("MESSAGE_DELETE", {"id": message, "channel_id": place.id})

    def _own(self, place, message, webhook):
        if message in place.replies:
            raise Refusal(403, 50005, "The message is a person's", violation=True)
        if message not in place.messages:
            raise Refusal(404, 10008, "Unknown Message")
        post = place.messages[message]
        if (post.webhook, post.bot) != (webhook, self._state.bot):
            raise Refusal(403, 50005, "The message has another author", violation=True)
        if place.archived:
            raise Refusal(400, 50083, "Thread is archived")
        return post
