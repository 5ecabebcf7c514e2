"""Why a request failed. Servers differ, so the status, the error's codes and its text all count."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from bcrew_engine.types import Cause

# The first match wins.
_CAUSE_BY_PATTERN: Mapping[Cause, str] = {
    # A provider that does not serve this region answers 403, whatever the key.
    "refused": r"unsupported.countr|(territory|location is) not supported"
    r"|not available in your (country|region)|^forbidden\s+Request not allowed",
    "no_credit": r"insufficient_quota|spend_limit|billing_error|credit.balance|API usage limit",
    "overflow": r"context.(length|size|window|limit)|(prompt|input) is too long"
    r"|input token count|maximum model length",
    "no_workspace": r"anthropic-workspace-id",
    "unknown_model": r"model_not_found|DeploymentNotFound|not a valid model"
    r"|(invalid|unknown) model|model identifier is invalid",
    "bad_key": r"API.key.(not valid|invalid|expired)|valid.API.key",
    # Some routers answer 403 to one flagged prompt, which says nothing about the key.
    "filtered": r"moderation|content.(policy|filter|management)|ResponsibleAIPolicy",
}
_CAUSE_BY_STATUS: Mapping[int, Cause] = {
    # Success, but with a body that is not a model's reply.
    200: "bad_address",
    401: "bad_key",
    402: "no_credit",
    403: "bad_key",
    404: "unknown_model",
    405: "bad_address",
    408: "busy",
    409: "busy",
    413: "overflow",
    429: "busy",
}
_STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "api_error": 500,
    "server_error": 500,
    "overloaded_error": 529,
}
_NO_SUCH_PATH = r"not found|404|\burl\b|endpoint|route|cannot post"
_DAILY_QUOTA = r"per.?day|daily"
_LONGEST_SHORT_WAIT_S = 60
_SECRET_RUN = 8


class RequestError(Exception):
    """`message` is often the server's own text and may echo a key: redact it before showing it."""

    def __init__(
        self,
        cause: Cause,
        message: str = "",
        *,
        status: int | None = None,
        retry_after_s: float = 0,
        setting: str = "",
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.message = message
        self.status = status
        """Set if the server rejected the request before it began to answer."""
        self.retry_after_s = retry_after_s
        self.setting = setting
        """The variable to check, if it is neither the provider's key nor its address."""


def server_error(body: object, status: int | None, headers: Mapping[str, str]) -> RequestError:
    """`status` is None for an error that came inside a stream."""
    error = _innermost(body)
    message = _message(error) or (f"HTTP {status}" if status else "the stream reported an error")
    labels = " ".join(str(error.get(name, "")) for name in ("type", "code", "details"))
    meant = status if status and status >= 300 else _status_in(error) or (200 if status else 500)
    retry_after_s = _retry_after_s(headers, error)
    cause = _cause(f"{labels} {message}", meant)
    if meant == 429 and cause == "busy" and _is_daily(error, message, retry_after_s):
        cause = "daily_quota"
    return RequestError(
        cause, message, status=meant if status else None, retry_after_s=retry_after_s
    )


def names_images(error: RequestError) -> bool:
    """Servers refuse an image with 400, OpenRouter with 404, and llama.cpp and Ollama with 500."""
    return (
        error.status in (400, 404, 422, 500, 501)
        and error.cause not in ("filtered", "overflow")
        and bool(re.search(r"(?<![-\w])(image|vision|multi-?modal)", error.message, re.IGNORECASE))
    )


def redact(text: str, secrets: Iterable[str]) -> str:
    """Servers echo a key whole, clipped or masked, so any word with a part of one is replaced."""
    for secret in filter(None, secrets):
        runs = [secret[at : at + _SECRET_RUN] for at in range(len(secret) - _SECRET_RUN + 1)]
        words = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[key]", text).split()
        text = " ".join(
            "[key]" if "***" in word or any(run in word for run in runs) else word for word in words
        )
    return text


def _innermost(body: object) -> Mapping[str, object]:
    match body:
        case [first, *_]:  # Gemini wraps its error in a list.
            return _innermost(first)
        case {"error": str(label), "message": str(text)} if text:  # Fastify and Spring
            return {"type": label, "message": text}
        case {"error": inner} | {"errors": inner} if inner:
            return _innermost(inner)
        case dict():
            return body
        case str() if not body.lstrip().startswith("<"):  # A proxy's HTML page helps nobody.
            return {"message": body.strip()}
    return {}


def _message(error: Mapping[str, object]) -> str:
    message = str(error.get("message") or error.get("detail") or error.get("msg") or "")
    match error:
        # OpenRouter says only "Provider returned error", and puts the provider's words here.
        case {"metadata": {"raw": str(more)}} | {"param": str(more)} if more not in message:
            return f"{message} ({more})"
    return message


def _status_in(error: Mapping[str, object]) -> int | None:
    """An error inside a stream, or inside a response of 200, has no status of its own."""
    code = str(error.get("code"))
    return (
        int(code)
        if re.fullmatch(r"[45]\d\d", code)
        else _STATUS_BY_TYPE.get(str(error.get("type")))
    )


def _cause(text: str, status: int) -> Cause:
    for cause, pattern in _CAUSE_BY_PATTERN.items():
        if re.search(pattern, text, re.IGNORECASE):
            return cause
    if status == 404 and "model" not in text.lower() and re.search(_NO_SUCH_PATH, text.lower()):
        return "bad_address"
    if 300 <= status < 400:  # A redirect that could not be followed.
        return "bad_address"
    return _CAUSE_BY_STATUS.get(status, "busy" if status >= 500 else "refused")


def _is_daily(error: Mapping[str, object], message: str, retry_after_s: float) -> bool:
    """Gemini names the quota in its details, and gives a short delay even for a daily one."""
    if re.search(_DAILY_QUOTA, str(error.get("details", "")), re.IGNORECASE):
        return True
    refills_soon = 0 < retry_after_s <= _LONGEST_SHORT_WAIT_S
    return not refills_soon and bool(re.search(_DAILY_QUOTA, message, re.IGNORECASE))


def _retry_after_s(headers: Mapping[str, str], error: Mapping[str, object]) -> float:
    try:
        if "retry-after-ms" in headers:
            wait_s = float(headers["retry-after-ms"]) / 1000
        else:
            wait_s = _seconds(headers.get("retry-after") or _retry_delay(error))
    except (ValueError, TypeError):
        return 0
    return max(0, wait_s) if math.isfinite(wait_s) else 0


def _retry_delay(error: Mapping[str, object]) -> str:
    """Google's APIs put the delay in the body, as a `RetryInfo` such as `35s`."""
    details = error.get("details")
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and "retryDelay" in detail:
            return str(detail["retryDelay"]).removesuffix("s")
    return "0"


def _seconds(delay_or_date: str) -> float:
    try:
        return float(delay_or_date)
    except ValueError:
        return (parsedate_to_datetime(delay_or_date) - datetime.now(UTC)).total_seconds()
