"""Calls to Slack's Web API: errors, rate limits, tokens, scopes and user names."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiohttp import ClientError, ClientSession, ClientTimeout, TraceConfig
from aiolimiter import AsyncLimiter
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from slack_sdk.webhook.async_client import AsyncWebhookClient

from bcrew_adapters.findings import Finding
from bcrew_adapters.network import NetworkConnector, network_fault
from bcrew_adapters.slack.formatting import NAME_LIMIT, Json
from bcrew_engine.errors import BadInput, PostRejected, ThreadGone, Unavailable
from bcrew_engine.text import one_line
from bcrew_engine.types import Person

PERSONA_SCOPE = "chat:write.customize"
HISTORY_SCOPES = ("channels:history", "groups:history")
REQUIRED_SCOPES = ("commands", "chat:write", "channels:history")
OPTIONAL_SCOPES = (
    "groups:history",
    "channels:join",
    PERSONA_SCOPE,
    "files:read",
    "files:write",
    "reactions:write",
    "users:read",
)
EXTRA_SCOPES = ("app_mentions:read", "channels:read", "groups:read", "im:history")
"""Each adds a feature. An app that was installed without them has nothing wrong with it."""

_DEAD_TOKEN = {"account_inactive", "invalid_auth", "token_expired", "token_revoked"}
BAD_TOKEN = _DEAD_TOKEN | {"not_allowed_token_type", "not_authed"}
_OUTAGE = {"fatal_error", "internal_error", "ratelimited", "request_timeout", "service_unavailable"}
_GONE = {
    "cannot_reply_to_message",
    "channel_not_found",
    "is_archived",
    "is_inactive",
    "not_in_channel",
    "restricted_action",
    "restricted_action_non_threadable_channel",
    "restricted_action_read_only_channel",
    "restricted_action_thread_locked",
    "thread_not_found",
}
_REJECTED = {
    "cant_update_message",
    "edit_window_closed",
    "invalid_blocks",
    "invalid_blocks_format",
    "msg_blocks_too_long",
    "msg_too_long",
    "no_text",
}

POST = "chat.postMessage"
POST_INTERVAL_S = 1.0
# Slack tolerates short bursts without saying how short. If this is too long, it answers 429.
POST_BURST = 15
# The lowest limit that Slack documents for any other method that we call.
CALLS_A_MINUTE = 50

_REQUEST_TIMEOUT_S = 30
# A person's reply would wait for these calls, so it is better to skip them than to be late.
_SKIPPED_WHEN_LIMITED = {"reactions.add", "users.info"}
_SECRET = re.compile(r"(?<=ticket=)[\w-]+|\b(?:xox[a-z]|xapp)-[\w.-]+")

ANSWER_TIMEOUT_S = 15.0

_BOT_TOKEN = re.compile(r"xoxb-[!-~]+")
_APP_TOKEN = re.compile(r"xapp-[!-~]+")

_NAME_CACHE_S = 3600
# A reply waits for its author's name, and must be acknowledged within three seconds.
LOOKUP_TIMEOUT_S = 1.0


def is_direct(channel: str) -> bool:
    """Whether it is a direct message between two. A group's has an id like a channel's."""
    return channel.startswith("D")


def missing_scope_code(scope: str) -> str:
    """Return the locale key of the sentence that says why `scope` is needed, and how to add it."""
    return "slack.lacks_" + re.sub("[:.]", "_", scope)


def missing_scopes(granted: Collection[str]) -> list[Finding]:
    """The faults of an app with these scopes."""
    return [
        Finding("failure" if scope in REQUIRED_SCOPES else "warning", missing_scope_code(scope))
        for scope in (*REQUIRED_SCOPES, *OPTIONAL_SCOPES)
        if scope not in granted
    ]


class SlackError(Unavailable):
    """Slack answered with an error. `reason` is Slack's code for it."""

    def __init__(self, reason: str, needed: str = "") -> None:
        code = "slack.token_refused" if reason in _DEAD_TOKEN else "slack.refused"
        super().__init__(code, reason=reason)
        self.reason = reason
        self.needed = needed
        """The scope that was missing, if that is the reason."""

    @property
    def is_temporary(self) -> bool:
        """Whether any request would have failed just now, so that this one is worth a retry."""
        return self.reason in _OUTAGE | BAD_TOKEN


