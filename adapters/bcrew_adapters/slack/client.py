"""The SDK's web client, paced and kept from logging or repeating what it should not."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import ClientError, ClientSession, ClientTimeout
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from slack_sdk.webhook.async_client import AsyncWebhookClient

from bcrew_adapters.slack.failures import Refused
from bcrew_adapters.slack.layout import Json
from bcrew_adapters.slack.pace import POST, Pace
from bcrew_engine.errors import Unavailable

_REQUEST_TIMEOUT_S = 30
# A person's reply waits for these, and is better off without them than late.
_NOW_OR_NEVER = {"reactions.add", "users.info"}
_SECRET = re.compile(r"(?<=ticket=)[\w-]+|\b(?:xox[a-z]|xapp)-[\w.-]+")


class Client(AsyncWebClient):
    session: ClientSession

    def __init__(self, token: str | None, api_url: str | None, session: ClientSession) -> None:
        super().__init__(
            token=token,
            base_url=api_url or AsyncWebClient.BASE_URL,
            session=session,
            logger=_sdk_logger(),
            # The default handler resends after a lost response, which would post twice.
            retry_handlers=[],
        )
        self.pace = Pace()
        self.scopes: set[str] | None = None
        """As of Slack's latest answer: reinstalling the app changes them, but not the token."""

    def lacks(self, scope: str) -> bool:
        return self.scopes is not None and scope not in self.scopes

    async def api_call(self, api_method: str, **request: Any) -> AsyncSlackResponse:
        """Every method of the SDK comes through here. A 429 holds up all who share its limit."""
        message = request.get("json") or {}
        limit = self.pace.limit(api_method, message.get("channel", ""))
        while limit.has_room or api_method not in _NOW_OR_NEVER:
            await limit.wait(urgent=api_method == POST and "thread_ts" not in message)
            try:
                return self._note_scopes(await super().api_call(api_method, **request))
            except SlackApiError as error:
                if getattr(error.response, "status_code", None) != 429:
                    raise
                wait_s = error.response.headers.get("Retry-After", "")
                limit.hold(int(wait_s) if wait_s.isdecimal() else 1)
        raise Refused("ratelimited")

    async def send_bytes(self, url: str, content: bytes) -> None:
        async with self.session.post(url, data=content, proxy=self.proxy) as response:
            response.raise_for_status()

    async def respond(self, response_url: str, message: Json) -> None:
        """Answer a command after its acknowledgement. This works where the bot cannot post."""
        webhook = AsyncWebhookClient(
            response_url,
            session=self.session,
            logger=self.logger,
            retry_handlers=[AsyncRateLimitErrorRetryHandler(max_retry_count=3)],
        )
        try:
            response = await webhook.send_dict(message)
        except (ClientError, TimeoutError):
            raise Unavailable("slack.unreachable") from None
        if response.status_code != 200:
            raise Refused(str(response.status_code))

    def _note_scopes(self, response: AsyncSlackResponse) -> AsyncSlackResponse:
        if (granted := response.headers.get("x-oauth-scopes")) is not None:
            self.scopes = {scope.strip() for scope in granted.split(",")}
        return response


@asynccontextmanager
async def open_client(token: str, api_url: str | None) -> AsyncIterator[Client]:
    async with ClientSession(timeout=ClientTimeout(total=_REQUEST_TIMEOUT_S)) as session:
        yield Client(token, api_url, session)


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
