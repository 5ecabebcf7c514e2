"""Slack's Web API, with its failures in our terms."""

import logging
import re
from collections.abc import Awaitable

from aiohttp import ClientError, ClientSession
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from slack_sdk.webhook.async_client import AsyncWebhookClient

from bcrew_adapters.slack.layout import Json
from bcrew_engine.errors import Unavailable

_RATE_LIMIT_RETRIES = 10
_SECRET = re.compile(r"(?<=ticket=)[\w-]+|\b(?:xox[a-z]|xapp)-[\w.-]+")


class Refused(Unavailable):
    """Slack answered, and said no."""

    def __init__(self, reason: str) -> None:
        super().__init__("slack.refused", reason=reason)
        self.reason = reason


def sdk_logger() -> logging.Logger:
    """Below WARNING the SDK logs every message that it sees, in our threads or not."""
    logger = logging.getLogger("bcrew_adapters.slack.sdk")
    logger.setLevel(logging.WARNING)
    logger.addFilter(_redact)
    return logger


def _redact(record: logging.LogRecord) -> bool:
    record.msg, record.args = _SECRET.sub("…", record.getMessage()), None
    record.exc_info = None  # A traceback would repeat the unredacted message.
    return True


def web_client(
    token: str | None, api_url: str | None, session: ClientSession | None
) -> AsyncWebClient:
    return AsyncWebClient(
        token=token,
        base_url=api_url or AsyncWebClient.BASE_URL,
        session=session,
        logger=sdk_logger(),
        # The default handler resends after a lost response, which would post twice.
        retry_handlers=[AsyncRateLimitErrorRetryHandler(max_retry_count=_RATE_LIMIT_RETRIES)],
    )


async def call(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    """Raise `Unavailable`, never chained to the SDK's error, which holds the request's token."""
    try:
        return await request
    except SlackApiError as error:
        answer = getattr(error.response, "data", None)
        if isinstance(answer, dict) and "error" in answer:
            raise Refused(str(answer["error"])) from None
        raise Unavailable("slack.unreachable") from None
    except (ClientError, TimeoutError):
        raise Unavailable("slack.unreachable") from None


async def respond(client: AsyncWebClient, response_url: str, message: Json) -> None:
    """Answer a command after its acknowledgement. This works where the bot cannot post."""
    webhook = AsyncWebhookClient(
        response_url,
        session=client.session,
        logger=client.logger,
        retry_handlers=client.retry_handlers,
    )
    try:
        response = await webhook.send_dict(message)
    except (ClientError, TimeoutError):
        raise Unavailable("slack.unreachable") from None
    if response.status_code != 200:
        raise Refused(str(response.status_code))