async def call(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    """Await an SDK request, and turn its errors into `Unavailable`.

    The SDK's error is never chained, because it holds the request's token.
    """
    try:
        return await request
    except SlackApiError as error:
        answer = getattr(error.response, "data", None)
        if isinstance(answer, dict) and "error" in answer:
            raise SlackError(str(answer["error"]), str(answer.get("needed", ""))) from None
        raise Unavailable("slack.unreachable") from None
    except (ClientError, TimeoutError) as error:
        raise network_fault(error) or Unavailable("slack.unreachable") from None


async def call_in_thread(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    """Like `call`, but raise `ThreadGone` or `PostRejected` where they apply."""
    try:
        return await call(request)
    except SlackError as error:
        if error.reason in _GONE:
            raise ThreadGone(error.reason) from None
        if error.reason in _REJECTED:
            raise PostRejected("slack.refused", reason=error.reason) from None
        raise


class RateLimit:
    def __init__(self, calls: int, period_s: float) -> None:
        self._bucket = AsyncLimiter(calls, period_s)
        self._held_until = 0.0

    @property
    def has_capacity(self) -> bool:
        return self._held_until <= time.monotonic() and self._bucket.has_capacity()

    async def wait(self, *, urgent: bool) -> None:
        """Wait until a call is allowed. An `urgent` one skips our queue, but not a Retry-After."""
        if self._bucket.has_capacity() or not urgent:
            await self._bucket.acquire()
        while (left_s := self._held_until - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left_s)

    def hold(self, seconds: float) -> None:
        self._held_until = max(self._held_until, time.monotonic() + seconds)


class RateLimits:
    """The limits that all debates in this process share: posts by channel, the rest by method."""

    def __init__(self) -> None:
        self._limits: dict[str, RateLimit] = {}

    def limit(self, method: str, channel: str = "") -> RateLimit:
        if method == POST:
            key, rate = channel, (POST_BURST, POST_BURST * POST_INTERVAL_S)
        else:
            key, rate = method, (CALLS_A_MINUTE, 60)
        if key not in self._limits:
            self._limits[key] = RateLimit(*rate)
        return self._limits[key]


class SlackClient(AsyncWebClient):
    """The SDK's web client, with rate limits, and without its unsafe logging and retries."""

    session: ClientSession

    def __init__(self, token: str | None, api_url: str | None, session: ClientSession) -> None:
        """`session` is from `new_session`, whose connector overrides the SDK's choice of proxy."""
        super().__init__(
            token=token,
            base_url=api_url or AsyncWebClient.BASE_URL,
            session=session,
            logger=_sdk_logger(),
            # The default handler resends after a lost response, which would post twice.
            retry_handlers=[],
        )
        self.rate_limits = RateLimits()
        self.token_refused = False
        """Whether Slack's latest answer was that the token has expired or been revoked."""
        self.scopes: set[str] | None = None
        """The scopes in Slack's latest response. Reinstalling the app changes them, not the token.
        """

    @property
    def connector(self) -> NetworkConnector:
        assert isinstance(self.session.connector, NetworkConnector)
        return self.session.connector

    def lacks(self, scope: str) -> bool:
        return self.scopes is not None and scope not in self.scopes

    async def api_call(self, api_method: str, **request: Any) -> AsyncSlackResponse:
        """Every SDK method calls this. After a 429, all calls that share that limit wait."""
        message = request.get("json") or {}
        limit = self.rate_limits.limit(api_method, message.get("channel", ""))
        while limit.has_capacity or api_method not in _SKIPPED_WHEN_LIMITED:
            await limit.wait(urgent=api_method == POST and "thread_ts" not in message)
            try:
                return self._note_success(await super().api_call(api_method, **request))
            except SlackApiError as error:
                if isinstance(answer := getattr(error.response, "data", None), dict):
                    self.token_refused = answer.get("error") in _DEAD_TOKEN
                if getattr(error.response, "status_code", None) != 429:
                    raise
                wait_s = error.response.headers.get("Retry-After", "")
                limit.hold(int(wait_s) if wait_s.isdecimal() else 1)
        raise SlackError("ratelimited")

    async def send_bytes(self, url: str, content: bytes) -> None:
        async with self.session.post(url, data=content) as response:
            response.raise_for_status()

    async def respond(self, response_url: str, message: Json) -> None:
        """Answer a command, a click or the menu. This works even where the bot cannot post."""
        webhook = AsyncWebhookClient(
            response_url,
            session=self.session,
            logger=self.logger,
            retry_handlers=[AsyncRateLimitErrorRetryHandler(max_retry_count=3)],
        )
        try:
            response = await webhook.send_dict(message)
        except (ClientError, TimeoutError) as error:
            raise network_fault(error) or Unavailable("slack.unreachable") from None
        if response.status_code != 200:
            raise SlackError(str(response.status_code))

    def _note_success(self, response: AsyncSlackResponse) -> AsyncSlackResponse:
        self.token_refused = False
        if (granted := response.headers.get("x-oauth-scopes")) is not None:
            self.scopes = {scope.strip() for scope in granted.split(",")}
        return response


@asynccontextmanager
async def open_client(token: str, api_url: str | None) -> AsyncIterator[SlackClient]:
    async with new_session() as session:
        yield SlackClient(token, api_url, session)


def new_session(*traces: TraceConfig) -> ClientSession:
    timeout = ClientTimeout(total=_REQUEST_TIMEOUT_S)
    return ClientSession(connector=NetworkConnector(), timeout=timeout, trace_configs=list(traces))


def _sdk_logger() -> logging.Logger:
    """Below WARNING the SDK logs every message that it sees, in our threads or not."""
    logger = logging.getLogger("bcrew_adapters.slack.sdk")
    logger.setLevel(logging.WARNING)
    logger.addFilter(_redact)
    return logger


def _redact(record: logging.LogRecord) -> bool:
    record.msg, record.args = _SECRET.sub("…", record.getMessage()), None
    record.exc_info = None  # A traceback would repeat the unredacted message.
    return True


def check_not_swapped(bot_token: str, app_token: str) -> None:
    if _APP_TOKEN.fullmatch(bot_token) and _BOT_TOKEN.fullmatch(app_token):
        raise BadInput("slack.swapped_tokens")


@dataclass(frozen=True)
class Identity:
    """Who the bot is, and where it is installed."""

    team: str
    user: str
    bot: str | None
    url: str
    """The workspace's address, with a slash at its end."""
    whole_organisation: bool
    """An app that an organisation has installed serves all its workspaces with one token."""

    @classmethod
    def of(cls, answer: AsyncSlackResponse) -> "Identity":
        url = answer.get("url", "https://slack.com").rstrip("/") + "/"
        everywhere = bool(answer.get("is_enterprise_install"))
        return cls(answer["team_id"], answer["user_id"], answer.get("bot_id"), url, everywhere)

    def workspace(self, team: str) -> str:
        """Our workspace, given an event's team. In a shared channel that may be an outsider's."""
        return team if self.whole_organisation else self.team

    def wrote(self, message: Json) -> bool:
        return message.get("user") == self.user or message.get("bot_id", "") == self.bot


async def identify(client: SlackClient) -> AsyncSlackResponse:
    """Check the bot token, and return the user and team that it belongs to."""
    if (client.token or "").startswith("xoxe"):
        raise BadInput("slack.rotating_token")
    if not _BOT_TOKEN.fullmatch(client.token or ""):
        raise BadInput("slack.bad_bot_token")
    return await _call_with_token(client.auth_test(), "slack.bad_bot_token")


async def socket_address(client: SlackClient, app_token: str) -> str:
    """Check the app token, and return a socket address. No event goes there until we connect."""
    if not _APP_TOKEN.fullmatch(app_token):
        raise BadInput("slack.bad_app_token")
    answer = await _call_with_token(
        client.apps_connections_open(app_token=app_token), "slack.bad_app_token"
    )
    return str(answer["url"])


async def _call_with_token(
    request: Awaitable[AsyncSlackResponse], if_bad: str
) -> AsyncSlackResponse:
    try:
        async with asyncio.timeout(ANSWER_TIMEOUT_S):
            return await call(request)
    except TimeoutError:
        raise Unavailable("slack.unreachable") from None
    except SlackError as error:
        if error.reason in {*BAD_TOKEN, "missing_scope"}:
            raise BadInput(if_bad) from None
        raise


class UserNames:
    """Looks up and caches people's display names, since Slack's events carry only their ids."""

    def __init__(self, client: SlackClient) -> None:
        self._client = client
        self._names: dict[str, str] = {}
        self._cached_until: dict[str, float] = {}

    async def person(self, user: str, *, login: str) -> Person:
        """Look up one person. `login` is their name until Slack gives us the display name."""
        self._names[user] = self._names.get(user) or one_line(login, NAME_LIMIT)
        return Person(id=user, name=(await self.names([user])).get(user, user))

    async def names(self, users: Iterable[str]) -> dict[str, str]:
        """Return display names by user id, without those that Slack does not give in time."""
        wanted = dict.fromkeys(users)  # Keep the order: the rate limit may drop the last ones.
        now = time.monotonic()
        await asyncio.gather(
            *(self._look_up(u) for u in wanted if self._cached_until.get(u, 0) <= now)
        )
        return {user: self._names[user] for user in wanted if self._names.get(user)}

    async def _look_up(self, user: str) -> None:
        if self._client.lacks("users:read"):
            return
        try:
            async with asyncio.timeout(LOOKUP_TIMEOUT_S):
                account = (await call(self._client.users_info(user=user)))["user"]
        except (Unavailable, TimeoutError):
            return
        profile = account.get("profile", {})
        name = profile.get("display_name") or profile.get("real_name") or account.get("name", "")
        self._names[user] = one_line(name, NAME_LIMIT)
        self._cached_until[user] = time.monotonic() + _NAME_CACHE_S
