"""Reading why a server said no. Servers differ, so codes, words and the status all count."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from bcrew_adapters.llm.wire import Failure
from bcrew_engine.types import Cause

_CAUSE_BY_WORDS: Mapping[Cause, str] = {
    "no_credit": r"insufficient_quota|spend_limit|billing_error|credit.balance|API usage limit",
    "overflow": r"context.(length|size|window|limit)|(prompt|input) is too long"
    r"|input token count|maximum model length",
    "unknown_model": r"model_not_found|not a valid model|(invalid|unknown) model",
    "bad_key": r"API.key.(not valid|invalid|expired)|valid.API.key",
    # Some routers answer 403 to one flagged prompt, which says nothing about the key.
    "refused": r"moderation|content.(policy|filter)",
}
_CAUSE_BY_STATUS: Mapping[int, Cause] = {
    401: "bad_key",
    402: "no_credit",
    403: "bad_key",
    404: "unknown_model",
    408: "busy",
    409: "busy",
    413: "overflow",
    429: "busy",
}
# An error inside a stream has no status of its own.
_STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
}
_SECRET_RUN = 8


def read_failure(body: object, status: int | None, headers: Mapping[str, str]) -> Failure:
    """`status` is None for an error that came inside a stream."""
    error = _error(body)
    said = _said(error) or (f"HTTP {status}" if status else "the stream reported an error")
    labels = " ".join(str(error.get(name)) for name in ("type", "code", "details"))
    cause = _cause(f"{labels} {said}", status or _STATUS_BY_TYPE.get(str(error.get("type")), 500))
    return Failure(cause, said, status=status, retry_after_s=_retry_after_s(headers))


def redact(text: str, key: str | None) -> str:
    """Servers echo a key whole, clipped or masked, so any word with a part of it goes."""
    if not key:
        return text
    runs = {key[at : at + _SECRET_RUN] for at in range(len(key) - _SECRET_RUN + 1)}

    def hide(word: re.Match[str]) -> str:
        return "[key]" if "***" in word[0] or any(run in word[0] for run in runs) else word[0]

    return re.sub(r"\S+", hide, re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text))


def _error(body: object) -> Mapping[str, object]:
    match body:
        case [first, *_]:  # Gemini wraps its error in a list.
            return _error(first)
        case {"error": inner} if inner:
            return _error(inner)
        case dict():
            return body
        case str() if not body.lstrip().startswith("<"):  # A proxy's HTML page helps nobody.
            return {"message": body}
    return {}


def _said(error: Mapping[str, object]) -> str:
    message, param = str(error.get("message") or error.get("detail") or ""), error.get("param")
    return f"{message} ({param})" if param and str(param) not in message else message


def _cause(words: str, status: int) -> Cause:
    for cause, pattern in _CAUSE_BY_WORDS.items():
        if re.search(pattern, words, re.IGNORECASE):
            return cause
    return _CAUSE_BY_STATUS.get(status, "busy" if status >= 500 else "refused")


def _retry_after_s(headers: Mapping[str, str]) -> float:
    try:
        if "retry-after-ms" in headers:
            wait_s = float(headers["retry-after-ms"]) / 1000
        else:
            wait_s = _seconds(headers.get("retry-after", "0"))
    except (ValueError, TypeError):
        return 0
    return max(0, wait_s) if math.isfinite(wait_s) else 0


def _seconds(delay_or_date: str) -> float:
    try:
        return float(delay_or_date)
    except ValueError:
        return (parsedate_to_datetime(delay_or_date) - datetime.now(UTC)).total_seconds()
